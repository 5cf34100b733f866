#include "bag/job_shape.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "bag/resources.h"
#include "bag/strings.h"
#include "taskbag/error.h"
#include "taskbag/limits.h"

namespace taskbag::bag {

namespace {

[[noreturn]] void refuse(const std::string& message) { throw Error(ErrorCode::bad_input, message); }

void check_policy(const pb::JobSpec& spec, const pb::Policy& policy) {
  constexpr std::uint64_t largest_amount = std::uint64_t{1} << 48U;  // Sums of them must not overflow.
  for (const pb::Resource& need : policy.needs()) {
    if (need.amount() >= largest_amount) refuse(fmt::format("No worker can have that much of {}.", need.name()));
  }
  if (Resources(policy.needs())[Resources::cores] == 0) refuse("Each task needs at least one core.");
  if (std::max({policy.retries(), spec.timeout_retries(), spec.lost_retries()}) > limits::retries) {
    refuse(fmt::format("A task can have at most {} retries.", limits::retries));
  }
  expect_of_job(is_time(policy.timeout()), "a timeout is out of range");
}

void check_steps(const pb::Strings& column, const std::function<void(const pb::Step&)>& check_step) {
  StringReader steps(column);
  pb::Step step;
  for (int task = 0; task < column.sizes_size(); ++task) {
    const std::string_view bytes = steps.next();
    expect_of_job(bytes.size() <= limits::payload_bytes, "a step is too large");
    expect_of_job(step.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())), "a step cannot be decoded");
    expect_of_job(step.command().has_sleep() || step.command().has_http() || !step.command().argv().empty(),
                  "a step has no command");
    check_step(step);
  }
}

}  // namespace

void expect_of_job(bool holds, std::string_view fault) {
  if (!holds) refuse(fmt::format("The job is malformed: {}.", fault));
}

void check_spec(const pb::JobSpec& spec) {
  if (!std::isfinite(spec.weight()) || spec.weight() < 0) refuse("A job's weight must be a positive number.");
  expect_of_job(is_time(spec.start_at()) && is_time(spec.expires_at()) && is_time(spec.lifetime()),
                "a time is out of range");
  expect_of_job(!spec.policies().empty(), "it has no policy");
  for (const pb::Policy& policy : spec.policies()) check_policy(spec, policy);
  expect_of_job(!spec.has_sweep() || !spec.sweep().words().empty(), "it has no command");
  for (const pb::Template::Word& word : spec.sweep().words()) {
    for (const pb::Template::Piece& piece : word.pieces()) {
      expect_of_job(!piece.has_column() || std::int64_t{piece.column()} < spec.columns_size(),
                    "its command names a column that it lacks");
    }
  }
}

void check_columns(const pb::Tasks& part, const std::function<void(const pb::Step&)>& check_step) {
  const auto fits = [&](std::int64_t size) { return size == 0 || size == part.count(); };
  expect_of_job(fits(part.policies_size()) && fits(part.parent_counts_size()) && fits(part.estimates_size()) &&
                    fits(part.machines_size()) && part.planned_starts_size() == part.machines_size(),
                "a column has the wrong length");
  expect_of_job(std::ranges::all_of(part.estimates(), [](float seconds) { return seconds >= 0 && seconds <= 1e12F; }),
                "a task's estimate is not a time");
  expect_of_job(std::ranges::all_of(part.planned_starts(), [](auto millis) { return millis <= latest_time / 1000; }),
                "a task's planned start is not a time");
  expect_of_job(
      std::accumulate(part.parent_counts().begin(), part.parent_counts().end(), std::int64_t{0}) == part.parents_size(),
      "its edges do not add up");
  expect_of_job(well_formed(part.cells()) && well_formed(part.steps()), "a column's sizes do not add up");
  expect_of_job(part.steps().sizes_size() == (part.has_steps() || part.has_added_by() ? std::int64_t{part.count()} : 0),
                "a task has no step");
  if (check_step) check_steps(part.steps(), check_step);
}

void PartNeeds::add(const pb::Tasks& part) {
  if (!part.policies().empty()) highest_policy_ = std::max(highest_policy_, std::ranges::max(part.policies()));
  if (part.count() == 0 || part.has_added_by()) return;
  const std::int64_t cells = part.cells().sizes_size();
  const std::int64_t columns = part.has_steps() ? -1 : cells / part.count();
  expect_of_job(cells % part.count() == 0 && columns_.value_or(columns) == columns,
                "its rows do not match its columns");
  columns_ = columns;
}

void PartNeeds::check(const pb::JobSpec& spec) const {
  expect_of_job(std::int64_t{highest_policy_} < spec.policies_size(), "a task has an unknown policy");
  if (!columns_) return;
  expect_of_job(columns_ == (spec.has_sweep() ? spec.columns_size() : -1),
                spec.has_sweep() ? "its rows do not match its columns" : "a task has no step");
}

}  // namespace taskbag::bag
