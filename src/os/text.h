#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "taskbag/units.h"

// Quantities as users type and read them. The parsers throw `bad_input` with the text and an example.
namespace taskbag::os {

// "250ms", "30s", "1.5m", "2h", "7d", "1h30m". A bare number is seconds.
Duration parse_duration(std::string_view text);
// "512M", "4G", "1.5GiB", in powers of 1,024. A bare number is bytes.
std::uint64_t parse_size(std::string_view text);
// RFC 3339, seconds since the epoch, or "+30s" from `now`.
Time parse_time(std::string_view text, Time now);

std::string format_duration(Duration duration);
std::string format_size(std::uint64_t bytes);
// RFC 3339 in the local zone, to the second.
std::string format_time(Time time);
// "10,000"
std::string with_commas(std::uint64_t number);
// "1 task", "10,000 tasks"
std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace taskbag::os
