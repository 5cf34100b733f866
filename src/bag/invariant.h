#pragma once

#include <stdexcept>

namespace taskbag::bag {

// Requests are checked before they become records, so a record that does not fit the state is a bug. This is not a
// taskbag::Error, which a server would answer and survive.
inline void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

}  // namespace taskbag::bag
