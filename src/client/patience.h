#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "os/clock.h"
#include "taskbag/units.h"

namespace taskbag::client {

// Any longer, such as `forever`, would overflow a clock.
inline constexpr Duration longest_wait = std::chrono::years(100);

// The uptime at which a wait that begins now is over.
inline Duration deadline_after(Duration timeout) { return os::uptime() + std::min(timeout, longest_wait); }

template <class Condition>
bool wait_for(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, Duration timeout, Condition done) {
  if (done()) return true;
  if (timeout <= Duration()) return false;
  if (timeout < longest_wait) return changed.wait_for(lock, timeout, done);
  changed.wait(lock, done);
  return true;
}

}  // namespace taskbag::client
