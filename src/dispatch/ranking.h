#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "bag/bag.h"
#include "dispatch/pace.h"
#include "dispatch/sharing.h"
#include "dispatch/tournament.h"

namespace taskbag::dispatch {

// Whether the job may start a task under this policy now.
bool is_open(const bag::Job& job, std::uint32_t policy);
std::vector<std::uint32_t> open_policies(const bag::Job& job, std::size_t most = SIZE_MAX);

// Keeps the jobs in the order in which they deserve a slot. A decision costs the logarithm of their number.
//
// Under `fair`, jobs without estimates even out their slot time for their weights. Those with estimates take part in
// that as one group, and within it the next slot goes to the largest projected slowdown times weight.
class Ranking {
 public:
  explicit Ranking(Sharing sharing) : sharing_(sharing) {}

  // These three come before the turns. `is_barred` says that some worker may not run this very job.
  void set_pool(std::int64_t cores) { pool_ = cores; }
  void update(const bag::Bag& bag, JobId id, bool is_barred);
  void observe(const bag::Job& job, const pb::Result& result);

  // Offers a turn to the most deserving job again and again, while there is room, until each has declined one.
  void take_turns(const bag::Bag& bag, const std::function<bool()>& has_room,
                  const std::function<bool(const bag::Job&)>& turn);
  // A job for each kind of task that is waiting and cannot be prefetched.
  std::vector<const bag::Job*> slow_jobs(const bag::Bag& bag);
  bool has_quick_jobs() const { return quick_jobs_ > 0; }

  std::int64_t prefetch_depth(const bag::Job& job) const;
  // Of the job's latest tasks, in seconds.
  std::optional<double> runtime(JobId job) const;
  // Sets the share and the projected end.
  void project(const bag::Bag& bag, const bag::Job& job, Time now, pb::JobSummary& summary) const;

 private:
  // Jobs that ask for the same share a lane. If its leader finds no room, neither would the others.
  struct Demand {
    std::vector<bag::Resources> needs;
    std::uint64_t owner = 0;
    std::string worker;
    JobId alone{};  // A job that is barred somewhere, or asks for too many things to compare.
    bool by_slowdown = false;

    auto operator<=>(const Demand&) const = default;
  };
  struct Lane {
    Tournament jobs;
    std::size_t slow_jobs = 0;
    std::uint64_t round = 0;  // The last one in which it was lined up.
  };
  using Lanes = std::map<Demand, Lane>;

  // Slot time for each unit of weight. Only its differences count.
  struct Account {
    double time = 0;
    double since = 0;
    double rate = 0;
    double pledged = 0;  // What the tasks under way will probably add, and is counted in advance.

    double at(double now) const { return time + (rate * (now - since)); }
    Standing standing(std::uint64_t served, JobId job) const { return {-time - pledged, since, -rate, served, job}; }
  };

  // The jobs of one priority.
  struct Level {
    Lanes lanes;
    std::size_t jobs = 0;
    double clock = 0;          // The account that was served last.
    double latest_entry = -1;  // Where the last account that began to wait was set.
    Account group;             // Of the jobs that go by slowdown, with the sum of their weights.
    double group_weight = 0;
    double group_cores = 0;
    double group_pledge = 0;
    std::size_t group_waiting = 0;
    std::uint64_t group_served = 0;
  };

  struct Entry {
    Pace pace;
    std::int32_t priority = 0;
    double weight = 1;
    bool by_slowdown = false;
    double usual_runtime = 0;  // By its estimates.
    bool is_barred = false;
    bool is_slow = true;
    Account account;
    double cores = 0;  // These two are its part in the group's.
    double pledge = 0;
    double unbooked = 0;  // Core time that was observed since the last update.
    double updated = 0;
    double idle_since = 0;  // When it last held a slot.
    std::uint64_t served = 0;
    std::vector<std::uint32_t> policies;
    std::optional<Lanes::iterator> lane;
    Tournament::Seat seat = 0;
  };

  void refresh(const bag::Bag& bag, const bag::Job& job, Entry& entry);
  void book(Entry& entry, Level& level, double used, double cores, double pledge);
  void join_lane(const bag::Job& job, Entry& entry, Level& level);
  void leave_lane(Entry& entry, Level& level);
  void level_up(Account& account, Level& level, double floor, double most_debt) const;
  Standing standing(const bag::Bag& bag, const bag::Job& job, const Entry& entry) const;
  double pool_of(const bag::Bag& bag, const bag::Job& job) const;
  Standing leader(const bag::Bag& bag, Lane& lane);
  void serve_level(const bag::Bag& bag, Level& level, const std::function<bool()>& has_room,
                   const std::function<bool(const bag::Job&)>& turn);
  void count_in_group(const Entry& entry, Level& level, int sign);
  void rank_anew_if_due(const bag::Bag& bag);
  void read_clock(const bag::Bag& bag);

  Sharing sharing_;
  std::map<std::int32_t, Level, std::greater<>> levels_;
  std::unordered_map<JobId, Entry> entries_;
  std::size_t quick_jobs_ = 0;
  std::int64_t pool_ = 0;
  std::int64_t estimated_jobs_ = 0;
  double usual_runtimes_ = 0;
  // What the standings were worked out for. A job that is passed over waits for about half a usual task.
  std::int64_t ranked_pool_ = 0;
  double ranked_wait_ = 0;
  std::optional<Time> read_;
  double now_ = 0;  // In seconds. It stands still while the bag's clock is set back.
  std::uint64_t turns_ = 0;
  std::uint64_t rounds_ = 0;
};

}  // namespace taskbag::dispatch
