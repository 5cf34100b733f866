#include "http/server.h"

#include <fmt/chrono.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include <algorithm>

#include "http/connection.h"
#include "net/unix_socket.h"
#include "os/clock.h"
#include "taskbag/error.h"

namespace taskbag::http {

namespace {

using namespace std::chrono_literals;

// Few enough that the work of one turn is on its way while the next is read.
constexpr std::size_t events_per_turn = 64;
constexpr std::size_t accepts_per_turn = 64;
// Beyond the limit, this many more are told so. Others wait to be accepted.
constexpr std::size_t turned_away = 64;
// Left alone, the kernel holds megabytes for a slow client, and hides for minutes that it is still reading.
constexpr int unsent_in_kernel = 64 * KiB;

// The rest of the process needs descriptors too, and may be the bag's server.
std::size_t most_connections() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  return std::min<std::size_t>(limits::connections, files.rlim_cur - files.rlim_cur / 4 - turned_away);
}

Commons commons_with(Handlers handlers) {
  Commons commons{std::move(handlers), os::Fd(::epoll_create1(EPOLL_CLOEXEC))};
  if (!commons.epoll) os::throw_errno("epoll");
  return commons;
}

}  // namespace

struct Server::State {
  State(net::Loop& loop, os::Fd socket, std::optional<Certificate> given, Handlers handlers)
      : commons(commons_with(std::move(handlers))),
        listener(std::move(socket)),
        certificate(std::move(given)),
        accepting(std::in_place, loop, listener.get(), [this] { accept(); }),
        polling(loop, commons.epoll.get(), [this] { poll(); }),
        attending(loop, [this] { attend(); }),
        clock(loop, [this] { tick(); }) {
    commons.on_due = [this] { attending.after({}); };
    // Connections inherit it.
    ::setsockopt(listener.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent_in_kernel, sizeof unsent_in_kernel);
  }

  void read_clock() {
    commons.now = os::uptime();
    if (clock.pending()) return;
    commons.date = fmt::format("Date: {:%a, %d %b %Y %T} GMT\r\n", fmt::gmtime(std::time(nullptr)));
    clock.after(1s);
  }

  void accept() {
    read_clock();
    for (std::size_t i = 0; i < accepts_per_turn; ++i) {
      if (commons.connections.size() >= most + turned_away) return accepting->reading(false);
      try {
        os::Fd socket = net::accept_from(listener).socket;
        if (!socket) return;
        const int fd = socket.get();
        const bool is_surplus = commons.connections.size() >= most;
        commons.connections[fd] =
            std::make_shared<Connection>(commons, Socket(std::move(socket), certificate), is_surplus);
      } catch (const Error&) {
        return accepting->reading(false);  // Out of descriptors. The next tick tries again.
      }
    }
  }

  void poll() {
    read_clock();
    std::array<epoll_event, events_per_turn> events;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const int count = ::epoll_wait(commons.epoll.get(), events.data(), events.size(), 0);
    for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
      commons.connections.at(event.data.fd)->on_events(event.events);
    }
  }

  void attend() {
    read_clock();
    commons.retired.clear();
    for (const std::weak_ptr<Connection>& due : std::exchange(commons.due, {})) {
      const std::shared_ptr<Connection> connection = due.lock();
      if (!connection) continue;
      connection->attend();
      if (!connection->is_closed()) continue;
      commons.connections.erase(connection->fd());
      connection->tell_gone();
      if (accepting) accepting->reading(true);
    }
  }

  // At the limit, connections that are merely kept alive make way for new ones.
  void tick() {
    if (accepting) accepting->reading(true);
    if (commons.connections.empty()) return;
    read_clock();
    std::size_t surplus = commons.connections.size() >= most ? turned_away + most / 16 : 0;
    for (const auto& [fd, connection] : commons.connections) {
      connection->check_time();
      if (surplus == 0 || connection->idle_time() < 1s) continue;
      connection->close();
      --surplus;
    }
  }

  const std::size_t most = most_connections();
  Commons commons;
  os::Fd listener;
  std::optional<Certificate> certificate;
  std::optional<net::Watch> accepting;
  net::Watch polling;
  net::Timer attending;
  net::Timer clock;
};

Server::Server(net::Loop& loop, os::Fd listener, std::optional<Certificate> certificate, Handlers handlers)
    : state_(std::make_unique<State>(loop, std::move(listener), std::move(certificate), std::move(handlers))) {}

Server::~Server() {
  for (const auto& [fd, connection] : state_->commons.connections) connection->dismiss();
}

void Server::stop() {
  state_->commons.is_stopping = true;
  state_->accepting.reset();
  state_->listener.close();
}

std::size_t Server::unanswered() const {
  return std::ranges::count_if(state_->commons.connections,
                               [](const auto& each) { return each.second->is_unanswered(); });
}

std::size_t Server::connections() const { return state_->commons.connections.size(); }

std::uint64_t Server::responses(int hundreds) const { return state_->commons.responses.at(hundreds); }

}  // namespace taskbag::http
