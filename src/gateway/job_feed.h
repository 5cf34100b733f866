#pragma once

#include <functional>
#include <set>
#include <string>

#include "gateway/bag_link.h"

namespace taskbag::gateway {

using JobVisitor = std::function<void(const pb::JobSummary&)>;

// These two answer the exchange with a problem if there is no such job, or if `then` throws.
// A name stands for the newest job that has it, or else for an id.
void with_job(BagLink& bag, const http::Exchange& exchange, const std::string& name, JobVisitor then);
void with_job(BagLink& bag, const http::Exchange& exchange, std::uint64_t id, JobVisitor then);

// Reads the jobs that the bag says have changed. While one read is under way, changes gather for the next.
// What was under way when a connection broke is dropped: read() again on the next.
class JobFeed {
 public:
  struct Handlers {
    std::function<bool(std::uint64_t)> wants;
    JobVisitor on_job;
    std::function<void(std::uint64_t)> on_forgotten;
  };

  JobFeed(BagLink& bag, Handlers handlers);
  JobFeed(const JobFeed&) = delete;
  JobFeed& operator=(const JobFeed&) = delete;

  void read(std::uint64_t id);

 private:
  void read_stale();
  void receive(std::uint64_t first, std::uint64_t end, const pb::Reply& reply);

  BagLink& bag_;
  Handlers handlers_;
  std::set<std::uint64_t> stale_;
  std::size_t unanswered_ = 0;
};

}  // namespace taskbag::gateway
