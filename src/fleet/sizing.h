#pragma once

#include <map>
#include <string>
#include <vector>

#include "fleet/fleet.h"

// Which allocations the waiting tasks call for. It only decides.
namespace taskbag::fleet {

using Workers = std::map<std::string, pb::Workers::Worker>;  // By the label of their allocation.

struct Want {
  bag::Resources needs;
  Duration time{};
  std::int64_t slots = 0;  // How many such tasks it is worth making room for.
};

// The largest first.
std::vector<Want> wants_of(const pb::Demand& demand);

// Takes from `wants` what the fleet's allocations will serve, and gives up the queued ones that would serve nothing.
void count_supply(Fleet& fleet, const Workers& workers, std::vector<Want>& wants, Time now);
// Adds allocations for the rest, within the fleet's limits, and returns them. It makes room by giving up an idle one
// that does not fit, or by draining one that holds at most half of what a new one would.
std::vector<Allocation> grow(Fleet& fleet, const Workers& workers, std::vector<Want>& wants, Time now);

// The allocation for the first of these tasks.
Allocation allocation_for(const Fleet& fleet, const Want& want);

}  // namespace taskbag::fleet
