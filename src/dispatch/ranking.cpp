#include "dispatch/ranking.h"

#include <algorithm>
#include <cstdlib>

namespace taskbag::dispatch {

namespace {

constexpr double unknown_runtime = 1;
// A job that holds no slot gains a slowdown of 1 in at most this time, however long it claims to be.
constexpr double patience = 3600;
constexpr std::size_t many_policies = 16;

bool is_at_cap(const bag::Job& job) {
  return job.spec().max_running() != 0 && job.leases().size() >= job.spec().max_running();
}

// How many of these cores the job's limit on running tasks lets it use, going by its next task or those under way.
double usable_cores(const bag::Job& job, double cores) {
  const double cap = job.spec().max_running();
  if (cap == 0) return cores;
  const std::uint32_t policy = job.ready().empty() ? 0 : job.ready().begin()->first;
  const double unused = std::max(cap - static_cast<double>(job.leases().size()), 0.0);
  const auto each = static_cast<double>(job.needs(policy)[bag::Resources::cores]);
  return std::min(cores, static_cast<double>(job.leased_cores()) + (unused * each));
}

}  // namespace

bool is_open(const bag::Job& job, std::uint32_t policy) {
  return !is_at_cap(job) && job.ready().contains(policy) &&
         (!job.exclusive_leased() || !job.spec().policies(static_cast<int>(policy)).exclusive());
}

std::vector<std::uint32_t> open_policies(const bag::Job& job, std::size_t most) {
  std::vector<std::uint32_t> policies;
  if (is_at_cap(job)) return policies;
  for (auto ready = job.ready().begin(); ready != job.ready().end() && policies.size() < most; ++ready) {
    if (is_open(job, ready->first)) policies.push_back(ready->first);
  }
  return policies;
}

void Ranking::read_clock(const bag::Bag& bag) {
  now_ += std::max(to_seconds(bag.now() - read_.value_or(bag.now())), 0.0);
  read_ = bag.now();
}

// Every slowdown rests on the pool and the usual wait. Small changes of those are not worth ranking all jobs anew.
void Ranking::rank_anew_if_due(const bag::Bag& bag) {
  const double wait = estimated_jobs_ == 0 ? 0 : usual_runtimes_ / static_cast<double>(estimated_jobs_) / 2;
  if (std::abs(pool_ - ranked_pool_) * 16 <= ranked_pool_ && wait <= 2 * ranked_wait_ && wait >= ranked_wait_ / 2)
    return;
  ranked_pool_ = pool_;
  ranked_wait_ = wait;
  for (auto& [id, entry] : entries_) {
    if (const bag::Job* job = bag.job(id); job != nullptr && entry.by_slowdown) refresh(bag, *job, entry);
  }
}

void Ranking::update(const bag::Bag& bag, JobId id, bool is_barred) {
  read_clock(bag);
  const bag::Job* job = bag.job(id);
  auto found = entries_.find(id);
  if (job == nullptr || job->ended()) {
    if (found == entries_.end()) return;
    Entry& entry = found->second;
    Level& level = levels_.at(entry.priority);
    leave_lane(entry, level);
    book(entry, level, entry.unbooked, 0, 0);
    count_in_group(entry, level, -1);
    if (--level.jobs == 0) levels_.erase(entry.priority);
    entries_.erase(found);
    return;
  }
  if (found == entries_.end()) {
    if (!job->runnable(bag.now()) && job->leases().empty()) return;  // Its time counts from when it could start.
    const Entry entry{.pace = Pace(now_),
                      .priority = job->spec().priority(),
                      .weight = job->spec().weight() > 0 ? std::clamp(job->spec().weight(), 1e-6, 1e6) : 1,
                      .by_slowdown = sharing_ == Sharing::fair && job->outlook().has_estimates(),
                      .usual_runtime = std::min(job->outlook().open_work() / job->tasks().size(), patience),
                      .idle_since = now_};
    found = entries_.emplace(id, entry).first;
    Level& level = levels_[entry.priority];
    ++level.jobs;
    count_in_group(entry, level, 1);
  }
  Entry& entry = found->second;
  if (std::exchange(entry.is_barred, is_barred) != is_barred) leave_lane(entry, levels_.at(entry.priority));
  refresh(bag, *job, entry);
}

void Ranking::count_in_group(const Entry& entry, Level& level, int sign) {
  if (!entry.by_slowdown) return;
  level.group_weight += sign * entry.weight;
  estimated_jobs_ += sign;
  usual_runtimes_ = std::max(usual_runtimes_ + (sign * entry.usual_runtime), 0.0);
}

std::optional<double> Ranking::runtime(JobId job) const {
  const auto found = entries_.find(job);
  return found == entries_.end() ? std::nullopt : found->second.pace.runtime();
}

void Ranking::observe(const bag::Job& job, const pb::Result& result) {
  if (const auto found = entries_.find(job.id()); found != entries_.end()) {
    found->second.unbooked += found->second.pace.observe(job, result);
  }
}

void Ranking::refresh(const bag::Bag& bag, const bag::Job& job, Entry& entry) {
  Level& level = levels_.at(entry.priority);
  entry.updated = now_;
  if (entry.pledge > 0 || !job.leases().empty()) entry.idle_since = now_;
  entry.pace.advance(job, now_);
  book(entry, level, std::exchange(entry.unbooked, 0), static_cast<double>(entry.pace.counted_cores()),
       static_cast<double>(job.leased_cores()) * entry.pace.runtime().value_or(unknown_runtime) / 2);

  std::vector<std::uint32_t> policies =
      job.runnable(bag.now()) ? open_policies(job, many_policies) : std::vector<std::uint32_t>();
  const bool is_slow = entry.pace.prefetch_depth(job) == 0;
  const bool is_same_owner = !entry.lane || (*entry.lane)->first.owner == job.spec().owner();
  if (policies != entry.policies || is_slow != entry.is_slow || !is_same_owner) leave_lane(entry, level);
  entry.policies = std::move(policies);
  entry.is_slow = is_slow;
  if (entry.policies.empty()) return;
  if (!entry.lane) join_lane(job, entry, level);
  (*entry.lane)->second.jobs.change(entry.seat, standing(bag, job, entry));
}

// `cores` are held from now on.
void Ranking::book(Entry& entry, Level& level, double used, double cores, double pledge) {
  const auto settle = [&](Account& account, double weight, double all_cores, double all_pledge) {
    account = {account.at(now_) + (used / weight), now_, all_cores / weight, all_pledge / weight};
  };
  if (entry.by_slowdown) {
    level.group_cores += cores - std::exchange(entry.cores, cores);
    level.group_pledge += pledge - std::exchange(entry.pledge, pledge);
    settle(level.group, std::max(level.group_weight, entry.weight), level.group_cores, level.group_pledge);
  } else {
    settle(entry.account, entry.weight, cores, pledge);
  }
}

// Whoever begins to wait has no credit for the past, and no debt beyond its last few tasks.
void Ranking::level_up(Account& account, Level& level, double floor, double most_debt) const {
  constexpr double spacing = 0.001;  // So that a stream of newcomers moves on, and cannot starve a job in debt.
  if (account.at(now_) <= floor) {
    floor = level.latest_entry = level.latest_entry >= floor ? level.latest_entry + spacing : floor;
  }
  account.time = std::clamp(account.at(now_), floor, floor + most_debt);
  account.since = now_;
}

void Ranking::join_lane(const bag::Job& job, Entry& entry, Level& level) {
  Demand demand{.owner = job.spec().owner(),
                .worker = job.spec().on_worker(),
                .alone = entry.is_barred || entry.policies.size() == many_policies ? job.id() : JobId{},
                .by_slowdown = entry.by_slowdown};
  for (const std::uint32_t policy : entry.policies) demand.needs.push_back(job.needs(policy));
  entry.lane = level.lanes.try_emplace(std::move(demand)).first;
  Lane& lane = (*entry.lane)->second;
  const double last_tasks = 4 * entry.pace.runtime().value_or(0) * static_cast<double>(job.leased_cores() + 1);
  if (!entry.by_slowdown) {
    const double floor = lane.jobs.empty() ? level.clock : entries_.at(lane.jobs.leader(now_).job).account.at(now_);
    level_up(entry.account, level, floor, last_tasks / entry.weight);
  } else if (level.group_waiting++ == 0) {
    level_up(level.group, level, level.clock, last_tasks / level.group_weight);
  }
  entry.seat = lane.jobs.add({.job = job.id()});
  ++(entry.is_slow ? lane.slow_jobs : quick_jobs_);
}

// An empty lane stays until its level is next served, since a round of turns may be using it.
void Ranking::leave_lane(Entry& entry, Level& level) {
  if (!entry.lane) return;
  Lane& lane = (*std::exchange(entry.lane, std::nullopt))->second;
  lane.jobs.remove(entry.seat);
  --(entry.is_slow ? lane.slow_jobs : quick_jobs_);
  if (entry.by_slowdown) --level.group_waiting;
}

double Ranking::pool_of(const bag::Bag& bag, const bag::Job& job) const {
  const bag::Holder* owner = bag.holder(ClientId{job.spec().owner()});
  return static_cast<double>(
      std::max<std::int64_t>(owner != nullptr ? owner->resources[bag::Resources::cores] : pool_, 1));
}

Standing Ranking::standing(const bag::Bag& bag, const bag::Job& job, const Entry& entry) const {
  if (sharing_ == Sharing::fifo) return {.job = job.id()};
  if (sharing_ == Sharing::equal) {
    return {.value = -static_cast<double>(job.leased_cores()) / entry.weight, .served = entry.served, .job = job.id()};
  }
  if (!entry.by_slowdown) return entry.account.standing(entry.served, job.id());
  const auto [whole, rest] = entry.pace.alone(job, usable_cores(job, pool_of(bag, job)));
  const double idle = job.leases().empty() ? now_ - entry.idle_since : 0;
  const double slope = 1 / (job.leases().empty() ? std::min(whole, patience) : whole);
  const double slowdown = ((now_ - idle - entry.pace.since() + rest) / whole) + ((idle + ranked_wait_) * slope);
  return {entry.weight * slowdown, now_, entry.weight * slope, entry.served, job.id()};
}

// A standing can only have fallen behind its line, as running tasks get on or overrun. So only the leader's is checked.
Standing Ranking::leader(const bag::Bag& bag, Lane& lane) {
  for (;;) {
    const Standing best = lane.jobs.leader(now_);
    Entry& entry = entries_.at(best.job);
    if (!entry.by_slowdown || entry.updated == now_ || entry.cores == 0) return best;
    const bag::Job& job = *bag.job(best.job);
    entry.updated = now_;
    entry.pace.count_time(now_);
    lane.jobs.change(entry.seat, standing(bag, job, entry));
  }
}

void Ranking::take_turns(const bag::Bag& bag, const std::function<bool()>& has_room,
                         const std::function<bool(const bag::Job&)>& turn) {
  read_clock(bag);
  rank_anew_if_due(bag);
  for (auto& [priority, level] : levels_) {
    if (!has_room()) break;
    serve_level(bag, level, has_room, turn);
    std::erase_if(level.lanes, [](const auto& lane) { return lane.second.jobs.empty(); });
  }
}

void Ranking::serve_level(const bag::Bag& bag, Level& level, const std::function<bool()>& has_room,
                          const std::function<bool(const bag::Job&)>& turn) {
  using Contender = std::pair<Standing, Lanes::iterator>;
  std::vector<Contender> plain;  // Two heaps.
  std::vector<Contender> grouped;
  const auto is_behind = [&](const Contender& a, const Contender& b) { return b.first.beats(a.first, now_); };
  const auto line_up = [&](Lanes::iterator lane) {
    lane->second.round = lane->second.jobs.empty() ? 0 : rounds_;
    if (lane->second.jobs.empty()) return;
    std::vector<Contender>& heap = lane->first.by_slowdown ? grouped : plain;
    heap.emplace_back(leader(bag, lane->second), lane);
    std::ranges::push_heap(heap, is_behind);
  };
  ++rounds_;
  for (auto lane = level.lanes.begin(); lane != level.lanes.end(); ++lane) line_up(lane);

  while ((!plain.empty() || !grouped.empty()) && has_room()) {
    const bool is_groups_turn =
        plain.empty() ||
        (!grouped.empty() && level.group.standing(level.group_served, {}).beats(plain.front().first, now_));
    std::vector<Contender>& heap = is_groups_turn ? grouped : plain;
    std::ranges::pop_heap(heap, is_behind);
    const auto lane = heap.back().second;
    heap.pop_back();
    const bag::Job& job = *bag.job(leader(bag, lane->second).job);
    if (!turn(job)) continue;
    read_clock(bag);
    Entry& entry = entries_.at(job.id());
    entry.served = ++turns_;
    if (is_groups_turn) level.group_served = turns_;
    level.clock = (is_groups_turn ? level.group : entry.account).at(now_);
    refresh(bag, job, entry);
    line_up(lane);
    if (entry.lane && (*entry.lane)->second.round != rounds_) line_up(*entry.lane);
  }
}

std::vector<const bag::Job*> Ranking::slow_jobs(const bag::Bag& bag) {
  std::vector<const bag::Job*> jobs;
  for (auto& [priority, level] : levels_) {
    for (auto& [demand, lane] : level.lanes) {
      if (lane.slow_jobs > 0) jobs.push_back(bag.job(lane.jobs.leader(now_).job));
    }
  }
  return jobs;
}

std::int64_t Ranking::prefetch_depth(const bag::Job& job) const {
  return entries_.at(job.id()).pace.prefetch_depth(job);
}

void Ranking::project(const bag::Bag& bag, const bag::Job& job, Time now, pb::JobSummary& summary) const {
  const auto found = entries_.find(job.id());
  if (found == entries_.end() || (pool_ == 0 && job.spec().owner() == 0)) return;
  const double pool = pool_of(bag, job);
  const auto leased = static_cast<double>(job.leased_cores());
  const double running = leased * job.count(pb::RUNNING) / std::max(static_cast<double>(job.leases().size()), 1.0);
  summary.set_share(std::min(running / pool, 1.0));
  // A job that holds less than an even share for now will get at least that in the end.
  const double even = job.spec().owner() != 0 ? 1 : pool / static_cast<double>(entries_.size());
  const double cores = usable_cores(job, std::clamp(leased, even, pool));
  Pace pace = found->second.pace;
  pace.count_time(now_ + std::max(to_seconds(now - read_.value_or(now)), 0.0));
  if (const auto left = pace.time_left(job, cores, now)) {
    summary.set_projected_end(to_micros(now) + static_cast<std::int64_t>(std::min(*left, 1e10) * 1e6));
  }
}

}  // namespace taskbag::dispatch
