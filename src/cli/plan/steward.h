#pragma once

#include <thread>
#include <vector>

#include "cli/plan/hires.h"
#include "cli/plan/rentals.h"
#include "cli/plan/spending.h"
#include "dispatch/plan_notice.h"

namespace taskbag::cli {

// Carries out what Hires decides, and tells it what the bag says. It has its own thread and connection, because a
// command that is stuck writing to a pipe must still release machines. That connection owns the plan's jobs: when it
// ends, the server stops them and sends the plan's workers away.
class Steward {
 public:
  Steward(BagClient& bag, Console& console, const fleet::Source& source, SavedPlan plan,
          const std::vector<NewJob>& jobs, Hires::Terms terms, Spending spending);
  ~Steward() { finish(); }

  std::uint64_t run() const { return number(session_.id()); }
  // The jobs' ids follow each other. `origin` is the uptime at which they were submitted.
  void begin(std::uint64_t first_job, Duration origin);
  // Stops all machines, and waits for that.
  void finish(bool is_all_ok = false);

  // These two are for after finish().
  const Hires& hires() const { return hires_; }
  bool has_left_machines() const { return rentals_.has_left_any(); }

 private:
  void serve();
  void connect();
  void watch();
  void receive(const pb::Reply& push);
  void list_workers();
  void decide();
  void publish();
  void start(std::size_t machine);
  void drain(std::size_t machine);
  void tell(std::string text);
  std::string label(std::size_t machine) const;
  planner::Millis now() const;

  BagClient& bag_;
  Console& console_;
  const double scale_;
  net::Loop loop_;
  client::Session session_;
  Rentals rentals_;
  Spending spending_;
  Hires hires_;
  net::Timer alarm_;
  const std::size_t job_count_;
  std::vector<std::uint64_t> ids_;  // Empty until it begins.
  Duration origin_{};
  dispatch::PlanNotice notice_;  // As it was last sent.
  std::uint64_t notice_version_ = 0;
  bool is_publishing_ = false;
  bool has_drained_jobs_ = false;
  bool has_stopped_jobs_ = false;
  bool is_over_ = false;
  bool is_all_ok_ = false;
  std::thread thread_;
};

}  // namespace taskbag::cli
