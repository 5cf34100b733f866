#include "dispatch/tournament.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace taskbag::dispatch {

bool Standing::beats(const Standing& other, double now) const {
  return std::tuple(-at(now), served, job) < std::tuple(-other.at(now), other.served, other.job);
}

Tournament::Seat Tournament::add(const Standing& standing) {
  if (vacant_.empty()) grow();
  const Seat seat = vacant_.back();
  vacant_.pop_back();
  change(seat, standing);
  return seat;
}

void Tournament::change(Seat seat, const Standing& standing) {
  standings_[seat] = standing;
  place(seat, seat);
}

void Tournament::remove(Seat seat) {
  place(seat, nobody);
  vacant_.push_back(seat);
}

const Standing& Tournament::leader(double now) {
  play(1, now);
  return standings_[matches_[1].winner];
}

void Tournament::grow() {
  const std::size_t taken = standings_.size();
  standings_.resize(std::max<std::size_t>(2 * taken, 1));
  matches_.assign(2 * standings_.size(), {});
  for (Seat seat = 0; seat < taken; ++seat) place(seat, seat);
  for (Seat seat = standings_.size(); seat > taken; --seat) vacant_.push_back(seat - 1);
}

void Tournament::place(Seat seat, Seat winner) {
  std::size_t match = standings_.size() + seat;
  matches_[match].winner = winner;
  while ((match /= 2) > 0) matches_[match].holds_until = -forever;
}

void Tournament::play(std::size_t match, double now) {
  if (matches_[match].holds_until >= now) return;
  play(2 * match, now);
  play((2 * match) + 1, now);
  Match winner = matches_[2 * match];
  Match loser = matches_[(2 * match) + 1];
  if (winner.winner == nobody ||
      (loser.winner != nobody && standings_[loser.winner].beats(standings_[winner.winner], now))) {
    std::swap(winner, loser);
  }
  winner.holds_until = std::min(winner.holds_until, loser.holds_until);
  if (loser.winner != nobody) {
    const Standing& ahead = standings_[winner.winner];
    const Standing& behind = standings_[loser.winner];
    if (behind.slope > ahead.slope) {
      const double caught = now + ((ahead.at(now) - behind.at(now)) / (behind.slope - ahead.slope));
      winner.holds_until = std::min(winner.holds_until, caught);
    }
  }
  matches_[match] = winner;
}

}  // namespace taskbag::dispatch
