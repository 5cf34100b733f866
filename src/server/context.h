#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "net/loop.h"
#include "server/ledger.h"
#include "server/server.h"
#include "server/switchboard.h"

namespace taskbag::server {

// What the services of one server share. A service checks a request in full before it records anything.
struct Context {
  net::Loop& loop;
  const std::filesystem::path& directory;
  const Options& options;
  Ledger& ledger;
  Switchboard& switchboard;
  // Asks for a turn: dispatch, write, and release replies. Timers call it after they have recorded or sent anything.
  std::function<void()> wake;

  const bag::Bag& bag() const { return ledger.bag(); }
  // Throws `full` unless the bag can take this much new work.
  void check_room(std::uint64_t bytes) const;
};

// `kind` is "queue", "job" or the like. Throws `bad_input` for a name that is empty, too long or not printable.
void check_name(std::string_view kind, std::string_view name);

}  // namespace taskbag::server
