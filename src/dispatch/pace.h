#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "bag/job.h"

namespace taskbag::dispatch {

// How a job has fared since dispatch first saw it, and what that says of its estimates. Times are in seconds.
class Pace {
 public:
  explicit Pace(double now) : since_(now), counted_(now) {}

  // Follows the job's leases, after it has changed.
  void advance(const bag::Job& job, double now);
  void count_time(double now) { used_ += static_cast<double>(cores_) * (now - std::exchange(counted_, now)); }
  // An attempt has ended. Returns its core time, unless that was counted as it ran.
  double observe(const bag::Job& job, const pb::Result& result);

  // Of its latest tasks.
  std::optional<double> runtime() const { return runtime_; }
  // How many tasks may wait behind each slot. The time of such short tasks is counted when they end.
  std::int64_t prefetch_depth(const bag::Job& job) const;
  std::int64_t counted_cores() const { return cores_; }

  // What it would take alone on that many cores, from the start and from here on. These need estimates.
  struct Times {
    double whole = 0;
    double rest = 0;
  };
  Times alone(const bag::Job& job, double cores) const;
  double since() const { return since_; }
  // How long it still needs on that many cores, if there is any telling. `now` is the bag's time.
  std::optional<double> time_left(const bag::Job& job, double cores, Time now) const;

 private:
  double correction(const bag::Job& job) const;
  double work_left(const bag::Job& job, double scale) const;

  double since_;
  double counted_;
  std::int64_t cores_ = 0;
  double used_ = 0;   // Core time, so far.
  double spent_ = 0;  // The part of it in attempts that have ended.
  double longest_path_ = 0;
  std::optional<double> runtime_;
  // Of the attempts that were ok, in cores times seconds.
  double estimated_ = 0;
  double measured_ = 0;
  std::uint64_t attempts_ = 0;
};

}  // namespace taskbag::dispatch
