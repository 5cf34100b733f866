#include "taskbag/master.h"

#include <future>

#include "served.h"
#include "taskbag/queue.h"

namespace taskbag {
namespace {

using namespace std::chrono_literals;
using server::fails_with;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

using Squares = Master<long, long>;

long square(long number) {
  if (number < 0) throw std::domain_error("it is negative");
  return number * number;
}

long sum_of(Squares& master) {
  long total = 0;
  for (auto& [id, outcome] : master.results()) total += outcome.value();
  return total;
}

struct Detached {
  struct promise_type {  // NOLINT(readability-identifier-naming): the language fixes the name.
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Detached square_twice(Squares* master, long number, std::promise<long>* result) {
  const long once = co_await master->submit(number);
  result->set_value(co_await master->submit(once));
}

class Masters : public server::Served {
 protected:
  Consumer worker(std::uint32_t threads = 1) const { return numbers.consume(square, {.threads = threads}); }

  Client bag{address};
  Queue<long> numbers{bag, "q"};
};

TEST_F(Masters, GetResultsByFutureCallbackAndCoroutineAndLeaveNothingBehind) {
  std::promise<long> called;
  std::promise<long> awaited;
  {
    Squares master(bag, "q");
    const Future<long> future = master.submit(2);
    master.submit(3).then([&](Outcome<long> outcome) { called.set_value(outcome.value()); });
    square_twice(&master, 4, &awaited);
    const Consumer working = worker();
    EXPECT_EQ(future.get(), 4);
    EXPECT_EQ(future.get(), 4);
    EXPECT_EQ(called.get_future().get(), 9);
    EXPECT_EQ(awaited.get_future().get(), 256);
    EXPECT_EQ(master.outstanding(), 0);
    EXPECT_FALSE(master.next());
  }
  EXPECT_TRUE(bag.list("q").empty());
}

TEST_F(Masters, StreamInOrderOfCompletionAndListWhatIsLeft) {
  Squares master(bag, "q");
  const std::vector tasks{master.submit(1), master.submit(2), master.submit(3)};
  EXPECT_FALSE(master.next(1ms));
  master.flush();
  std::optional<Task> first = bag.take("q");
  Results results;
  results.answer(numbers.encode(4));
  bag.take("q").value().finish(results);
  EXPECT_THAT(master.list_running(), ElementsAre(Pair(tasks[0].id(), 1)));
  EXPECT_THAT(master.list_results(), ElementsAre(Pair(tasks[1].id(), 4)));
  EXPECT_THAT(master.list_waiting(), ElementsAre(Pair(tasks[2].id(), 3)));

  first.reset();
  const Consumer working = worker();
  std::vector<std::pair<QueueTaskId, long>> seen;
  for (auto& [id, outcome] : master.results()) {
    seen.emplace_back(id, outcome.value());
    if (outcome.value() == 9) master.submit(5);
  }
  EXPECT_EQ(seen.front(), std::pair(tasks[1].id(), 4L));
  EXPECT_EQ(seen.size(), 4);
  EXPECT_EQ(tasks[2].get(), 9);
}

TEST_F(Masters, ShareAQueueAndGetTheirOwnResultsThroughARestart) {
  const Consumer working = worker(3);
  const auto run = [&](long number) {
    Squares master(bag, "q");
    for (int task = 0; task < 20'000; ++task) master.submit(number);
    return sum_of(master);
  };
  auto twos = std::async(std::launch::async, run, 2);
  auto threes = std::async(std::launch::async, run, 3);
  Squares(bag, "q").submit(1).get();
  stop();
  start();
  EXPECT_EQ(twos.get(), 80'000);
  EXPECT_EQ(threes.get(), 180'000);
  EXPECT_TRUE(bag.list("q").empty());
}

TEST_F(Masters, ResumeWithWhatWasNotGivenAlthoughTheServerRestarted) {
  std::optional<Future<long>> abandoned;
  {
    Squares master(bag, "q");
    const Future<long> given = master.submit(1);
    master.submit(2);
    worker().wait(2);
    EXPECT_TRUE(master.wait());
    EXPECT_EQ(given.get(), 1);
    abandoned = master.submit(3);
  }
  EXPECT_THAT([&] { abandoned->get(); }, fails_with(ErrorCode::expired));
  stop();
  start();
  Squares heir(bag, "q", {.resume = true});
  EXPECT_EQ(heir.outstanding(), 2);
  const Consumer working = worker();
  EXPECT_EQ(sum_of(heir), 4 + 9);
}

TEST_F(Masters, HearWhyATaskDiedAndKeepAnAnswerOfAnotherType) {
  const Consumer working = worker();
  {
    Master<long, std::string> master(bag, "q", {.put = {.retries = 0}});
    master.submit(-1);
    const Outcome<std::string> outcome = master.next().value().outcome;
    EXPECT_EQ(outcome.error<Error>()->code(), ErrorCode::dead);
    EXPECT_THAT(outcome.error()->what(), HasSubstr("it is negative"));
    EXPECT_THAT([&] { master.submit(2).get(); }, fails_with(ErrorCode::bad_input));
  }
  EXPECT_EQ(queue().answers(), 1);
}

TEST_F(Masters, FailWhatTheBagRefusesAndStillCollectTheRest) {
  stop();
  start({.capacity = 64 * KiB});
  Master<std::string, std::size_t> master(bag, "q");
  const auto stored = master.submit("four");
  const auto refused = master.submit(std::string(MiB, 'a'));
  EXPECT_THAT([&] { refused.id(); }, fails_with(ErrorCode::full));
  EXPECT_THAT([&] { refused.get(); }, fails_with(ErrorCode::full));
  EXPECT_THAT([&] { master.submit("more"); }, fails_with(ErrorCode::full));
  const Consumer working = Queue<std::string>(bag, "q").consume([](const std::string& text) { return text.size(); });
  EXPECT_EQ(stored.get(), 4);
  EXPECT_EQ(master.outstanding(), 0);
}

TEST_F(Masters, FailTheirFuturesWhenNoServerComesBack) {
  Squares master(Client({.directory = scratch.path(), .patience = 10ms}), "q");
  const Future<long> future = master.submit(1);
  master.flush();
  stop();
  EXPECT_THAT([&] { future.get(); }, fails_with(ErrorCode::unreachable));
  EXPECT_THAT([&] { master.submit(2); }, fails_with(ErrorCode::unreachable));
}

}  // namespace
}  // namespace taskbag
