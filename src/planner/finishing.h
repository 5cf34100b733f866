#pragma once

#include "planner/plan.h"
#include "planner/problem.h"

namespace taskbag::planner {

// Lets every task start as early as it can without raising the rent: in an idle gap of its core, or on a machine that
// is rented sooner. No workflow ends later for it.
Plan hasten(const Problem& problem, const Layout& layout);

Schedule write_out(const Problem& problem, const Layout& layout);

}  // namespace taskbag::planner
