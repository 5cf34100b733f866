#include "planner/list_scheduling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <tuple>
#include <utility>

#include "planner/arrival.h"

namespace taskbag::planner {

namespace {

// Ties keep their order. The library's stable sort trips clang-tidy over a deprecated call of its own.
std::vector<TaskIndex> sorted_by(const std::vector<TaskIndex>& tasks, auto key) {
  std::vector<TaskIndex> order(tasks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](TaskIndex position) { return std::pair(key(tasks[position]), position); });
  for (TaskIndex& position : order) position = tasks[position];
  return order;
}

// These bound the work for one task, however many machines and gaps there are.
constexpr std::ptrdiff_t cores_each_way = 10;
constexpr std::ptrdiff_t gaps_tried = 6;

// When one core is idle. The last gap has no end.
class Gaps {
 public:
  Millis last_start() const { return gaps_.back().from; }

  Millis first_fit(Millis ready, Millis runtime) const {
    if (ready >= last_start()) return ready;
    auto gap = std::ranges::lower_bound(gaps_, ready + runtime, {}, &Gap::to);
    for (const auto end = gap + std::min(gaps_tried, gaps_.end() - gap); gap != end; ++gap) {
      if (gap->from + runtime <= gap->to) return std::max(gap->from, ready);
    }
    return last_start();
  }

  void fill(Millis start, Millis end) {
    const auto gap = std::ranges::lower_bound(gaps_, end, {}, &Gap::to);
    const Gap before{std::exchange(gap->from, end), start};
    if (before.from < before.to) gaps_.insert(gap, before);
  }

 private:
  struct Gap {
    Millis from = 0;
    Millis to = never;
  };
  std::vector<Gap> gaps_{1};
};

struct Dues {
  std::vector<double> ends;
  std::vector<TaskIndex> order;  // The most urgent first, and parents before children.
};

// A task is due at its workflow's deadline, less a pace times the longest path after it.
Dues set_dues(const Problem& problem, const std::vector<double>& deadlines, Random& random) {
  const MachineType& fastest = *std::ranges::max_element(problem.types(), {}, &MachineType::speed);
  const double transfers = random.chance(0.5) ? 2 : random.between(0, 2);
  std::vector<double> tails(problem.size());
  std::vector<double> paths(deadlines.size(), 1);
  std::vector<double> runs(problem.size());
  for (const TaskIndex task : std::views::reverse(problem.run_order())) {
    for (const auto& [child, bytes] : problem.children(task)) {
      tails[task] = std::max(tails[task], tails[child] + runs[child] + (transfers * bytes / fastest.bandwidth));
    }
    runs[task] = std::ceil(problem.least_runtime(task));
    double& path = paths[problem.workflow_of(task)];
    path = std::max(path, tails[task] + runs[task]);
  }
  // At 1 every step of a path gets its share of the slack, and at 0 the first steps may use it all.
  const double evenness = random.chance(0.5) ? 1 : random.share();
  std::vector<double> paces;
  for (std::size_t workflow = 0; workflow < paths.size(); ++workflow) {
    const double time = deadlines[workflow] - static_cast<double>(fastest.boot);
    paces.push_back(std::pow(std::max(time / paths[workflow], 1.0), evenness));
  }
  Dues dues{.ends = std::vector<double>(problem.size()), .order = problem.run_order()};
  std::vector<double> urgency(problem.size());
  for (const TaskIndex task : problem.run_order()) {
    const std::uint32_t workflow = problem.workflow_of(task);
    dues.ends[task] = deadlines[workflow] - (paces[workflow] * tails[task]);
    urgency[task] = dues.ends[task] - (paces[workflow] * runs[task]);
    for (const Problem::Link& parent : problem.parents(task)) {
      urgency[task] = std::max(urgency[task], urgency[parent.task]);
    }
  }
  dues.order = sorted_by(dues.order, [&](TaskIndex task) { return urgency[task]; });
  return dues;
}

class ListScheduler {
 public:
  ListScheduler(const Problem& problem, Random& random)
      : problem_(problem),
        types_(problem.types()),
        rounding_(random.share()),
        haste_(random.chance(0.5) ? 1e-6 : std::pow(10, random.between(-3, -0.5))),
        layout_{.seats = std::vector<Layout::Seat>(problem.size())},
        starts_(problem.size()),
        ends_(problem.size()),
        cores_by_end_(types_.size()),
        counts_(types_.size()) {
    const double spread = random.chance(0.5) ? 0 : random.share();
    while (biases_.size() < types_.size()) biases_.push_back(1 + (spread * random.share()));
    const auto cheapest = std::ranges::min_element(types_, {}, &MachineType::price_per_milli);
    haste_ *= cheapest->price_per_milli() / cheapest->cores;
  }

  Layout run(const Dues& dues) {
    for (const TaskIndex task : dues.order) place(task, choose(task, static_cast<Millis>(dues.ends[task])));
    const auto order = sorted_by(dues.order, [&](TaskIndex task) { return std::pair(starts_[task], ends_[task]); });
    for (std::size_t turn = 0; turn < order.size(); ++turn) layout_.seats[order[turn]].turn = static_cast<double>(turn);
    return std::move(layout_);
  }

 private:
  static constexpr std::uint32_t no_machine = ~0U;

  struct Rental {
    Millis from = never;
    Millis to = 0;
    std::vector<Gaps> cores;
  };
  struct Core {
    Millis end = 0;  // Of its last task.
    std::uint32_t machine = no_machine;
    std::uint32_t core = 0;

    auto operator<=>(const Core&) const = default;
  };
  struct Option {
    Millis lateness = never;
    double cost = 0;
    std::uint32_t type = 0;
    Core core;
    Millis start = 0;
    Millis rented = 0;  // When the machine must be rented for it.
  };

