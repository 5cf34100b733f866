#pragma once

#include <iostream>

#include "rpc/brokers.h"
#include "taskbag/taskbag.h"

namespace taskbag::rabbit {

using namespace std::chrono_literals;
using rpc::Gate;
using rpc::throws;

inline constexpr Duration patience = 60s;  // Only a failing test waits this long.

// A test that needs the broker which tests/program/test_rabbitmq.py starts, and names in $TASKBAG_TEST_BROKER.
class OnBroker : public testing::Test {
 protected:
  void SetUp() override {
    const char* url = std::getenv("TASKBAG_TEST_BROKER");
    if (url == nullptr) GTEST_SKIP() << "./dev test program runs this against RabbitMQ";
    address.broker = url;
  }

  Address with(const std::string& parameters) const { return {.broker = address.broker + "?" + parameters}; }

  // Has that program do something to the broker, and waits until it has.
  static void have_broker(std::string_view action) {
    std::cout << "\nBROKER " << action << '\n' << std::flush;
    std::string done;
    ASSERT_TRUE(std::getline(std::cin, done)) << "Only test_rabbitmq.py can run this test.";
  }

  Address address;
  const std::string queue = "test-" + std::to_string(os::random_id());
};

}  // namespace taskbag::rabbit
