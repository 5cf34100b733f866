#pragma once

#include <string>
#include <vector>

#include "cli/plan/hires.h"
#include "view/json.h"

namespace taskbag::cli {

// A plan beside what came of it. All times are the plan's, so those of a replay are scaled back.
class Comparison {
 public:
  Comparison(const SavedPlan& plan, const Hires& hires, const std::vector<pb::JobSummary>& jobs, Hires::Terms terms);

  std::string text() const;
  Json json() const;

 private:
  Json machines_json() const;

  const SavedPlan& plan_;
  const Hires& hires_;
  Hires::Terms terms_;
  planner::Score actual_;
  std::vector<planner::Millis> finishes_;
  std::vector<double> slowdowns_;
  std::uint64_t kept_ = 0;
  bool is_complete_ = false;
};

}  // namespace taskbag::cli
