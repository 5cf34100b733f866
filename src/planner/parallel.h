#pragma once

#include <cstddef>
#include <functional>

namespace taskbag::planner {

// Calls job(0) to job(count - 1) on that many threads, and rethrows what one of them throws.
void in_parallel(std::size_t count, unsigned threads, const std::function<void(std::size_t)>& job);

}  // namespace taskbag::planner
