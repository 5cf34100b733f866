#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>

#include "net/link.h"
#include "net/loop.h"
#include "proto/guardian.pb.h"

namespace taskbag::worker {

// What `ps` shows. It does not contain "taskbag", so `pkill -9 taskbag` leaves the guardian to clean up.
inline constexpr const char* guardian_name = "task-guardian";

// The worker's end of its guardian. If that dies, this kills the tasks and throws out of the loop.
class GuardianProcess {
 public:
  GuardianProcess(net::Loop& loop, std::function<void(pb::TicketedEvents&)> on_events);
  GuardianProcess(const GuardianProcess&) = delete;
  GuardianProcess& operator=(const GuardianProcess&) = delete;
  // Waits until the guardian and all its descendants are gone.
  ~GuardianProcess();

  void send(const pb::Instructions& instructions);

 private:
  void receive(std::string_view frame);
  [[noreturn]] void fail();
  int dismiss();

  std::function<void(pb::TicketedEvents&)> on_events_;
  pid_t pid_ = 0;
  std::optional<net::Link> link_;
};

}  // namespace taskbag::worker
