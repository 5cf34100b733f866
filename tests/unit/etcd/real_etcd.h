#pragma once

#include <fmt/core.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "etcd/client.h"
#include "os/file.h"
#include "scratch.h"

namespace taskbag::etcd {

// One member on loopback: $TASKBAG_ETCD, or else the etcd on PATH.
class RealEtcd {
 public:
  explicit RealEtcd(std::uint64_t quota = 2 * GiB) {
    // The system gives out a port only once for as long as it is held, and etcd can bind it meanwhile.
    const std::string url = "http://" + hold_port();
    const std::string peer_url = "http://" + hold_port();
    place_ = {.urls = {url}, .quota = quota};
    const char* named = std::getenv("TASKBAG_ETCD");
    std::vector<std::string> words{named != nullptr ? named : "etcd",
                                   "--data-dir=" + (scratch_.path() / "data").string(),
                                   "--listen-client-urls=" + url,
                                   "--advertise-client-urls=" + url,
                                   "--listen-peer-urls=" + peer_url,
                                   "--initial-advertise-peer-urls=" + peer_url,
                                   "--initial-cluster=default=" + peer_url,
                                   "--heartbeat-interval=10",
                                   "--election-timeout=100",
                                   "--logger=zap",
                                   "--log-level=fatal",
                                   fmt::format("--quota-backend-bytes={}", quota)};
    std::vector<char*> argv;
    argv.reserve(words.size() + 1);
    for (std::string& word : words) argv.push_back(word.data());
    argv.push_back(nullptr);
    if (::posix_spawnp(&pid_, argv[0], nullptr, nullptr, argv.data(), environ) != 0) {
      throw std::runtime_error("There is no etcd. Run this through ./dev test unit.");
    }
    Client client(place_, std::chrono::minutes(1));
    client.commit(Txn(client).get("anything"));
  }
  RealEtcd(const RealEtcd&) = delete;
  RealEtcd& operator=(const RealEtcd&) = delete;
  ~RealEtcd() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  const Place& place() const { return place_; }
  void signal(int number) const { ::kill(pid_, number); }

 private:
  std::string hold_port() {
    const int socket = held_.emplace_back(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)).get();
    const int on = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    if (::bind(socket, reinterpret_cast<sockaddr*>(&address), size) != 0) os::throw_errno("Cannot find a port");
    ::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
    return fmt::format("127.0.0.1:{}", ntohs(address.sin_port));
  }

  Scratch scratch_;
  std::vector<os::Fd> held_;
  Place place_;
  pid_t pid_ = 0;
};

}  // namespace taskbag::etcd
