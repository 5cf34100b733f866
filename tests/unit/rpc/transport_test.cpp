// What every transport must do.
#include "net/access.h"
#include "rpc/shop.h"

namespace taskbag::rpc {
namespace {

using shop::Shop;
using shop::Stall;

class Transports : public OnEachTransport {
 protected:
  Server serve(Stall& served, std::uint32_t threads = 1) {
    return Server(Service(served, queue), way, {.threads = threads, .takes_durable_calls = false});
  }

  Client client{way};
  Proxy<Shop> proxy{client, {.queue = queue}};
  Stall stall;
};
INSTANTIATE_TEST_SUITE_P(, Transports, testing::ValuesIn(Transports::names()),
                         [](const auto& run) { return run.param; });

TEST_P(Transports, CarryAnyBytesOfAnySize) {
  const Server serving = serve(stall);
  for (const std::size_t size : {0UL, 100UL, 1 * MiB, 15 * MiB}) {
    std::string bytes(size, '\0');
    for (std::size_t i = 0; i < size; i += 77) bytes[i] = static_cast<char>(i);
    EXPECT_TRUE(proxy.echo(bytes) == bytes) << size;
  }
}

TEST_P(Transports, GiveEachOfManyThreadsItsOwnAnswers) {
  const Server serving = serve(stall, 3);
  std::vector<std::jthread> threads(16);
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::jthread([&, i] {
      for (int call = 0; call < 50; ++call) {
        const std::string text = std::to_string(i) + "/" + std::to_string(call);
        EXPECT_EQ(call % 2 == 0 ? proxy.echo(text) : async(proxy).echo(text).get(), text);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(stall.echoes, 800);
}

TEST_P(Transports, LetAClientStartBeforeItsServer) {
  std::vector<Future<std::string>> answers;
  while (answers.size() < 2000) answers.push_back(async(proxy).echo(std::to_string(answers.size())));
  EXPECT_FALSE(answers.front().wait(50ms));
  const Server serving = serve(stall);
  for (std::size_t i = 0; i < answers.size(); ++i) EXPECT_EQ(answers[i].get(), std::to_string(i));
  EXPECT_EQ(stall.echoes, 2000);
}

TEST_P(Transports, EndACallAtItsDeadlineAndNeverRunItLater) {
  const auto began = std::chrono::steady_clock::now();
  const Outcome<std::string> outcome = nothrow(proxy, 200ms).echo("too early");
  EXPECT_GE(std::chrono::steady_clock::now() - began, 199ms);
  EXPECT_TRUE(outcome.error<Unreachable>() || outcome.error<Timeout>());
  std::this_thread::sleep_for(500ms);  // A broker's clock starts when the call arrives.
  const Server serving = serve(stall);
  proxy.echo("in time");
  EXPECT_EQ(stall.echoes, 1);
}

TEST_P(Transports, SayThatNobodyServesIfTheCallerWillNotWait) {
  const Proxy<Shop> hasty(client, {.queue = queue, .waits_for_server = false});
  const Outcome<std::string> outcome = nothrow(hasty, 1h).echo("");
  ASSERT_TRUE(outcome.error<Unreachable>());
  EXPECT_FALSE(outcome.error<Unreachable>()->may_have_run());
}

TEST_P(Transports, DropALateAnswer) {
  const Server serving = serve(stall);
  proxy.echo("");
  EXPECT_THAT([&] { within(proxy, 300ms).wait(); },
              throws<Timeout>("shop::Shop.wait()->int32 was not answered within"));
  stall.gate.open();
  EXPECT_EQ(proxy.echo("next"), "next");
}

TEST_P(Transports, ShareAQueueAmongItsServers) {
  Stall other;
  const Server first = serve(stall);
  const Server second = serve(other);
  const std::array answers{async(proxy).wait(), async(proxy).wait()};
  stall.gate.await_arrivals(1);
  other.gate.await_arrivals(1);
  stall.gate.open();
  other.gate.open();
  EXPECT_EQ(answers[0].get() + answers[1].get(), 2);
}

TEST_P(Transports, RunAsManyCallsAtOnceAsThereAreThreads) {
  const Server serving = serve(stall, 3);
  std::vector<Future<int>> answers;
  while (answers.size() < 5) answers.push_back(async(proxy).wait());
  stall.gate.await_arrivals(3);
  EXPECT_FALSE(answers.back().wait(50ms));
  EXPECT_EQ(stall.gate.arrivals(), 3);
  stall.gate.open();
  for (const Future<int>& answer : answers) EXPECT_EQ(answer.get(), 1);
}

TEST_P(Transports, SendAnAnswerAlthoughASlowCallFollows) {
  const Server serving = serve(stall);
  for (int i = 0; i < 100; ++i) proxy.echo("");
  const Future<std::string> quick = async(proxy).echo("quick");
  const Future<int> slow = async(proxy).wait();
  EXPECT_EQ(quick.get(), "quick");
  stall.gate.open();
  EXPECT_EQ(slow.get(), 1);
}

TEST_P(Transports, PassWhatAStoppingServerHasNotStartedToTheNext) {
  std::vector<Future<std::string>> answers;
  {
    Server first = serve(stall);
    for (int i = 0; i < 100; ++i) proxy.echo("");
    const Future<int> running = async(proxy).wait();
    while (answers.size() < 20) answers.push_back(async(proxy).echo("later"));
    stall.gate.await_arrivals(1);
    first.stop();
    stall.gate.open();
    EXPECT_EQ(running.get(), 1);
  }
  Stall next;
  const Server second = serve(next);
  for (const Future<std::string>& answer : answers) EXPECT_EQ(answer.get(), "later");
  EXPECT_EQ(stall.echoes + next.echoes, 120);
}

TEST_P(Transports, KeepTheQueuesOfOneServerApart) {
  Stall other;
  const Server serving({{stall, queue}, {other, queue + "-2"}}, way, {.takes_durable_calls = false});
  Proxy<Shop>(client, {.queue = queue + "-2"}).echo("");
  EXPECT_EQ(other.echoes, 1);
  EXPECT_EQ(stall.echoes, 0);
}

TEST_P(Transports, RefuseAMalformedCallAndServeOn) {
  const Server serving = serve(stall);
  const auto garble = [](Call call, const Next& next) {
    call.arguments = "\xc1";
    return next(std::move(call));
  };
  Proxy<Shop> garbled(client, {.queue = queue, .interceptors = {garble}});
  EXPECT_THAT([&] { garbled.echo(""); }, throws<Unsupported>("do not fit shop::Shop.echo(string)->string"));
  EXPECT_EQ(proxy.echo("fine"), "fine");
}

TEST_P(Transports, CarryExceptionsAndJson) {
  const Server serving = serve(stall);
  Proxy<Shop> readable(client, {.queue = queue, .codec = &codec::json()});
  EXPECT_EQ(readable.kind("tea", true), "tea!");
  for (Proxy<Shop>* each : {&proxy, &readable}) {
    EXPECT_THAT([&] { each->fail("described"); },
                testing::Throws<shop::SoldOut>(testing::Field(&shop::SoldOut::days, 3)));
  }
}

TEST_P(Transports, KeepADurableCallAndItsResultForAnyClient) {
  if (!way->keeper()) {
    EXPECT_THAT([&] { durable(proxy).echo(""); }, throws<Unsupported>("nowhere to keep"));
    return;
  }
  const std::string id = durable(proxy).echo("kept");
  const std::string failing = durable(proxy).fail("described");
  const Client collector(way);
  EXPECT_THAT([&] { collector.collect<std::string>(id, 300ms); }, throws<Timeout>(id));
  const Server serving(Service(stall, queue), way);
  EXPECT_EQ(collector.collect<std::string>(id), "kept");
  EXPECT_EQ(collector.collect<std::string>(id, 30s, codec::json()), "kept");
  EXPECT_THAT([&] { collector.collect<int>(id); }, throws<CodecError>("a string in place of a whole number"));
  EXPECT_THAT(([&] { collector.collect<void, shop::SoldOut>(failing); }), throws<shop::SoldOut>("none left"));
  EXPECT_THAT([&] { collector.collect<void>(failing); }, throws<RemoteError>("shop::SoldOut: none left"));
  collector.forget(id);
  EXPECT_THAT([&] { collector.collect<std::string>(id); },
              testing::Throws<Error>(
                  testing::Property(&Error::code, testing::AnyOf(ErrorCode::expired, ErrorCode::unknown_name))));
  EXPECT_EQ(stall.echoes, 1);
}

class Restart : public server::Served {
 protected:
  Stall stall;
  Proxy<Shop> proxy{address};
};

TEST_F(Restart, EndsAnOrdinaryCallAndRepeatsOnlyAnIdempotentOne) {
  const Server serving(stall, transport(address), {.threads = 3});
  const Future<int> ordinary = async(proxy, 1h).wait();
  const Future<int> idempotent = async(proxy, 1h).wait_again();
  stall.gate.await_arrivals(2);
  stop();
  EXPECT_THAT([&] { ordinary.get(); }, throws<Unreachable>("may or may not have run"));
  const Future<std::string> meanwhile = async(proxy, 1h).echo("meanwhile");
  start();
  stall.gate.await_arrivals(3);
  stall.gate.open();
  EXPECT_EQ(idempotent.get(), 1);
  EXPECT_EQ(meanwhile.get(), "meanwhile");
  EXPECT_EQ(stall.gate.arrivals(), 3);
}

TEST_F(Restart, WithAnotherKeyEndsTheWaitOfAServerThatHasTheOldOne) {
  stop();
  start({.listen = net::Endpoint::parse("127.0.0.1:0")});
  const net::Endpoint endpoint = net::Endpoint::parse(server->address());
  const std::filesystem::path copy = scratch.path() / "copy.json";
  std::filesystem::rename(net::access_path(scratch.path()), copy);
  Server serving(stall, transport({.access = copy}), {.threads = 2, .takes_durable_calls = false});
  stop();
  start({.listen = endpoint});
  EXPECT_THAT([&] { serving.wait(); }, server::fails_with(ErrorCode::denied));
}

TEST_F(Restart, LetsCollectingOutlastAConnectionsPatience) {
  Address impatient = address;
  impatient.patience = {};
  std::promise<void> is_trying_anew;
  std::atomic<int> tries = 0;
  impatient.open_bag = [&] {
    if (++tries == 5) is_trying_anew.set_value();
    return false;
  };
  const Client client(impatient);
  const std::string id = durable(Proxy<Shop>(client)).echo("kept");
  stop();
  auto result = std::async(std::launch::async, [&] { return client.collect<std::string>(id, 60s); });
  EXPECT_EQ(is_trying_anew.get_future().wait_for(60s), std::future_status::ready);
  start();
  const Server server(stall, transport(address));
  EXPECT_EQ(result.get(), "kept");
}

TEST_F(Restart, KeepsDurableCallsAndTheirResults) {
  const std::string id = durable(proxy).echo("kept");
  stop();
  EXPECT_THAT([&] { within(proxy, 100ms).echo(""); }, testing::Throws<CallError>());
  start();
  {
    const Server serving(stall, transport(address));
    EXPECT_EQ(Client(address).collect<std::string>(id), "kept");
  }
  stop();
  start();
  EXPECT_EQ(Client(address).collect<std::string>(id), "kept");
}

}  // namespace
}  // namespace taskbag::rpc
