#include "server/server.h"

#include <unistd.h>

#include <csignal>

#include "journal/sqlite_journal.h"
#include "net/access.h"
#include "net/unix_socket.h"
#include "server/core.h"
#include "store/sqlite_archive.h"

namespace taskbag::server {

using namespace std::chrono_literals;

namespace {

// It stays the same, so that the copies of the access files go on working.
std::string key_of(const std::filesystem::path& directory) {
  const std::filesystem::path file = net::access_path(directory);
  if (!std::filesystem::exists(file)) return net::new_key();
  try {
    net::Access access = net::read_access(file);
    if (access.scope == pb::ADMIN) return std::move(access.key);
    throw Error(ErrorCode::bad_input, file.string() + " does not hold an admin key. Put the right file back.");
  } catch (const Error& error) {
    throw Error(error.code(), std::string(error.what()) + "\nOr delete it, and the server makes new keys.");
  }
}

}  // namespace

struct Server::State {
  State(BagLock bag_lock, Options server_options) : lock(std::move(bag_lock)), options(std::move(server_options)) {
    Doorway::Entrances entrances;
    if (options.listen) open_to_network(*options.listen, entrances);
    entrances.unix_listener = net::listen_in(lock->directory());
    doorway.emplace(loop, std::move(entrances));
    if (options.is_daemon)
      signals.emplace(loop, std::initializer_list<int>{SIGINT, SIGTERM}, [this](int) { stopping = true; });
    open();
  }

  void open_to_network(net::Endpoint endpoint, Doorway::Entrances& entrances) {
    entrances.key = key_of(lock->directory());
    entrances.tcp_listener = net::listen_on(endpoint);
    if (endpoint.host.find_first_not_of("0.:") == std::string::npos) endpoint.host = os::host_name();
    address = endpoint.text();
    net::write_access(lock->directory(), {.addresses = {address}, .key = entrances.key});
  }

  void open() {
    lock->check_in_place();
    Replica replica{options.open_journal ? options.open_journal() : journal::open_sqlite_journal(lock->directory())};
    replica.catch_up();
    replica.take_over();
    core.emplace(loop, *lock, options, *doorway, std::move(replica),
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
    doorway.reset();
    lock.reset();
  }

  std::optional<BagLock> lock;
  Options options;
  std::string address;
  net::Loop loop;
  std::optional<Doorway> doorway;
  std::optional<net::Signals> signals;
  bool stopping = false;
  std::optional<Core> core;
};

Server::Server(BagLock lock, Options options) : state_(std::make_unique<State>(std::move(lock), std::move(options))) {}

Server::~Server() = default;

const std::string& Server::address() const { return state_->address; }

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
