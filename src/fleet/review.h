#pragma once

#include <map>
#include <optional>
#include <set>

#include "fleet/sizing.h"

namespace taskbag::fleet {

// What one keeper has heard from a fleet's provider. The next keeper can do without it.
struct News {
  Time watching_since{};
  std::set<std::uint64_t> starting;  // By serial, like the next two.
  std::map<std::uint64_t, Outcome> started;
  std::map<std::uint64_t, Outcome> stopped;
  bool can_list = false;
  std::optional<Listing> listing;
  Time listed_at{};  // When that was asked for.
};

// Moves each allocation on by what is known of it, and counts failures. Returns the labels of those that are gone.
std::vector<std::string> review(Fleet& fleet, const News& news, const Workers& workers, Time now);

}  // namespace taskbag::fleet
