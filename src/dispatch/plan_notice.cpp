#include "dispatch/plan_notice.h"

#include <fmt/core.h>

#include <cstdlib>
#include <sstream>

namespace taskbag::dispatch {

namespace {

constexpr int notice_version = 1;

}  // namespace

std::string PlanNotice::key(std::uint64_t plan) { return fmt::format("{}{}", key_prefix, plan); }

std::uint64_t PlanNotice::plan_in(const std::string& key) {
  return std::strtoull(key.substr(key_prefix.size()).c_str(), nullptr, 10);
}

std::optional<PlanNotice> PlanNotice::decode(const std::string& value) {
  std::istringstream words(value);
  int version = 0;
  PlanNotice notice;
  if (!(words >> version >> notice.pace) || version != notice_version) return std::nullopt;
  for (std::uint32_t machine = 0; words >> machine;) notice.given_up.insert(machine);
  return notice;
}

std::string PlanNotice::encode() const {
  std::string value = fmt::format("{} {}", notice_version, pace);
  for (const std::uint32_t machine : given_up) value += fmt::format(" {}", machine);
  return value;
}

}  // namespace taskbag::dispatch
