#include "planner/plan.h"

#include <cmath>
#include <numeric>

namespace taskbag::planner {

double unfairness_of(std::span<const double> slowdowns) {
  const double mean = std::accumulate(slowdowns.begin(), slowdowns.end(), 0.0) / static_cast<double>(slowdowns.size());
  double sum = 0;
  for (const double slowdown : slowdowns) sum += std::abs(slowdown - mean);
  return sum;
}

}  // namespace taskbag::planner
