#include "server/bulletin.h"

#include <ranges>

namespace taskbag::server {

namespace {

constexpr Duration interval = std::chrono::milliseconds(250);
constexpr int jobs_with_new_notes = 100;

}  // namespace

Bulletin::Bulletin(Context& context) : context_(context), next_(context.loop, [this] { publish(); }) {}

void Bulletin::disconnect(ClientId client) {
  subscribers_.erase(client);
  if (context_.bag().holder(client) != nullptr) note({.workers = true});
}

void Bulletin::note(const Ledger::Changes& changes) {
  if (subscribers_.empty()) return;
  jobs_.insert(changes.jobs.begin(), changes.jobs.end());
  jobs_.insert(changes.forgotten.begin(), changes.forgotten.end());
  queues_ = queues_ || changes.queue_counts || !changes.queues.empty();
  workers_ = workers_ || changes.workers;
  if (!next_.pending() && (queues_ || workers_ || !jobs_.empty())) next_.after(interval);
}

void Bulletin::note_values() {
  pb::Reply reply;
  reply.mutable_changes()->set_values(true);
  for (const ClientId client : subscribers_) context_.switchboard.send(client, reply);
}

void Bulletin::publish() {
  if (workers_) {
    // What holds a job up may have changed.
    for (const auto& [id, job] : context_.bag().jobs() | std::views::reverse | std::views::take(jobs_with_new_notes)) {
      if (!job.ended()) jobs_.insert(id);
    }
  }
  pb::Reply reply;
  for (const JobId job : std::exchange(jobs_, {})) reply.mutable_changes()->add_jobs(number(job));
  reply.mutable_changes()->set_queues(std::exchange(queues_, false));
  reply.mutable_changes()->set_workers(std::exchange(workers_, false));
  for (const ClientId client : subscribers_) context_.switchboard.send(client, reply);
  context_.wake();
}

}  // namespace taskbag::server
