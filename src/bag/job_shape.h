#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "proto/model.pb.h"

// What a job's messages must be like for the bag to use them unchecked. Each check throws `bad_input`.
namespace taskbag::bag {

// A time or a duration of up to 36,000 years, so that sums of a few cannot overflow.
inline constexpr std::int64_t latest_time = std::int64_t{1} << 60U;
constexpr bool is_time(std::int64_t micros) { return micros >= -latest_time && micros <= latest_time; }

void expect_of_job(bool holds, std::string_view fault);

void check_spec(const pb::JobSpec& spec);
// The part by itself. Its steps are decoded only for a `check_step`, which sees each.
void check_columns(const pb::Tasks& part, const std::function<void(const pb::Step&)>& check_step);

// What parts ask of their job's spec.
class PartNeeds {
 public:
  void add(const pb::Tasks& part);
  void check(const pb::JobSpec& spec) const;

 private:
  std::uint32_t highest_policy_ = 0;
  std::optional<std::int64_t> columns_;  // -1 for steps.
};

}  // namespace taskbag::bag
