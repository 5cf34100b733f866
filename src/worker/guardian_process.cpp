#include "worker/guardian_process.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "os/process_tree.h"
#include "os/spawn.h"
#include "taskbag/error.h"

namespace taskbag::worker {

namespace {

// What a task starts is in the guardian's session or a newer one. No other child is, except other guardians.
bool comes_from_a_task(pid_t child) {
  return ::getsid(child) != ::getsid(0) && os::process_name(child) != guardian_name;
}

}  // namespace

GuardianProcess::GuardianProcess(net::Loop& loop, std::function<void(pb::TicketedEvents&)> on_events)
    : on_events_(std::move(on_events)) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) os::throw_errno("Cannot make a socket");
  const os::Fd theirs(ends[1]);
  link_.emplace(loop, os::Fd(ends[0]),
                net::Link::Handlers{.on_frame = [this](std::string_view frame) { receive(frame); },
                                    .on_close = [this](const std::string&) { fail(); }});
  os::adopt_orphans();  // So that tasks can still be found if the guardian dies.
  // Whoever started this process may have left SIGCHLD ignored, which would hide how the guardian ended.
  if (struct sigaction old{}; ::sigaction(SIGCHLD, nullptr, &old) == 0 && old.sa_handler == SIG_IGN) {
    static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  }
  pid_ = os::spawn_self(guardian_name, theirs);
}

GuardianProcess::~GuardianProcess() {
  if (link_) dismiss();
}

void GuardianProcess::send(const pb::Instructions& instructions) {
  if (link_) link_->send(instructions);
}

void GuardianProcess::receive(std::string_view frame) {
  pb::TicketedEvents events;
  if (!net::decode(frame, events)) fail();
  on_events_(events);
}

void GuardianProcess::fail() {
  const int status = dismiss();
  const std::string how = WIFSIGNALED(status) ? fmt::format("was killed by signal {}", WTERMSIG(status))
                                              : fmt::format("exited with status {}", WEXITSTATUS(status));
  throw Error(ErrorCode::system,
              fmt::format("The worker's guardian (process {}) {}, so its tasks were killed. Start the worker again.",
                          pid_, how));
}

int GuardianProcess::dismiss() {
  link_.reset();
  int status = 0;
  while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) os::kill_children(comes_from_a_task);
  return status;
}

}  // namespace taskbag::worker
