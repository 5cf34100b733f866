#include <future>
#include <latch>
#include <set>

#include "bag/id_set.h"
#include "bag/strings.h"
#include "os/clock.h"
#include "served.h"
#include "taskbag/taskbag.h"

namespace taskbag {
namespace {

using namespace std::chrono_literals;
using server::fails_with;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Library : public server::Served {
 protected:
  void answer_next(std::string_view answer) {
    Results results;
    results.answer(answer);
    bag.take("q").value().finish(results);
  }

  // The server has seen the request by the time this returns, since the two share a connection.
  std::future<std::optional<std::string>> awaited(QueueTaskId id) {
    EXPECT_EQ(bag.answer("q", id, 0s), std::nullopt);
    return std::async(std::launch::async, [this, id] { return bag.answer("q", id); });
  }

  Client bag{address};
};

TEST_F(Library, AnAnswerOutlivesItsQueuesLastTaskAndTheServerUntilItIsForgotten) {
  const QueueTaskId id = bag.put("q", "question");
  answer_next("");
  stop();
  start();
  Client other(address);
  EXPECT_EQ(other.answer("q", id, 0s), "");
  EXPECT_EQ(other.answer("q", id), "");
  EXPECT_EQ(queue().answers(), 1);
  other.forget("q", id);
  EXPECT_THAT([&] { bag.answer("q", id); }, fails_with(ErrorCode::expired));
  for (const QueueTaskId never : {QueueTaskId{0}, id + 1, UINT64_MAX}) {
    EXPECT_THAT([&] { bag.answer("q", never); }, fails_with(ErrorCode::unknown_name));
  }
  EXPECT_THAT([&] { bag.answer("", id); }, fails_with(ErrorCode::bad_input));
}

TEST_F(Library, AWaiterAsksAgainAfterARestart) {
  auto answer = awaited(bag.put("q", "question"));
  stop();
  start();
  answer_next("yes");
  EXPECT_EQ(answer.get(), "yes");
}

TEST_F(Library, AWaiterHearsOfADeathAnExpiryAPurgeAndAFinishWithoutAnAnswer) {
  auto answer = awaited(bag.put("q", "fails", {.retries = 0}));
  bag.take("q").value().fail("no luck");
  EXPECT_THAT([&] { answer.get(); }, ThrowsMessage<Error>(HasSubstr("is dead: no luck")));

  answer = awaited(bag.put("q", "silent"));
  bag.take("q").value().finish();
  EXPECT_THAT([&] { answer.get(); }, fails_with(ErrorCode::expired));

  answer = awaited(bag.put("q", "purged"));
  pb::Request purge;
  purge.mutable_purge()->set_queue("q");
  call(purge);
  EXPECT_THAT([&] { answer.get(); }, fails_with(ErrorCode::expired));

  const QueueTaskId late = bag.put("q", "late", {.expires_at = os::now() + 100ms});
  EXPECT_THAT([&] { bag.answer("q", late); }, fails_with(ErrorCode::dead));
}

TEST_F(Library, AFullBagTakesAnswersOfTheLargestSize) {
  stop();
  start({.capacity = 1 * MiB});
  std::vector<QueueTaskId> ids(3);
  for (QueueTaskId& id : ids) id = bag.put("q", "small");
  const std::string large(limits::payload_bytes, 'a');
  Consumer worker(address, "q", [&](const Message&, Results& results) { results.answer(large); }, {.threads = 3});
  for (const QueueTaskId id : ids) EXPECT_TRUE(bag.answer("q", id) == large);
  EXPECT_EQ(bag.list("q").size(), 3);
  EXPECT_THAT([&] { bag.put("q", "more"); }, fails_with(ErrorCode::full));
  EXPECT_THAT([&] { Results().answer(large + "a"); }, fails_with(ErrorCode::bad_input));
}

TEST_F(Library, OnlyTheHolderOfATaskCanAnswerIt) {
  const QueueTaskId id = bag.put("q", "question");
  const std::optional<Task> held = bag.take("q");
  pb::Request request;
  request.mutable_settle()->set_queue("q");
  bag::append(*request.mutable_settle()->mutable_done(), bag::Span{bag::Range::of(id), 1});
  request.mutable_settle()->add_answered(id);
  EXPECT_THAT([&] { call(request); }, fails_with(ErrorCode::bad_input));
  bag::append(*request.mutable_settle()->mutable_answers(), "stale");
  EXPECT_EQ(call(request).number(), 1);
  EXPECT_EQ(bag.answer("q", id, 0s), std::nullopt);
}

TEST_F(Library, APutKeepsItsDeadlineWhileTheServerHangsOrIsAway) {
  const auto times_out = ThrowsMessage<Error>(HasSubstr("may or may not be stored"));
  {
    const std::scoped_lock hang(faults.disk);
    EXPECT_THAT([&] { bag.put("q", "first", {}, 20ms); }, times_out);
  }
  stop();
  EXPECT_THAT([&] { bag.put("q", "second", {}, 20ms); }, fails_with(ErrorCode::unreachable));
  start();
  bag.put("q", "third");
  EXPECT_THAT(drain(), ElementsAre("first", "second", "third"));
}

TEST_F(Library, AListShowsEachStageAndGoesOnAcrossPages) {
  const QueueTaskId first = bag.put("q", "a");
  answer_next("A");
  bag.put("q", "b", {.retries = 0});
  bag.take("q").value().fail("broken");
  bag.put("q", "c");
  const std::optional<Task> held = bag.take("q");
  Producer many(bag, "q");
  for (int task = 0; task < 70'000; ++task) many.put("d");
  many.flush();
  bag.put("q", "e", {.start_at = os::now() + 1h});

  EXPECT_THAT(bag.list("q", {.most = 4}),
              ElementsAre(FieldsAre(first, Stage::answered, "A"), FieldsAre(first + 1, Stage::dead, "broken"),
                          FieldsAre(first + 2, Stage::running, "c"), FieldsAre(first + 3, Stage::ready, "d")));
  EXPECT_THAT(bag.list("q", {.stages = {Stage::delayed}}), ElementsAre(FieldsAre(first + 70'003, Stage::delayed, "e")));
  EXPECT_EQ(bag.list("q", {.from = first + 3}).size(), 70'001);
}

TEST_F(Library, OneConsumerServesAThousandQueuesAcrossARestart) {
  std::set<std::string> seen;
  Consumer worker(address, "q0", [&](const Message& task) {
    if (task.queue == task.payload) seen.emplace(task.queue);
  });
  for (int number = 1; number < 1000; ++number) worker.also("q" + std::to_string(number));
  EXPECT_THAT([&] { worker.also(""); }, fails_with(ErrorCode::bad_input));
  stop();
  start();
  Results one_each;
  for (int number = 0; number < 1000; ++number)
    one_each.put("q" + std::to_string(number), "q" + std::to_string(number));
  bag.put("q", "");
  bag.take("q").value().finish(one_each);
  EXPECT_EQ(worker.wait(1000), 1000);
  EXPECT_EQ(seen.size(), 1000);
}

TEST_F(Library, AGroupShowsWhoIsBusyAndATaskDoesNotWaitBehindOneOfAnotherQueue) {
  std::latch started(1);
  std::latch released(1);
  const auto block = [&](const Message& task) {
    if (task.queue != "slow") return;
    started.count_down();
    released.wait();
  };
  Consumer busy(address, "slow", block, {.name = "ann", .group = "crew"});
  busy.also("q");
  const Consumer outsider(address, "other", block, {.name = "cy"});
  bag.put("slow", "");
  started.wait();
  bag.put("q", "");
  Consumer idle(address, "q", block, {.name = "bob", .group = "crew"});
  idle.wait(1);
  EXPECT_THAT(bag.workers("crew"),
              ElementsAre(FieldsAre("ann", ElementsAre("q", "slow"), 1), FieldsAre("bob", ElementsAre("q"), 0)));
  released.count_down();
  EXPECT_THAT([&] { Consumer(address, "q", block, {.group = "a\nb"}); }, fails_with(ErrorCode::bad_input));
}

}  // namespace
}  // namespace taskbag
