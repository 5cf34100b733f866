#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "bag/id_set.h"
#include "cli/plan/saved_plan.h"
#include "cli/submission.h"

namespace taskbag::cli {

// Decides when the machines of a running plan are rented, given up and released, and keeps their bill.
// It does no I/O and reads no clock. Times are the plan's, so a replay only has to convert them.
class Hires {
 public:
  using Millis = planner::Millis;

  enum class Stage : std::uint8_t { planned, booting, up, leaving, over };

  struct Machine {
    std::uint32_t type = 0;
    Stage stage = Stage::planned;
    std::optional<Millis> rented;
    Millis released = 0;
    double money = 0;     // While it is rented: all that its quanta so far will cost.
    std::string trouble;  // Why it was given up, if it was.
  };

  struct Terms {
    planner::Limits limits;  // Only the budget counts.
    double spent = 0;        // By the runs that this one resumes.
    double scale = 1;        // Real time for each unit of the plan's.
    bool is_replay = false;
    bool is_local = false;
  };

  // Machines are named by their index. These must not call back at once.
  struct Actions {
    std::function<void(std::size_t)> start, drain, stop;
    std::function<void(const std::string&)> tell;
  };

  Hires(SavedPlan plan, const std::vector<NewJob>& jobs, Terms terms, Actions actions);

  void note_progress(std::size_t job, const pb::Progress& progress);
  void note_workers(const std::set<std::size_t>& present, Millis now);
  void note_failed_start(std::size_t machine, const std::string& why, bool may_exist, Millis now);

  // Acts on the above. Returns when to call again if nothing else happens.
  Millis decide(Millis now);
  void release_all(Millis now);

  const std::vector<Machine>& machines() const { return machines_; }
  const planner::MachineType& type_of(std::size_t machine) const { return plan_.types[machines_[machine].type]; }
  // Those whose tasks dispatch must place elsewhere, counted from 1.
  const std::set<std::uint32_t>& given_up() const { return given_up_; }
  bool any_is_rented() const;
  double money() const { return money_; }
  // Why the work cannot be finished. Empty for as long as it can.
  const std::string& halt() const { return halt_; }
  bool is_out_of_money() const { return is_out_of_money_; }

 private:
  // The planned tasks of a machine that have not ended.
  struct Load {
    std::multiset<Millis> ends;
    bag::Resources needs;  // The most that one has of each.
    Millis upload = 0;     // From the end of the last to the release.
    std::optional<Millis> done_at;
  };

  struct Tally {
    bag::IdSet ended;
    std::uint64_t open = 0;
    std::uint64_t running = 0;
  };

  Millis real(Duration duration) const;
  Millis lead_for(const planner::MachineType& type) const;
  void wake_at(Millis time) { next_ = std::min(next_, time); }
  bool has_come(Millis time, Millis now);
  bool is_rented(std::size_t machine) const;
  bool holds(std::size_t machine, const Load& load) const;
  bool can_pay(double more) const { return terms_.limits.is_affordable({.money = terms_.spent + money_ + more}); }
  std::uint64_t unplaced_tasks() const;

  void follow_plan(std::size_t index, Millis now);
  void pay_ahead(std::size_t index, Millis now);
  void release_spares(Millis now);
  std::optional<std::size_t> find_room(std::size_t origin, const Load& load, Millis now);
  void watch_for_stall(Millis now);
  void rent(std::size_t index, Millis now);
  void release(std::size_t index, Millis now);
  void give_up(std::size_t index, const std::string& why);
  void charge(std::size_t index, double money);

  const SavedPlan plan_;
  const Terms terms_;
  const Actions actions_;
  std::vector<Machine> machines_;  // The plan's, and then their replacements.
  std::vector<Load> loads_;
  std::vector<Tally> tallies_;  // By job.
  std::set<std::uint32_t> given_up_;
  std::uint64_t open_ = 0;
  std::uint64_t running_ = 0;
  std::optional<Millis> idle_since_;
  int vain_replacements_ = 0;  // Since a task last ended.
  double money_ = 0;
  Millis next_ = planner::never;
  std::string halt_;
  bool is_out_of_money_ = false;
};

}  // namespace taskbag::cli
