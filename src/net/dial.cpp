#include "net/dial.h"

#include <arpa/inet.h>
#include <sys/eventfd.h>

#include <thread>

namespace taskbag::net {

namespace {

bool is_numeric(const std::string& host) {
  in6_addr ignored{};
  return ::inet_pton(AF_INET, host.c_str(), &ignored) == 1 || ::inet_pton(AF_INET6, host.c_str(), &ignored) == 1;
}

}  // namespace

Dial::Dial(Loop& loop, const Endpoint& endpoint, unsigned attempt, std::function<void()> on_done)
    : done_(loop, std::move(on_done)) {
  std::packaged_task<os::Fd()> connect([endpoint, attempt] { return start_connecting(endpoint, attempt); });
  socket_ = connect.get_future();
  if (is_numeric(endpoint.host)) {
    connect();
    done_.after({});
    return;
  }
  bell_ = std::make_shared<const os::Fd>(::eventfd(0, EFD_CLOEXEC));
  if (!*bell_) os::throw_errno("Cannot look up " + endpoint.host);
  watch_.emplace(loop, bell_->get(), [this] {
    watch_->reading(false);
    done_.after({});
  });
  std::thread([connect = std::move(connect), bell = bell_]() mutable {
    connect();
    ::eventfd_write(bell->get(), 1);
  }).detach();
}

}  // namespace taskbag::net
