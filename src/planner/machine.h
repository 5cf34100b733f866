#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <string>

namespace taskbag::planner {

// Plans count whole milliseconds from the moment when all workflows are released.
using Millis = std::int64_t;
inline constexpr Millis never = std::numeric_limits<Millis>::max() / 4;

// Rounds up a number that is not negative.
inline Millis round_up(double millis) {
  const auto whole = static_cast<Millis>(millis);
  return whole + (static_cast<double>(whole) < millis ? 1 : 0);
}

// GPUs, as "gpus", and named resources.
using Extras = std::map<std::string, std::uint64_t>;

// A kind of machine that can be rented.
struct MachineType {
  std::string name;
  std::uint32_t cores = 1;
  std::uint64_t memory = 0;  // In bytes. Zero if there is enough for any task.
  double speed = 1;          // Of one core, where 1 is the machine that the runtimes were recorded on.
  double price = 0;          // Of one quantum.
  Millis quantum = 1000;
  Millis minimum = 0;  // The least time that is charged.
  Millis boot = 0;
  double bandwidth = 104857.6;  // In bytes a millisecond, to and from shared storage.
  std::uint32_t available = std::numeric_limits<std::uint32_t>::max();
  Millis margin = 0;  // Every rental is priced as if it were this much longer.
  Extras extras;

  Millis runtime(Millis work) const { return round_up(static_cast<double>(work) / speed); }
  Millis transfer(double bytes) const { return bytes == 0 ? 0 : round_up(bytes / bandwidth); }
  std::int64_t quanta(Millis rented) const {
    return (std::max({rented + margin, minimum, Millis{1}}) + quantum - 1) / quantum;
  }
  // The longest rental that takes no more than these.
  Millis covered_by(std::int64_t count) const { return (count * quantum) - margin; }
  double bill(Millis rented) const { return price * static_cast<double>(quanta(rented)); }
  double price_per_milli() const { return price / static_cast<double>(quantum); }
};

}  // namespace taskbag::planner
