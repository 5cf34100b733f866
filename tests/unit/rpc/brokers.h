#pragma once

#include <gmock/gmock.h>
#include <google/protobuf/message_lite.h>  // First, or clang-tidy confuses the one in net/frame.h with gtest's.

#include <future>
#include <thread>

#include "os/host.h"
#include "scratch.h"
#include "server/server.h"
#include "taskbag/rpc.h"

namespace taskbag::rpc {

using namespace std::chrono_literals;

// A bag's server on a thread.
class ServedBag {
 public:
  ServedBag() { start(); }
  ~ServedBag() { stop(); }

  void start() {
    server_.emplace(server::BagLock::take(scratch_.path()).value(), server::Options());
    thread_ = std::thread([this] { server_->run(); });
  }
  void stop() {
    if (!server_) return;
    server_->stop();
    thread_.join();
    server_.reset();
  }
  Address address() const { return {.directory = scratch_.path()}; }

 private:
  Scratch scratch_;
  std::optional<server::Server> server_;
  std::thread thread_;
};

// A test that runs on each transport. RabbitMQ joins in where $TASKBAG_TEST_BROKER names a broker.
class OnEachTransport : public testing::TestWithParam<std::string> {
 public:
  static std::vector<std::string> names() {
    std::vector<std::string> all{"in_process", "taskbag"};
    if (std::getenv("TASKBAG_TEST_BROKER") != nullptr) all.emplace_back("rabbitmq");
    return all;
  }

 protected:
  std::shared_ptr<Transport> open() {
    if (GetParam() == "in_process") return in_process();
    return transport(GetParam() == "taskbag" ? bag.emplace().address()
                                             : Address{.broker = std::getenv("TASKBAG_TEST_BROKER")});
  }

  std::optional<ServedBag> bag;
  std::shared_ptr<Transport> way = open();
  const std::string queue = "test-" + std::to_string(os::random_id());
};

// Holds up those who pass until it is opened.
class Gate {
 public:
  void pass() {
    std::unique_lock lock(mutex_);
    ++arrivals_;
    changed_.notify_all();
    changed_.wait_for(lock, 60s, [&] { return is_open_; });
  }
  void await_arrivals(int count) {
    std::unique_lock lock(mutex_);
    EXPECT_TRUE(changed_.wait_for(lock, 60s, [&] { return arrivals_ >= count; }));
  }
  int arrivals() {
    const std::scoped_lock lock(mutex_);
    return arrivals_;
  }
  void open() {
    const std::scoped_lock lock(mutex_);
    is_open_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int arrivals_ = 0;
  bool is_open_ = false;
};

template <class Kind>
auto throws(const std::string& words) {
  return testing::ThrowsMessage<Kind>(testing::HasSubstr(words));
}

}  // namespace taskbag::rpc
