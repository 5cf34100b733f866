#include "os/text.h"

#include <gtest/gtest.h>

#include "taskbag/error.h"

namespace taskbag::os {
namespace {

using namespace std::chrono_literals;

template <class Parser>
void expect_refusals(Parser parse, std::initializer_list<std::string> texts) {
  for (const std::string& text : texts) {
    try {
      parse(text);
      ADD_FAILURE() << "Accepted: " << text;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::bad_input);
      EXPECT_TRUE(std::string(error.what()).starts_with('"' + text + "\" is not a")) << error.what();
    }
  }
}

TEST(Text, ReadsDurations) {
  const std::initializer_list<std::pair<const char*, Duration>> cases{
      {"250ms", 250ms}, {"0", 0s},        {"30", 30s},       {".5s", 500ms}, {"1.5m", 90s},
      {"5 min", 5min},  {"1h30m", 90min}, {"1H 30M", 90min}, {"7d", 168h},   {"30s ", 30s}};
  for (const auto& [text, duration] : cases) EXPECT_EQ(parse_duration(text).count(), duration.count()) << text;
  expect_refusals(parse_duration,
                  {"", "s", "-1s", "1h30", "0h30", "1 30s", "1,5s", "1:30", "3w", "inf", "nan", "1e30"});
}

TEST(Text, ReadsSizes) {
  const std::initializer_list<std::pair<const char*, std::uint64_t>> cases{
      {"0", 0}, {"17B", 17}, {"2k", 2 * KiB}, {"512 MB", 512 * MiB}, {"1.5GiB", 1536 * MiB}, {"2T", 2048 * GiB}};
  for (const auto& [text, bytes] : cases) EXPECT_EQ(parse_size(text), bytes) << text;
  expect_refusals(parse_size, {"", "G", "-1G", "4X", "4km", "4iB", "1G2M", "1,5G", "inf", "9999999T"});
}

TEST(Text, ReadsTimes) {
  const Time now = from_micros(5);
  const auto parse = [&](std::string_view text) { return to_micros(parse_time(text, now)); };
  constexpr std::int64_t evening = 1'896'109'200'000'000;
  for (const char* text : {"2030-01-31T18:00:00+01:00", "2030-01-31 17:00:00Z", "2030-01-31t17:00:00z",
                           "2030-01-31T11:30:00-0530", "2030-01-31 18:00:00 +0100", "1896109200"}) {
    EXPECT_EQ(parse(text), evening) << text;
  }
  EXPECT_EQ(parse("2030-01-31T17:00:00.25Z"), evening + 250'000);
  EXPECT_EQ(parse("+30s"), 30'000'005);
  EXPECT_EQ(parse(format_time(from_micros(evening))), evening);
  expect_refusals(parse, {"", "30s", "tomorrow", "2030-01-31", "2030-01-31T18:00:00", "2030-02-30T00:00:00Z",
                          "2030-01-31T18:00:00Z later", "1896109200000"});
}

TEST(Text, RoundsBeforeItChoosesAUnit) {
  const std::initializer_list<std::pair<Duration, const char*>> cases{
      {0s, "0ms"}, {999'600us, "1s"}, {1540ms, "1.5s"}, {59'960ms, "1m00s"}, {3'599'600ms, "1h00m"}, {49h, "49h00m"}};
  for (const auto& [duration, text] : cases) EXPECT_EQ(format_duration(duration), text);
  EXPECT_EQ(format_size(1023), "1023B");
  EXPECT_EQ(format_size(1536 * MiB), "1.5G");
}

TEST(Text, Counts) {
  EXPECT_EQ(counted(0, "task"), "0 tasks");
  EXPECT_EQ(counted(1, "task"), "1 task");
  EXPECT_EQ(with_commas(100'000), "100,000");
  EXPECT_EQ(with_commas(1'234'567), "1,234,567");
}

}  // namespace
}  // namespace taskbag::os
