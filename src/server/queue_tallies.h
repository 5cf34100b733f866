#pragma once

#include <map>
#include <optional>
#include <string>

#include "server/context.h"

namespace taskbag::server {

// How many tasks each queue has been given and has finished, from which clients work out rates. They are not
// journalled. A queue's tally outlasts its last task for a while, since a queue whose consumers keep up is mostly
// empty.
class QueueTallies {
 public:
  struct Tally {
    std::uint64_t put = 0;
    std::uint64_t finished = 0;
    Time last_use{};
  };

  explicit QueueTallies(const Context& context) : context_(context) {}

  Tally& use(const std::string& queue);
  Tally of(const std::string& queue) const;
  // The first name after this one that was in use a short while ago.
  std::optional<std::string> recent_after(const std::string& queue) const;

 private:
  void drop_emptied();

  const Context& context_;
  std::map<std::string, Tally> tallies_;
  std::size_t next_drop_ = 0;
};

}  // namespace taskbag::server
