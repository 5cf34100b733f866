#include "cli/job_watch.h"

#include <algorithm>

namespace taskbag::cli {

JobWatch::JobWatch(BagClient& bag, const std::vector<std::uint64_t>& jobs, bool tasks)
    : bag_(bag), wants_tasks_(tasks), jobs_(jobs.size()), tasks_(jobs.size()) {
  for (const std::uint64_t job : jobs) indexes_.emplace(job, indexes_.size());
  bag_.on_connect = [this] { subscribe(); };
  bag_.on_progress = [this](const pb::Progress& progress) { receive(progress); };
  subscribe();
  bag_.loop().run_until([&] { return std::ranges::count(jobs_, 0, &pb::JobSummary::id) == 0; });
}

JobWatch::~JobWatch() {
  bag_.on_connect = {};
  bag_.on_progress = {};
}

void JobWatch::wait() {
  bag_.loop().run_until([&] { return has_news_; });
  has_news_ = false;
}

bool JobWatch::all_ended() const { return std::ranges::count(jobs_, 0, &pb::JobSummary::ended) == 0; }

void JobWatch::subscribe() {
  for (const auto& [job, index] : indexes_) {
    if (jobs_[index].ended() != 0) continue;
    tasks_[index].is_catching_up = true;
    pb::Request request;
    request.mutable_watch()->set_job(job);
    request.mutable_watch()->set_tasks(wants_tasks_);
    bag_.session().request_here(std::move(request), [](pb::Reply& reply) { client::check(reply); });
  }
}

void JobWatch::receive(const pb::Progress& progress) {
  if (!indexes_.contains(progress.job().id())) return;  // For an earlier watch on this connection.
  const std::size_t index = indexes_.at(progress.job().id());
  Tasks& tasks = tasks_[index];
  bag::IdSet ended = bag::ids_in(progress.ended());
  if (std::exchange(tasks.is_catching_up, false)) ended.remove(tasks.ever_ended);
  tasks.ever_ended.add(ended);
  tasks.newly_ended.add(ended);
  jobs_[index] = progress.job();
  has_news_ = true;
}

void check_server(BagClient& bag, const std::vector<pb::JobSummary>& jobs) {
  for (const pb::JobSummary& job : jobs) {
    if (job.ended() != 0 || job.is_owned() || !bag.host().is_serving()) continue;
    throw Error(ErrorCode::unreachable,
                fmt::format(R"(The job "{}" has not ended, and no server is running. Start one with: {})", job.name(),
                            bag.hint("server")));
  }
}

}  // namespace taskbag::cli
