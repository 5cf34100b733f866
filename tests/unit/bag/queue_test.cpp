#include <fmt/core.h>

#include <algorithm>

#include "bag/strings.h"
#include "queue_model.h"
#include "taskbag/error.h"
#include "taskbag/limits.h"

namespace taskbag::bag {
namespace {

RC_GTEST_PROP(Queues, FollowTheModelAndSurviveASnapshot, ()) { check_against<QueueModel>(); }

RC_GTEST_PROP(QueuePages, KeepWhatIsLeftAcrossPagesAndRepacking, ()) {
  Dice dice(*rc::gen::arbitrary<std::uint32_t>());
  constexpr QueueTaskId count = 2500;
  QueuePages pages;
  for (QueueTaskId id = 0; id < count; ++id) pages.add(id, {}, std::to_string(id));
  std::string expected;
  for (QueueTaskId id = 0; id < count; ++id) {
    const QueueTaskId kept = std::min(count, id + dice.below(dice.one_in(50) ? 1500 : 30));
    pages.remove({std::exchange(id, kept), kept});
    if (kept < count) expected += fmt::format("{0}={0} ", kept);
  }
  std::string left;
  pages.read({0, count}, [&](QueueTaskId id, const QueueTask&, std::string_view payload) {
    left += fmt::format("{}={} ", id, payload);
  });
  RC_ASSERT(left == expected);
}

RC_GTEST_PROP(IdSet, IsASetOfIdsInTheFewestRuns, ()) {
  IdSet ids;
  std::set<std::uint64_t> model;
  for (const std::uint32_t seed : some_steps()) {
    Dice dice(seed);
    const std::uint64_t first = dice.below(60);
    const Range range{first, first + dice.below(12)};
    const std::vector<std::uint64_t> inside(model.lower_bound(range.first), model.lower_bound(range.end));
    RC_ASSERT(flatten(ids.within(range)) == inside);
    if (dice.one_in(2)) {
      ids.add(range);
      for (const std::uint64_t id : flatten({range})) model.insert(id);
    } else {
      ids.remove(range);
      for (const std::uint64_t id : inside) model.erase(id);
    }
    std::vector<std::uint64_t> all(model.begin(), model.end());
    RC_ASSERT(flatten(ids.ranges()) == all);
    RC_ASSERT(ids.size() == all.size());
    RC_ASSERT(ids.contains(first + 5) == model.contains(first + 5));
    RC_ASSERT(std::ssize(ids.ranges()) == std::ranges::count_if(all, [&](auto id) { return !model.contains(id + 1); }));
    Numbers numbers;
    append(numbers, ids);
    RC_ASSERT(flatten(ids_in(numbers).ranges()) == all);
    all.resize(std::min<std::size_t>(all.size(), range.size()));
    RC_ASSERT(flatten(ids.lowest(range.size())) == all);
  }
}

TEST(IdSet, RefusesNumbersThatAreNotRanges) {
  Numbers numbers;
  numbers.Add(5);
  EXPECT_THROW(ranges_in(numbers), Error);
  numbers.Add(UINT64_MAX);
  EXPECT_THROW(ranges_in(numbers), Error);
  numbers[1] = 2;
  EXPECT_EQ(ranges_in(numbers).size(), 1);
  EXPECT_THROW(spans_in(numbers), Error);
}

TEST(Queues, ALeaseIsCurrentOnlyForItsHolderAndAttempt) {
  Queue queue(1);
  pb::Put put;
  for (const char* payload : {"a", "b", "c"}) append(*put.mutable_payloads(), payload);
  queue.put(put, {});
  const auto lease = [&](Range range) {
    pb::Record::QueueLease record;
    record.set_holder(1);
    append(*record.mutable_ranges(), range);
    queue.lease(record);
  };
  lease({1, 4});
  pb::Record::QueueSettle settle;
  settle.set_holder(1);
  append(*settle.mutable_lapsed(), Range::of(2));
  queue.settle(settle, {});
  lease(Range::of(2));

  using Ids = std::vector<std::uint64_t>;
  EXPECT_EQ(flatten(queue.current(ClientId{1}, {{{0, 9}, 1}}).ranges()), Ids({1, 3}));
  EXPECT_EQ(flatten(queue.current(ClientId{1}, {{{0, 9}, 2}}).ranges()), Ids({2}));
  EXPECT_TRUE(queue.current(ClientId{2}, {{{0, 9}, 1}}).empty());
  EXPECT_THROW(lease(Range::of(2)), std::logic_error);
}

TEST(Queues, ALongDeadListIsCountedAndSavedInSmallPieces) {
  constexpr QueueTaskId count = 5000;
  Bag bag;
  pb::Record record;
  record.mutable_joined();
  bag.apply(record);
  for (QueueTaskId task = 0; task <= count; ++task) append(*record.mutable_put()->mutable_payloads(), "");
  bag.apply(record);
  append(*record.mutable_queue_lease()->mutable_ranges(), Range{1, count + 1});
  bag.apply(record);
  for (QueueTaskId id = 1; id <= count; ++id) record.mutable_queue_settle()->add_setbacks()->set_id(id);
  record.mutable_queue_settle()->set_error(std::string(limits::tail_bytes, 'e'));
  bag.apply(record);

  std::uint64_t bytes = 0;
  for (const auto& encode : bag.snapshot()) {
    pb::Piece piece;
    encode(piece);
    EXPECT_LT(piece.ByteSizeLong(), MiB);
    bytes += piece.ByteSizeLong();
  }
  // A server that expected much less would take one snapshot after another.
  EXPECT_GE(bag.stored_bytes(), bytes);
  EXPECT_TRUE(QueueModel::describe(restored(bag.snapshot())) == QueueModel::describe(bag));
}

pb::Record receipt(std::uint64_t client, std::uint64_t request, std::uint64_t answered) {
  pb::Record record;
  record.mutable_receipt()->set_client(client);
  record.mutable_receipt()->set_request(request);
  record.mutable_receipt()->set_answered(answered);
  record.mutable_receipt()->set_answer(100 + request);
  return record;
}

TEST(Receipts, LastUntilTheClientHasHeardOrHasLongBeenSilent) {
  Bag first;
  for (const pb::Record& record :
       {receipt(1, 1, 1), receipt(2, 1, 1), time_record(10), receipt(1, 2, 1), receipt(1, 3, 2)}) {
    first.apply(record);
  }
  for (Bag bag : {first, restored(first.snapshot())}) {
    EXPECT_EQ(bag.receipts().answer(ClientId{1}, 1), std::nullopt);
    EXPECT_EQ(bag.receipts().answer(ClientId{1}, 2), 102);
    EXPECT_EQ(bag.receipts().answer(ClientId{2}, 1), 101);
    bag.apply(time_record(limits::receipt_lifetime.count() + 10));
    EXPECT_EQ(bag.receipts().answer(ClientId{1}, 3), 103);
    EXPECT_FALSE(bag.receipts().knows(ClientId{2}));
  }
}

TEST(Values, AKeyThatComesBackNeverRepeatsAVersion) {
  Bag bag;
  const auto set = [&](const char* key, const char* value) {
    pb::Record record;
    record.mutable_set_value()->set_key(key);
    if (value != nullptr) record.mutable_set_value()->set_value(value);
    bag.apply(record);
  };
  set("empty", "");
  set("key", "one");
  const std::uint64_t version = bag.value("key")->version;
  set("key", nullptr);
  bag = restored(bag.snapshot());
  EXPECT_EQ(bag.value("key"), nullptr);
  EXPECT_NE(bag.value("empty"), nullptr);
  set("key", "one");
  EXPECT_GT(bag.value("key")->version, version);
}

}  // namespace
}  // namespace taskbag::bag