  Arrival arrival_on(TaskIndex task, std::uint32_t machine) const {
    Arrival arrival;
    for (const auto& [parent, bytes] : problem_.parents(task)) {
      const std::uint32_t source = layout_.seats[parent].machine;
      arrival.add(ends_[parent], bytes, source == machine ? nullptr : &types_[layout_.machines[source].type]);
    }
    return arrival;
  }

  Option choose(TaskIndex task, Millis due) const {
    Option best;
    // Only the machine of the last parent to deliver, or of the one with the most data, can shorten the wait.
    if (const auto parents = problem_.parents(task); !parents.empty()) {
      const auto delivery = [&](const Problem::Link& link) {
        return ends_[link.task] + types_[0].transfer(link.bytes);
      };
      for (const auto parent : {std::ranges::max_element(parents, {}, delivery),
                                std::ranges::max_element(parents, {}, &Problem::Link::bytes)}) {
        const Layout::Seat& seat = layout_.seats[parent->task];
        consider(task, due, layout_.machines[seat.machine].type, {0, seat.machine, seat.core},
                 arrival_on(task, seat.machine), best);
      }
    }
    const Arrival remote = arrival_on(task, no_machine);
    for (std::uint32_t type = 0; type < types_.size(); ++type) {
      const std::vector<Core>& cores = cores_by_end_[type];
      const auto middle = std::ranges::upper_bound(cores, remote.ready(types_[type]), {}, &Core::end);
      const auto end = middle + std::min(cores_each_way, cores.end() - middle);
      for (auto core = middle - std::min(cores_each_way, middle - cores.begin()); core != end; ++core) {
        consider(task, due, type, *core, remote, best);
      }
      if (counts_[type] < types_[type].available) consider(task, due, type, {}, remote, best);
    }
    return best;
  }

  void consider(TaskIndex task, Millis due, std::uint32_t index, Core core, const Arrival& arrival,
                Option& best) const {
    const auto [runtime, width] = problem_.fit(task, index);
    const MachineType& type = types_[index];
    Millis start = arrival.ready(type);
    if (width == 0 || start + runtime - due > best.lateness) return;
    const Rental& rental = core.machine == no_machine ? unrented_ : rentals_[core.machine];
    core.core = std::min(core.core, type.cores - width);
    for (Millis tried = -1; !rental.cores.empty() && std::exchange(tried, start) != start;) {
      for (std::uint32_t i = 0; i < width; ++i) start = rental.cores[core.core + i].first_fit(start, runtime);
      if (width == 1) break;
    }
    const Millis lateness = std::max<Millis>(start + runtime - due, 0);
    if (lateness > best.lateness) return;

    const Millis rented = start - type.boot - (problem_.bills_transfers() ? arrival.download(type) : 0);
    const Millis before = std::max<Millis>(rental.to - rental.from, 0);
    const Millis after = std::max(rental.to, start + runtime) - std::min(rental.from, rented);
    // The bill alone would favour small machines, and the time alone would ignore what is paid for already.
    const double bill = type.bill(after) - (rental.cores.empty() ? 0 : type.bill(before));
    const double use = static_cast<double>(after - before) * type.price_per_milli() * width / type.cores;
    const double cost =
        (biases_[index] * std::lerp(use, bill, rounding_)) + (haste_ * static_cast<double>(start + runtime));
    if (lateness < best.lateness || cost < best.cost) best = {lateness, cost, index, core, start, rented};
  }

  void place(TaskIndex task, const Option& option) {
    std::vector<Core>& by_end = cores_by_end_[option.type];
    const auto list = [&](const Core& core) { by_end.insert(std::ranges::lower_bound(by_end, core), core); };
    std::uint32_t machine = option.core.machine;
    if (machine == no_machine) {
      machine = static_cast<std::uint32_t>(rentals_.size());
      layout_.machines.push_back({option.type});
      rentals_.emplace_back().cores.resize(types_[option.type].cores);
      ++counts_[option.type];
      for (std::uint32_t core = 0; core < types_[option.type].cores; ++core) list({0, machine, core});
    }
    const auto [runtime, width] = problem_.fit(task, option.type);
    layout_.seats[task] = {machine, option.core.core};
    starts_[task] = option.start;
    ends_[task] = option.start + runtime;
    Rental& rental = rentals_[machine];
    rental.from = std::min(rental.from, option.rented);
    rental.to = std::max(rental.to, ends_[task]);
    for (std::uint32_t core = option.core.core; core < option.core.core + width; ++core) {
      by_end.erase(std::ranges::lower_bound(by_end, Core{rental.cores[core].last_start(), machine, core}));
      rental.cores[core].fill(starts_[task], ends_[task]);
      list({rental.cores[core].last_start(), machine, core});
    }
  }

  const Problem& problem_;
  const std::vector<MachineType>& types_;
  const double rounding_;       // How far a place is priced by the bill, rather than by the time used.
  double haste_;                // The price of ending a millisecond later.
  std::vector<double> biases_;  // On each type's prices.

  Layout layout_;
  std::vector<Millis> starts_, ends_;
  std::vector<Rental> rentals_;
  const Rental unrented_;
  std::vector<std::vector<Core>> cores_by_end_;  // For each type.
  std::vector<std::uint32_t> counts_;
};

}  // namespace

Layout schedule_by_list(const Problem& problem, const std::vector<double>& deadlines, Random& random) {
  const Dues dues = set_dues(problem, deadlines, random);
  return ListScheduler(problem, random).run(dues);
}

}  // namespace taskbag::planner
