#include "gateway/job_feed.h"

#include <fmt/core.h>

namespace taskbag::gateway {

namespace {

constexpr std::size_t longest_run = 100;
constexpr std::size_t runs_at_once = 32;

// Asking by name could find a job that is named like the id. Older jobs stand in for those that are forgotten.
pb::Request jobs_between(std::uint64_t first, std::uint64_t end) {
  pb::Request request;
  request.mutable_list_jobs()->set_before(end);
  request.mutable_list_jobs()->set_limit(end - first);
  return request;
}

}  // namespace

void with_job(BagLink& bag, const http::Exchange& exchange, const std::string& name, JobVisitor then) {
  if (name.empty()) throw http::Refusal(400, "The job's name is empty.", "job");
  pb::Request request;
  request.mutable_list_jobs()->set_name(name);
  bag.ask(exchange, std::move(request), [then = std::move(then)](pb::Reply& reply) { then(reply.jobs().jobs(0)); });
}

void with_job(BagLink& bag, const http::Exchange& exchange, std::uint64_t id, JobVisitor then) {
  bag.ask(exchange, jobs_between(id, id + 1), [id, then = std::move(then)](pb::Reply& reply) {
    if (reply.jobs().jobs().empty() || reply.jobs().jobs(0).id() != id) {
      throw http::Refusal(404, fmt::format("Job {} has been forgotten.", id));
    }
    then(reply.jobs().jobs(0));
  });
}

JobFeed::JobFeed(BagLink& bag, Handlers handlers) : bag_(bag), handlers_(std::move(handlers)) {
  bag.on_connect.emplace_back([this] {
    unanswered_ = 0;
    stale_.clear();
  });
  bag.on_push.emplace_back([this](const pb::Reply& reply) {
    if (!reply.has_changes()) return;
    for (const std::uint64_t id : reply.changes().jobs()) {
      if (handlers_.wants(id)) stale_.insert(id);
    }
    read_stale();
  });
}

void JobFeed::read(std::uint64_t id) {
  stale_.insert(id);
  read_stale();
}

void JobFeed::read_stale() {
  if (unanswered_ > 0) return;
  for (; unanswered_ < runs_at_once && !stale_.empty(); ++unanswered_) {
    const std::uint64_t first = *stale_.begin();
    std::uint64_t end = first;
    while (end - first < longest_run && stale_.erase(end) > 0) ++end;
    bag_.request_here(jobs_between(first, end), [this, first, end](pb::Reply& reply) { receive(first, end, reply); });
  }
}

void JobFeed::receive(std::uint64_t first, std::uint64_t end, const pb::Reply& reply) {
  const auto& newest_first = reply.jobs().jobs();
  auto job = newest_first.rbegin();
  for (std::uint64_t id = first; id < end; ++id) {
    while (job != newest_first.rend() && job->id() < id) ++job;
    if (reply.has_failure()) {
      stale_.insert(id);
    } else if (job != newest_first.rend() && job->id() == id) {
      handlers_.on_job(*job);
    } else {
      handlers_.on_forgotten(id);
    }
  }
  --unanswered_;
  if (!reply.has_failure()) read_stale();  // After a failure it waits for the next change, so that it does not spin.
}

}  // namespace taskbag::gateway
