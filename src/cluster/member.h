#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "cluster/config.h"
#include "cluster/etcd_process.h"

namespace taskbag::cluster {

// Whether a node's member has ever run in this directory.
bool has_had_member(const std::filesystem::path& directory);

// Keeps a node's etcd member running and in the cluster, from a thread of its own, and stops it in the end.
class Member {
 public:
  // All are called on that thread. After either of the last two it does nothing more.
  struct Handlers {
    std::function<void(const std::string&)> on_notice;
    std::function<void()> on_voting;  // When it counts towards the majority.
    std::function<void()> on_removed;
    std::function<void(const std::string&)> on_failure;  // It cannot start at all.
  };

  // It listens on `host`. Throws if there is no etcd to run.
  Member(Config config, const std::string& host, Handlers handlers);
  ~Member();

  // Until the member answers its peers, or turns out to wait for something.
  void await_start();
  // Safe from any thread.
  void stop();

 private:
  void supervise();
  Duration step();
  Duration mourn();
  void start();
  bool join();
  void launch(const std::string& state, const std::string& members);
  void settle_in();
  void say_once(const std::string& text);
  bool has_data() const;

  const Config config_;
  const std::filesystem::path program_;
  const std::string address_;
  const Handlers handlers_;

  std::optional<EtcdProcess> process_;
  Duration started_at_{};
  int quick_deaths_ = 0;
  bool has_worked_ = false;
  bool is_voting_ = false;
  std::string said_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_starting_ = true;
  bool is_over_ = false;
  std::once_flag stopped_;
  std::thread thread_;
};

}  // namespace taskbag::cluster
