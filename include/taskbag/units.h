#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace taskbag {

using Duration = std::chrono::microseconds;
using Time = std::chrono::sys_time<Duration>;

inline constexpr Duration forever = Duration::max();

// Messages and stored records hold times as microseconds since the epoch.
constexpr std::int64_t to_micros(Time time) { return time.time_since_epoch().count(); }
constexpr Time from_micros(std::int64_t micros) { return Time{Duration{micros}}; }
constexpr double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;
inline constexpr std::size_t GiB = 1024 * MiB;

}  // namespace taskbag
