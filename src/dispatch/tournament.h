#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "taskbag/ids.h"

namespace taskbag::dispatch {

// A job's claim to the next slot, which changes with time at a steady rate. The highest wins.
struct Standing {
  double value = 0;
  double since = 0;  // When it had that value, in seconds.
  double slope = 0;
  std::uint64_t served = 0;  // Of equals, the one served longest ago wins, and then the oldest job.
  JobId job{};

  double at(double now) const { return value + (slope * (now - since)); }
  bool beats(const Standing& other, double now) const;
};

// Finds the highest of many standings in logarithmic time, although they overtake each other: a kinetic tournament.
// Each match remembers when its loser will catch up, and is played again only then. Time must not go back.
class Tournament {
 public:
  using Seat = std::size_t;

  Seat add(const Standing& standing);
  void change(Seat seat, const Standing& standing);
  void remove(Seat seat);

  bool empty() const { return vacant_.size() == standings_.size(); }
  const Standing& leader(double now);

 private:
  static constexpr Seat nobody = ~Seat{0};
  static constexpr double forever = std::numeric_limits<double>::infinity();

  struct Match {
    Seat winner = nobody;
    double holds_until = forever;
  };

  void grow();
  void place(Seat seat, Seat winner);
  void play(std::size_t match, double now);

  std::vector<Standing> standings_;
  std::vector<Seat> vacant_;
  std::vector<Match> matches_;  // A binary tree with the final at 1, and the seats as its leaves.
};

}  // namespace taskbag::dispatch
