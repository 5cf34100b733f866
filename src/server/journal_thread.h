#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "net/loop.h"

namespace taskbag::server {

// Does one blocking piece of work at a time, off the loop. The thread is started when it is first needed.
class JournalThread {
 public:
  using Work = std::function<void()>;
  using Done = std::function<void(const std::exception_ptr& failure)>;

  explicit JournalThread(net::Loop& loop) : loop_(loop) {}
  ~JournalThread();

  // `done` is called by the loop, or by wait().
  void start(Work work, Done done);
  bool busy() const { return static_cast<bool>(done_); }
  void wait();

 private:
  void serve();

  net::Loop& loop_;
  Done done_;
  std::shared_ptr<std::uint64_t> finished_ = std::make_shared<std::uint64_t>(0);  // How often `done` was called.
  std::mutex mutex_;
  std::condition_variable changed_;
  Work work_;
  std::function<void()> announce_;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace taskbag::server
