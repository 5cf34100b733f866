// Drives the real bag and dispatcher in virtual time, and prints JSON.
//   sharing_load ensembles COUNT WORKFLOW...   slowdowns of seeded ensembles under each way of sharing
//   sharing_load decisions JOBS                the real time of one decision among that many live jobs

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "bag/bag.h"
#include "dispatch/job_dispatch.h"
#include "os/clock.h"
#include "workflow/draft.h"
#include "workflow/reader.h"

namespace {

using namespace taskbag;
using dispatch::Sharing;

// One worker whose tasks take just as long as their replay says.
class Pool {
 public:
  Pool(Sharing sharing, std::int64_t slots) : dispatch_(sharing) {
    bag::Resources resources;
    resources.set(bag::Resources::cores, slots);
    pb::Record record;
    record.mutable_joined()->set_id(number(worker));
    *record.mutable_joined()->mutable_holder()->mutable_resources() = resources.to_list();
    bag_.apply(record);
    dispatch_.offer(worker);
    free_slots_ = slots;
  }

  void submit(const workflow::Draft& draft) {
    pb::Record record;
    changed_.insert(bag_.next_job_id());
    record.mutable_add_tasks()->set_job(number(bag_.next_job_id()));
    *record.mutable_add_tasks()->mutable_spec() = draft.spec;
    record.mutable_add_tasks()->mutable_parts()->Add(draft.parts.begin(), draft.parts.end());
    bag_.apply(std::move(record));
  }

  // Fills the slots and ends the next task. False, with the clock at `limit`, if none ends before that.
  bool step(Time limit = Time::max()) {
    assign();
    const bool ends = !running_.empty() && running_.begin()->first < limit;
    if (!ends && limit == Time::max()) return false;
    pb::Record time;
    time.set_time(to_micros(ends ? running_.begin()->first : limit));
    bag_.apply(std::move(time));
    if (!ends) return false;
    pb::Record::Outcome outcome = std::move(running_.extract(running_.begin()).mapped());
    dispatch_.observe(*bag_.job(JobId{outcome.job()}), worker, outcome.result());
    record(std::move(outcome));
    ++free_slots_;
    return true;
  }

  double seconds_taken(std::size_t job) const {
    const pb::JobSummary summary = bag_.job(JobId{job + 1})->summary();
    return to_seconds(Duration(summary.ended() - summary.submitted()));
  }
  double seconds() const { return to_seconds(bag_.now().time_since_epoch()); }

 private:
  static constexpr ClientId worker{1};

  void record(pb::Record::Outcome outcome) {
    changed_.insert(JobId{outcome.job()});
    dispatch_.touch(worker);
    pb::Record record;
    *record.mutable_outcome() = std::move(outcome);
    bag_.apply(std::move(record));
  }

  void assign() {
    dispatch_.assign(bag_, std::exchange(changed_, {}), [&](const bag::Job& job, TaskIndex task, ClientId) {
      pb::Record record;
      record.mutable_lease()->set_job(number(job.id()));
      record.mutable_lease()->set_holder(number(worker));
      record.mutable_lease()->add_tasks(task);
      bag_.apply(std::move(record));
      pb::Record::Outcome& outcome = unstarted_.emplace_back();
      outcome.set_job(number(job.id()));
      outcome.mutable_result()->set_task(task);
    });
    for (; free_slots_ > 0 && !unstarted_.empty(); --free_slots_, unstarted_.pop_front()) start(unstarted_.front());
    if (unstarted_.empty() || dispatch_.hoarders(bag_).empty()) return;
    for (pb::Record::Outcome& returned : std::exchange(unstarted_, {})) record(std::move(returned));
  }

  void start(pb::Record::Outcome outcome) {
    constexpr Duration launch = std::chrono::milliseconds(1);
    pb::Result& result = *outcome.mutable_result();
    const Duration sleep(bag_.job(JobId{outcome.job()})->tasks().step(result.task()).command().sleep());
    result.set_state(pb::OK);
    result.set_started(to_micros(bag_.now()));
    result.set_ended(to_micros(bag_.now() + launch + sleep));
    running_.emplace(from_micros(result.ended()), std::move(outcome));
  }

