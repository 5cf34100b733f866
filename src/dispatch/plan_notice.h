#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace taskbag::dispatch {

// What the run of a plan tells dispatch, through the bag's values.
struct PlanNotice {
  static constexpr std::string_view key_prefix = "plan-notice/";
  static std::string key(std::uint64_t plan);
  static std::uint64_t plan_in(const std::string& key);

  // Nothing if it is of another version, or damaged.
  static std::optional<PlanNotice> decode(const std::string& value);
  std::string encode() const;

  double pace = 0;  // A task starts no sooner than its planned start times this. Only a replay has one.
  std::set<std::uint32_t> given_up;  // The machines whose tasks may run on any of the plan's.
};

}  // namespace taskbag::dispatch
