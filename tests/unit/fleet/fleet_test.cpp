#include "fleet/fleet.h"

#include <gtest/gtest.h>

#include "fleet/slurm.h"
#include "taskbag/limits.h"

namespace taskbag::fleet {
namespace {

using namespace std::chrono_literals;

TEST(SlurmTime, ReadsEachOfItsForms) {
  EXPECT_EQ(parse_slurm_time("90"), 90min);
  EXPECT_EQ(parse_slurm_time("4:59"), 4min + 59s);
  EXPECT_EQ(parse_slurm_time("1:02:03"), 1h + 2min + 3s);
  EXPECT_EQ(parse_slurm_time("2-3"), 51h);
  EXPECT_EQ(parse_slurm_time("2-3:04"), 51h + 4min);
  EXPECT_EQ(parse_slurm_time("2-03:04:05"), 51h + 4min + 5s);
}

TEST(SlurmTime, IsNothingForOtherText) {
  for (const char* text : {"", "UNLIMITED", "INVALID", "1:", "-1", "1:2-3", "1:2:3:4", "1-2:3:4:5", "99999999999"}) {
    EXPECT_EQ(parse_slurm_time(text), std::nullopt) << text;
  }
}

TEST(Fleet, FitsInOneValueAtItsLargest) {
  const Size huge{1'000'000, INT64_MAX, 1'000'000};
  const Allocation allocation{UINT64_MAX, Allocation::State::queued, huge, huge, INT64_MAX, INT64_MAX, INT64_MAX};
  Fleet fleet{.source = {.start = std::string(settings_bytes, 'x')}};
  fleet.allocations.assign(most_workers + most_strays, allocation);
  fleet.too_large.assign(most_too_large, huge);
  fleet.failure = fleet.tool_trouble = fleet.queue_reason = fleet.refusal = std::string(1000, 'x');
  EXPECT_LE(encode(fleet).size(), limits::value_bytes);
}

}  // namespace
}  // namespace taskbag::fleet