  bag::Bag bag_;
  dispatch::JobDispatch dispatch_;
  std::set<JobId> changed_;
  std::int64_t free_slots_ = 0;
  std::deque<pb::Record::Outcome> unstarted_;
  std::multimap<Time, pb::Record::Outcome> running_;
};

struct Arrival {
  const workflow::Draft* draft = nullptr;
  double alone = 0;
  double seconds = 0;
};

Pool run(Sharing sharing, std::int64_t slots, const std::vector<Arrival>& arrivals) {
  Pool pool(sharing, slots);
  for (const Arrival& arrival : arrivals) {
    const Time time = from_micros(static_cast<std::int64_t>(arrival.seconds * 1e6));
    while (arrival.seconds > 0 && pool.step(time)) {
    }
    pool.submit(*arrival.draft);
  }
  while (pool.step()) {
  }
  return pool;
}

std::string compare(std::int64_t slots, const std::vector<Arrival>& arrivals) {
  std::vector<std::string> outcomes;
  for (const auto& [name, sharing] :
       {std::pair("fair", Sharing::fair), {"equal", Sharing::equal}, {"fifo", Sharing::fifo}}) {
    const Pool pool = run(sharing, slots, arrivals);
    std::vector<double> slowdowns;
    slowdowns.reserve(arrivals.size());
    for (const Arrival& arrival : arrivals) slowdowns.push_back(pool.seconds_taken(slowdowns.size()) / arrival.alone);
    outcomes.push_back(fmt::format(R"("{}": {{"makespan": {}, "slowdowns": [{}]}})", name, pool.seconds(),
                                   fmt::join(slowdowns, ", ")));
  }
  return fmt::format("{{{}}}", fmt::join(outcomes, ", "));
}

// Each ensemble is run on 8 and 32 slots, arriving together and spread over half the sum of the times alone.
void print_ensembles(int count, const std::vector<std::string>& files) {
  std::vector<workflow::Draft> drafts;
  drafts.reserve(files.size());
  for (const std::string& file : files)
    drafts.push_back(workflow::draft_workflow(workflow::read_workflow(file), {}, 1));
  for (const std::int64_t slots : {8, 32}) {
    std::vector<Arrival> solo;
    solo.reserve(drafts.size());
    for (const workflow::Draft& draft : drafts)
      solo.push_back({&draft, run(Sharing::fair, slots, {{&draft}}).seconds()});
    for (int seed = 1; seed <= count; ++seed) {
      std::mt19937_64 random(seed);
      std::vector<Arrival> arrivals(8);
      double span = 0;
      for (Arrival& arrival : arrivals) span += (arrival = solo[random() % solo.size()]).alone / 2;
      fmt::print("{}\n", compare(slots, arrivals));
      std::vector<double> times(arrivals.size());
      std::generate(times.begin() + 1, times.end(), [&] { return span * static_cast<double>(random() % 1000) / 1000; });
      std::ranges::sort(times);
      for (std::size_t i = 0; i < times.size(); ++i) arrivals[i].seconds = times[i];
      fmt::print("{}\n", compare(slots, arrivals));
    }
  }
}

// Half the jobs have estimates. Each decision comes with the end of one task.
void print_decisions(int jobs) {
  constexpr int decisions = 100'000;
  Pool pool(Sharing::fair, 32);
  std::mt19937_64 random(jobs);
  for (int job = 0; job < jobs; ++job) {
    workflow::Graph graph{.name = "job", .recipes = {{}}};
    graph.tasks.resize(20 + (4 * decisions / jobs));
    for (workflow::Task& task : graph.tasks) task.runtime = 1 + (random() % 100);
    workflow::Draft draft = workflow::draft_workflow(graph, {}, 1);
    for (pb::Tasks& part : draft.parts) {
      if (job % 2 == 0) part.clear_estimates();
    }
    pool.submit(draft);
  }
  pool.step();
  const Duration start = os::uptime();
  for (int decision = 0; decision < decisions; ++decision) pool.step();
  fmt::print("{{\"micros\": {}}}\n", to_seconds(os::uptime() - start) * 1e6 / decisions);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  if (words.size() > 3 && words[1] == "ensembles") {
    print_ensembles(std::stoi(words[2]), {words.begin() + 3, words.end()});
  } else if (words.size() == 3 && words[1] == "decisions") {
    print_decisions(std::stoi(words[2]));
  } else {
    fmt::print(stderr, "usage: sharing_load ensembles COUNT WORKFLOW... | decisions JOBS\n");
    return 2;
  }
}
