#include "server/server.h"

#include <unistd.h>

#include <csignal>

#include "journal/sqlite_journal.h"
#include "net/unix_socket.h"
#include "server/core.h"
#include "store/sqlite_archive.h"

namespace taskbag::server {

using namespace std::chrono_literals;

struct Server::State {
  State(BagLock bag_lock, Options server_options)
      : lock(std::move(bag_lock)), options(std::move(server_options)), listener(net::listen_in(lock->directory())) {
    if (options.is_daemon)
      signals.emplace(loop, std::initializer_list<int>{SIGINT, SIGTERM}, [this](int) { stopping = true; });
    open();
  }

  void open() {
    lock->check_in_place();
    Replica replica{options.open_journal ? options.open_journal() : journal::open_sqlite_journal(lock->directory())};
    replica.catch_up();
    replica.take_over();
    core.emplace(loop, *lock, options, listener, std::move(replica),
                 std::make_unique<store::SqliteArchive>(lock->directory()), [this] { stopping = true; });
  }

  void serve() {
    for (;;) {
      try {
        if (!core) open();
        loop.run_until([&] { return stopping; });
        if (lock->is_in_place()) core->close();
        return;
      } catch (const AppendFailed& failure) {
        if (failure.code == ErrorCode::full) core->refuse_new_work(Error(failure.code, failure.what()));
        if (options.on_notice) options.on_notice(failure.what());
      } catch (const Error& error) {
        if (core || error.code() != ErrorCode::full) throw;
      }
      core.reset();
      bool rested = false;
      net::Timer rest(loop, [&] { rested = true; });
      rest.after(250ms);
      loop.run_until([&] { return rested || stopping; });
      if (stopping) return;
    }
  }

  void leave() {
    if (lock->is_in_place()) ::unlink(net::socket_path(lock->directory()).c_str());
    core.reset();
    listener.close();
    lock.reset();
  }

  std::optional<BagLock> lock;
  Options options;
  os::Fd listener;
  net::Loop loop;
  std::optional<net::Signals> signals;
  bool stopping = false;
  std::optional<Core> core;
};

Server::Server(BagLock lock, Options options) : state_(std::make_unique<State>(std::move(lock), std::move(options))) {}

Server::~Server() = default;

void Server::run() {
  try {
    state_->serve();
  } catch (...) {
    state_->leave();
    throw;
  }
  state_->leave();
}

void Server::stop() {
  state_->loop.post([this] { state_->stopping = true; });
}

}  // namespace taskbag::server
