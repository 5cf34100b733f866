#pragma once

#include <future>
#include <thread>

#include "os/host.h"
#include "served.h"
#include "taskbag/rpc.h"

namespace taskbag::rpc {

using namespace std::chrono_literals;

// A test that runs on each transport. RabbitMQ joins in where $TASKBAG_TEST_BROKER names a broker.
class OnEachTransport : public server::Served, public testing::WithParamInterface<std::string> {
 public:
  static std::vector<std::string> names() {
    std::vector<std::string> all{"in_process", "taskbag"};
    if (std::getenv("TASKBAG_TEST_BROKER") != nullptr) all.emplace_back("rabbitmq");
    return all;
  }

 protected:
  std::shared_ptr<Transport> open() {
    if (GetParam() == "in_process") return in_process();
    return transport(GetParam() == "taskbag" ? address : Address{.broker = std::getenv("TASKBAG_TEST_BROKER")});
  }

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
