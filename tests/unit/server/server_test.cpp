#include "server/server.h"

#include <gmock/gmock.h>
#include <google/protobuf/message_lite.h>  // First, or clang-tidy confuses the one in net/frame.h with gtest's.

#include <atomic>
#include <future>
#include <latch>
#include <numeric>
#include <thread>

#include "client/session.h"
#include "os/clock.h"
#include "served.h"
#include "taskbag/taskbag.h"

namespace taskbag::server {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> numbered(int count) {
  std::vector<std::string> payloads(count);
  for (int index = 0; index < count; ++index) payloads[index] = std::to_string(index);
  return payloads;
}

TEST_F(Served, ATaskIsReadThenTakenThenGone) {
  Client client(address);
  EXPECT_EQ(client.read("q", 0s), std::nullopt);
  const std::string payload("any\0bytes\xff", 10);
  const QueueTaskId id = client.put("q", payload);
  EXPECT_EQ(client.read("q"), payload);
  Task task = client.take("q").value();
  EXPECT_EQ(std::tuple(task.id(), task.payload(), task.attempt()), std::tuple(id, payload, 1U));
  EXPECT_THAT(drain(), IsEmpty());
  task.finish();
  EXPECT_THAT([&] { task.finish(); }, fails_with(ErrorCode::bad_input));
  EXPECT_EQ(queue().bytes(), 0);
}

TEST_F(Served, ADroppedTaskReturnsAtNoCost) {
  Client client(address);
  client.put("q", "dropped", {.retries = 0});
  EXPECT_TRUE(client.take("q"));
  EXPECT_EQ(Client(address).take("q").value().attempt(), 1);
}

TEST_F(Served, ATaskThatKeepsFailingEndsOnTheDeadList) {
  Client client(address);
  client.put("q", "poison", {.retries = 1});
  client.take("q").value().fail("first");
  client.take("q").value().fail("second");
  EXPECT_THAT(drain(), IsEmpty());
  ASSERT_EQ(queue().dead(), 1);
  EXPECT_EQ(queue().dead_tasks(0).error(), "second");
  EXPECT_EQ(queue().dead_tasks(0).attempts(), 2);
}

TEST_F(Served, TasksComeByPriorityThenAgeAndNotBeforeTheirTime) {
  Client client(address);
  client.put("q", "tomorrow", {.priority = 9, .start_at = os::now() + 24h});
  client.put("q", "expired", {.expires_at = os::now() - 1s});
  for (const int priority : {0, -1, 1}) client.put("q", std::to_string(priority), {.priority = priority});
  client.put("q", "0 again");
  EXPECT_THAT(drain(), ElementsAre("1", "0", "0 again", "-1"));
  const Time start = os::now() + 100ms;
  client.put("q", "soon", {.start_at = start});
  EXPECT_EQ(client.take("q").value().payload(), "soon");
  EXPECT_GE(os::now(), start);
}

TEST_F(Served, ConsumersWithThreadsGetEachTaskOnce) {
  constexpr int count = 3000;
  std::vector<std::atomic<int>> seen(count);
  std::latch all(count);
  {
    const auto handle = [&](const Message& message) {
      if (seen.at(std::stoi(std::string(message.payload)))++ == 0) all.count_down();
    };
    const Consumer first(address, "q", handle, {.threads = 4});
    const Consumer second(address, "q", handle, {.threads = 2, .prefetch = 8});
    Client client(address);
    Producer producer(client, "q");
    for (const std::string& payload : numbered(count)) producer.put(payload);
    producer.flush();
    EXPECT_EQ(producer.durable(), count);
    all.wait();
  }
  EXPECT_EQ(std::accumulate(seen.begin(), seen.end(), 0), count);
  EXPECT_EQ(queue().bytes(), 0);
}

TEST_F(Served, AHandlerThatThrowsFailsItsTask) {
  Client client(address);
  client.put("q", "bad", {.retries = 0});
  client.put("q", "good");
  Consumer(address, "q", [](const Message& message) {
    if (message.payload == "bad") throw std::runtime_error("no good");
  }).wait(1);
  ASSERT_EQ(queue().dead(), 1);
  EXPECT_THAT(queue().dead_tasks(0).error(), HasSubstr("no good"));
}

TEST_F(Served, AValueChangesOnlyFromTheVersionThatWasRead) {
  const auto swap = [&](std::uint64_t version, const char* value) {
    pb::Request request;
    request.mutable_swap_value()->set_key("key");
    request.mutable_swap_value()->set_version(version);
    request.mutable_swap_value()->set_value(value);
    return call(request).number();
  };
  const std::uint64_t first = swap(0, "one");
  EXPECT_THAT([&] { swap(0, "late"); }, fails_with(ErrorCode::conflict));
  swap(first, "two");
  EXPECT_THAT([&] { swap(first, "late"); }, fails_with(ErrorCode::conflict));
  pb::Request request;
  request.set_get_value("key");
  EXPECT_EQ(call(request).value().value(), "two");
}

TEST_F(Served, TheLargestPayloadSurvivesASnapshot) {
  std::string payload(limits::payload_bytes + 1, 'x');
  {
    Client client(address);
    EXPECT_THAT([&] { client.put("q", payload); }, fails_with(ErrorCode::bad_input));
    payload.pop_back();
    for (std::size_t at = 0; at < payload.size(); at += 1000) payload[at] = static_cast<char>(at / 1000);
    // Enough history to make a snapshot worth while.
    for (int round = 0; round < 2; ++round) {
      client.put("gone", payload);
      client.put("gone", payload.substr(0, MiB));
      client.take("gone").value().finish();
      client.take("gone").value().finish();
      if (round == 0) client.put("q", payload);
    }
  }
  stop();
  EXPECT_GT(faults.largest_chunk, limits::payload_bytes);
  start();
  EXPECT_TRUE(drain() == std::vector{payload});
}

TEST_F(Served, NothingIsAcknowledgedOrDeliveredFromABatchThatFailed) {
  Client client({.directory = scratch.path(), .patience = 0s});
  client.put("q", "acknowledged");
  faults.failures = INT_MAX;
  auto put = std::async(std::launch::async, [&] { client.put("q", "doomed"); });
  auto take = std::async(std::launch::async, [&] { Client({.directory = scratch.path(), .patience = 0s}).take("q"); });
  while (faults.openings < 3) std::this_thread::sleep_for(1ms);
  stop();
  EXPECT_THAT([&] { put.get(); }, fails_with(ErrorCode::unreachable));
  EXPECT_THAT([&] { take.get(); }, fails_with(ErrorCode::unreachable));
  faults.failures = 0;
  start();
  EXPECT_THAT(drain(), ElementsAre("acknowledged"));
}

// The parameter says whether the append that failed had reached the disk.
class FailedAppend : public Served, public testing::WithParamInterface<bool> {
 protected:
  FailedAppend() { faults.after_writing = GetParam(); }
};

TEST_P(FailedAppend, APutIsSentAgainAndTakesEffectOnce) {
  Client client(address);
  const QueueTaskId before = client.put("q", "before");
  faults.failures = 1;
  EXPECT_EQ(client.put("q", "during"), before + 1);
  EXPECT_EQ(faults.openings, 2);
  client.put("q", "after");
  EXPECT_THAT(drain(), ElementsAre("before", "during", "after"));
}

TEST_P(FailedAppend, AStreamOfPutsKeepsItsOrder) {
  const std::vector<std::string> payloads = numbered(2000);
  Client client(address);
  Producer producer(client, "q", {}, 100);
  for (const std::string& payload : payloads) {
    if (payload == "500" || payload == "1500") faults.failures = 1;
    producer.put(payload);
  }
  producer.flush();
  EXPECT_EQ(faults.openings, 3);
  EXPECT_TRUE(drain() == payloads);
}

TEST_P(FailedAppend, ATakeAndAFinishEachHappenOnce) {
  Client client(address);
  client.put("q", "first");
  client.put("q", "second");
  Task first = client.take("q").value();
  faults.failures = 1;
  Task second = client.take("q").value();
  EXPECT_EQ(second.payload(), "second");
  EXPECT_EQ(second.attempt(), 1);
  faults.failures = 1;
  first.finish();
  second.finish();
  EXPECT_EQ(faults.openings, 3);
  EXPECT_EQ(queue().bytes(), 0);
}

INSTANTIATE_TEST_SUITE_P(Written, FailedAppend, testing::Bool());

}  // namespace
}  // namespace taskbag::server
