#include "os/clock.h"
#include "rabbit/on_broker.h"

namespace taskbag::rabbit {
namespace {

using Queues = OnBroker;

TEST_F(Queues, LeaseATaskUntilItIsFinishedWithItsResults) {
  Client client(address);
  EXPECT_FALSE(client.take(queue, {}));
  EXPECT_FALSE(client.take(queue, 50ms));
  const std::string payload(1 * MiB, 'x');
  const QueueTaskId id = client.put(queue, payload);
  EXPECT_EQ(client.take(queue, {}).value().id(), id);
  Task task = client.take(queue, patience).value();
  EXPECT_TRUE(task.payload() == payload);
  EXPECT_EQ(task.attempt(), 1);
  EXPECT_FALSE(client.answer(queue, id, {}));
  Results results;
  results.put(queue + "-next", "");
  results.answer("answer");
  task.finish(results);

  Client other(address);
  EXPECT_EQ(other.take(queue + "-next", {}).value().payload(), "");
  EXPECT_EQ(other.answer(queue, id, {}), "answer");
  EXPECT_EQ(client.answer(queue, id, patience), "answer");
  EXPECT_FALSE(other.take(queue, {}));
}

TEST_F(Queues, WakeThreadsThatWaitAndGiveEachItsOwnTask) {
  Queue<int> numbers(Client(address), queue);
  std::atomic<int> sum = 0;
  std::vector<std::jthread> takers;
  while (takers.size() < 16) {
    takers.emplace_back([&] {
      Taken<int> taken = numbers.take(patience).value();
      sum += taken.value;
      taken.finish();
    });
  }
  for (int number = 0; number < 16; ++number) numbers.put(1 << number);
  takers.clear();
  EXPECT_EQ(sum, 0xffff);
}

TEST_F(Queues, CarryAStreamInOrder) {
  constexpr int count = 3000;
  Client client(address);
  Producer producer(client, queue, {}, 500);
  for (int number = 0; number < count; ++number) producer.put(std::to_string(number));
  producer.flush();
  EXPECT_EQ(producer.durable(), count);
  std::vector<Task> first = client.take_many(queue, 10, patience);
  ASSERT_EQ(first.size(), 10);
  client.finish(first);
  int next = 10;
  Consumer consumer(address, queue, [&](const Message& task) { EXPECT_EQ(task.payload, std::to_string(next++)); });
  EXPECT_EQ(consumer.wait(count - 10), count - 10);
}

TEST_F(Queues, RetryAFailedTaskAndThenBuryIt) {
  Client client(address);
  const QueueTaskId id = client.put(queue, "bad", {.retries = 2});
  const Consumer consumer(
      address, queue, [](const Message& task) { throw std::runtime_error("attempt " + std::to_string(task.attempt)); });
  EXPECT_THAT([&] { client.answer(queue, id, patience); }, throws<Error>("is dead: attempt 3"));
}

TEST_F(Queues, KeepToATasksTimes) {
  Client client(address);
  const Time start = os::now() + 700ms;
  const QueueTaskId expired = client.put(queue, "expired", {.expires_at = os::now()});
  client.put(queue, "later", {.start_at = start});
  EXPECT_EQ(client.take(queue, patience).value().payload(), "later");
  EXPECT_GE(os::now(), start);
  EXPECT_THAT([&] { client.answer(queue, expired, patience); }, throws<Error>("expired before it could start"));
}

TEST_F(Queues, MoveWhatWaitsBehindASlowTaskToAnIdleWorker) {
  Client client(address);
  for (int number = 0; number < 20; ++number) client.put(queue, "");
  Gate gate;
  Consumer slow(address, queue, [&](const Message&) { gate.pass(); });
  gate.await_arrivals(1);
  Consumer idle(address, queue, [](const Message& task) { EXPECT_EQ(task.attempt, 1); });
  EXPECT_EQ(idle.wait(19), 19);
  EXPECT_EQ(slow.wait(0), 0);
  gate.open();
  EXPECT_EQ(slow.wait(1), 1);
}

TEST_F(Queues, GetBackWhatAStoppedConsumerHadNotStartedAtNoCost) {
  Client client(address);
  for (int number = 0; number < 5; ++number) client.put(queue, "");
  {
    Gate gate;
    Consumer consumer(address, queue, [&](const Message&) { gate.pass(); });
    gate.await_arrivals(1);
    consumer.stop();
    gate.open();
  }
  std::vector<Task> rest;
  while (rest.size() < 4) EXPECT_EQ(rest.emplace_back(client.take(queue, patience).value()).attempt(), 1);
  EXPECT_FALSE(client.take(queue, {}));
}

TEST_F(Queues, FailATaskWhoseResultsAreRefused) {
  Client client(address);
  const QueueTaskId id = client.put(queue, "", {.retries = 0});
  Results results;
  results.put("amq.reserved", "");
  EXPECT_THAT([&] { client.take(queue, patience)->finish(results); }, throws<Error>("reserved prefix"));
  EXPECT_THAT([&] { client.answer(queue, id, patience); }, throws<Error>("reserved prefix"));
}

TEST_F(Queues, RefuseWhatRabbitMqCannotDo) {
  Client client(address);
  EXPECT_THAT([&] { client.put(queue, "", {.priority = 1}); }, throws<Error>("no priorities"));
  EXPECT_THAT([&] { client.put("", ""); }, throws<Error>("cannot name a queue"));
  EXPECT_THAT([&] { client.read(queue); }, throws<Error>("cannot show a task"));
  EXPECT_THAT([&] { client.list(queue); }, throws<Error>("cannot list"));
  const auto ignore = [](const Message&) {};
  EXPECT_THAT([&] { Consumer(address, "amq.reserved", ignore); }, throws<Error>("reserved prefix"));
  EXPECT_THAT([&] { Consumer(address, queue, ignore, {.group = "g"}); }, throws<Error>("no groups"));
}

}  // namespace
}  // namespace taskbag::rabbit
