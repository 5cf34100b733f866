#include "rabbit/on_broker.h"

namespace taskbag::rabbit {
namespace {

struct Desk {
  virtual ~Desk() = default;
  virtual std::string echo(std::string bytes) = 0;
  virtual int wait() = 0;
};
TASKBAG_INTERFACE(Desk, echo, wait)

struct Clerk final : Desk {
  std::string echo(std::string bytes) override { return bytes; }
  int wait() override {
    gate.pass();
    return 1;
  }

  Gate gate;
};

class Faults : public OnBroker {
 protected:
  rpc::Server serve(Clerk& served, const Address& at) {
    return rpc::Server(rpc::Service(served, queue), rpc::transport(at), {.takes_durable_calls = false});
  }
  rpc::Proxy<Desk> connect(const Address& to) {
    return rpc::Proxy<Desk>(rpc::Client(rpc::transport(to)), {.queue = queue});
  }

  Clerk clerk;
};

TEST_F(Faults, ARestartEndsCallsAndLosesNoTask) {
  const rpc::Server server = serve(clerk, address);
  rpc::Proxy<Desk> desk = connect(address);
  Client client(address);
  const QueueTaskId before = client.put(queue + "-tasks", "before");
  Task leased = client.take(queue + "-tasks", patience).value();
  const Future<int> pending = rpc::async(desk, 1h).wait();
  clerk.gate.await_arrivals(1);
  Consumer consumer(address, queue + "-tasks", [](const Message& task, Results& out) { out.answer(task.payload); });

  have_broker("kill");
  EXPECT_THAT([&] { pending.get(); }, throws<rpc::Unreachable>("may or may not have run"));
  EXPECT_THAT([&] { rpc::within(desk, 200ms).echo(""); }, throws<rpc::Unreachable>("was not run"));
  EXPECT_THAT([&] { leased.finish(); }, throws<Error>("lease was lost"));
  const Address hasty{.broker = address.broker, .first_patience = Duration()};
  EXPECT_THAT([&] { serve(clerk, hasty); }, throws<Error>("Connection refused"));
  const Future<std::string> meanwhile = rpc::async(desk, 1h).echo("meanwhile");
  clerk.gate.open();
  Producer producer(client, queue + "-tasks");
  producer.put("meanwhile");
  have_broker("start");

  EXPECT_EQ(meanwhile.get(), "meanwhile");
  producer.flush();
  EXPECT_EQ(client.answer(queue + "-tasks", before, patience), "before");
  EXPECT_EQ(consumer.wait(2), 2);
  EXPECT_EQ(clerk.gate.arrivals(), 1);
}

TEST_F(Faults, ASilentBrokerBlocksNobodyAndIsNoticed) {
  const rpc::Server server = serve(clerk, address);
  std::optional<rpc::Server> leaving(std::in_place, rpc::Service(clerk, queue + "-2"), rpc::transport(address));
  rpc::Proxy<Desk> desk = connect(with("heartbeat=1"));
  desk.echo("");
  have_broker("pause");
  std::vector<Future<std::string>> answers;
  while (answers.size() < 20) answers.push_back(rpc::async(desk, 1h).echo(std::string(1 * MiB, 'x')));
  leaving.reset();
  EXPECT_THAT([&] { answers.front().get(); }, throws<rpc::Unreachable>("no heartbeat"));
  have_broker("resume");
  EXPECT_EQ(desk.echo("again"), "again");
}

TEST_F(Faults, HeartbeatsGoOnDuringALongCall) {
  const rpc::Server server = serve(clerk, with("heartbeat=1"));
  rpc::Proxy<Desk> desk = connect(with("heartbeat=1"));
  const Future<int> answer = rpc::async(desk).wait();
  EXPECT_FALSE(answer.wait(4s));
  clerk.gate.open();
  EXPECT_EQ(answer.get(), 1);
}

TEST_F(Faults, AnAlarmHoldsUpPutsButNotWorkers) {
  rpc::Proxy<Desk> desk = connect(address);
  Client client(address);
  client.put(queue + "-tasks", "before");
  have_broker("raise_alarm");
  EXPECT_THAT([&] { client.put(queue + "-tasks", "during", {}, 300ms); }, throws<Error>("not confirmed in time"));
  client.take(queue + "-tasks", patience).value().finish();
  for (std::string error; error.find("resource alarm") == std::string::npos;) {
    error = rpc::nothrow(desk, 100ms).echo("").error()->what();
  }
  have_broker("clear_alarm");
  EXPECT_EQ(client.take(queue + "-tasks", patience).value().payload(), "during");
  const rpc::Server server = serve(clerk, address);
  EXPECT_EQ(desk.echo("after"), "after");
}

TEST_F(Faults, WorkThatOutlastsTheConsumerTimeoutCompletesOnceOrNamesIt) {
  have_broker("shorten_consumer_timeout");
  const rpc::Server server = serve(clerk, address);
  rpc::Proxy<Desk> desk = connect(address);
  Client client(address);
  Gate gate;
  Consumer consumer(address, queue + "-tasks", [&](const Message&) { gate.pass(); });
  client.put(queue + "-tasks", "long");
  const Future<int> call = rpc::async(desk).wait();
  gate.await_arrivals(1);
  clerk.gate.await_arrivals(1);

  // This one is held last, so once it has come back the others have outlasted the timeout too.
  client.put(queue + "-taken", "");
  Task taken = client.take(queue + "-taken", patience).value();
  Client other(address);
  other.take(queue + "-taken", patience).value().finish();
  EXPECT_THAT([&] { taken.finish(); }, throws<Error>("consumer_timeout"));
  EXPECT_FALSE(call.wait(500ms));
  gate.open();
  clerk.gate.open();
  EXPECT_EQ(call.get(), 1);
  EXPECT_EQ(consumer.wait(1), 1);
  EXPECT_EQ(gate.arrivals() + clerk.gate.arrivals(), 2);
  EXPECT_EQ(desk.echo("still up"), "still up");
  client.put(queue + "-tasks", "next");
  EXPECT_EQ(consumer.wait(2), 2);
  have_broker("restore_consumer_timeout");
}

// Deleting the queue cancels its consumer, as a timeout does from RabbitMQ 4.3 on.
TEST_F(Faults, ACancelledConsumerGivesUpWhatItHeld) {
  Client client(address);
  const QueueTaskId held = client.put(queue, "running");
  client.put(queue, "waiting");
  Gate gate;
  Consumer consumer(address, queue, [&](const Message& task, Results& out) {
    gate.pass();
    out.answer(task.payload);
  });
  gate.await_arrivals(1);
  have_broker("delete " + queue);
  const QueueTaskId next = client.put(queue, "next");
  gate.open();
  EXPECT_EQ(client.answer(queue, next, patience), "next");
  EXPECT_EQ(gate.arrivals(), 2);
  EXPECT_EQ(client.answer(queue, held, {}), std::nullopt);
}

TEST_F(Faults, ASlowCallDoesNotHoldUpOthersWhileAServerIdles) {
  const rpc::Server slow = serve(clerk, address);
  rpc::Proxy<Desk> desk = connect(address);
  const Future<int> long_call = rpc::async(desk).wait();
  std::vector<Future<std::string>> answers;
  while (answers.size() < 200) answers.push_back(rpc::async(desk).echo("quick"));
  clerk.gate.await_arrivals(1);
  Clerk other;
  const rpc::Server idle = serve(other, address);
  for (const Future<std::string>& answer : answers) EXPECT_EQ(answer.get(), "quick");
  EXPECT_FALSE(long_call.wait({}));
  clerk.gate.open();
  EXPECT_EQ(long_call.get(), 1);
}

}  // namespace
}  // namespace taskbag::rabbit
