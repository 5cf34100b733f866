#include <fmt/core.h>

#include <algorithm>

#include "bag/strings.h"
#include "model.h"
#include "taskbag/error.h"
#include "taskbag/limits.h"

namespace taskbag::bag {
namespace {

std::vector<std::uint64_t> flatten(const std::vector<Range>& ranges) {
  std::vector<std::uint64_t> ids;
  for (const Range range : ranges) {
    for (std::uint64_t id = range.first; id < range.end; ++id) ids.push_back(id);
  }
  return ids;
}

// Each queue is a plain map of tasks, and every question is answered by looking at all of them.
class QueueModel {
 public:
  pb::Record step(Dice& dice, const Bag& bag) {
    const std::string name = dice.one_in(4) ? "rare" : "busy";
    const std::uint32_t kind = dice.below(20);
    pb::Record record;
    if (kind < 5) {
      put(dice, name, bag, *record.mutable_put());
    } else if (kind < 10) {
      lease(dice, name, bag, *record.mutable_queue_lease());
    } else if (kind < 15) {
      settle(dice, name, *record.mutable_queue_settle());
    } else if (kind < 18) {
      record.set_time(now_ += std::int64_t{dice.below(40)} - 5);
    } else if (kind < 19) {
      purge(dice, name, *record.mutable_purge());
    } else {
      record.set_requeue(name);
      requeue(name);
    }
    pass_time();
    return record;
  }

  std::string describe() const {
    std::string text;
    for (const auto& [name, tasks] : queues_) {
      if (tasks.empty()) continue;
      std::array<std::uint64_t, holder_count + 1> bytes{};
      for (const auto& [id, task] : tasks) {
        const std::string place = task.dead ? "dead: " + *task.dead : task.due != 0 ? "delayed" : "ready";
        text += line(name, id, task, task.payload, task.holder != 0 ? std::to_string(task.holder) : place);
        bytes.at(task.holder) += task.payload.size();
      }
      for (const QueueTaskId id : in_line(tasks)) text += fmt::format("{} ", id);
      for (std::uint64_t holder = 1; holder <= holder_count; ++holder) {
        const bool holds = std::ranges::any_of(tasks, [&](const auto& task) { return task.second.holder == holder; });
        text += fmt::format("\n{} {}", holds, bytes.at(holder));
      }
    }
    return text;
  }

  static std::string describe(const Bag& bag) {
    std::string text;
    for (const auto& [name, queue] : bag.queues()) {
      const std::vector<QueueTaskId> ready = flatten(queue.next(UINT64_MAX, UINT64_MAX));
      const auto describe_task = [&](QueueTaskId id, const QueueTask& task, std::string_view payload) {
        std::string place = std::ranges::count(ready, id) == 1 ? "ready" : "";
        if (queue.dead().contains(id)) place += "dead: " + queue.dead().at(id);
        for (std::uint64_t holder = 1; holder <= holder_count; ++holder) {
          if (queue.held_by(ClientId{holder}).ids.contains(id)) place += std::to_string(holder);
        }
        text += line(name, id, task, payload, place.empty() ? "delayed" : place);
      };
      queue.tasks().read({0, queue.next_id()}, describe_task);
      for (const QueueTaskId id : ready) text += fmt::format("{} ", id);
      for (const auto& [id, holder] : bag.holders()) {
        text += fmt::format("\n{} {}", holder.queues.contains(name), queue.held_by(id).bytes);
      }
    }
    return text;
  }

 private:
  struct Task : QueueTask {
    std::string payload;
    std::int64_t due = 0;
    std::int64_t expires_at = 0;
    std::uint64_t holder = 0;
    std::optional<std::string> dead;

    bool ready() const { return due == 0 && holder == 0 && !dead; }
  };
  using Tasks = std::map<QueueTaskId, Task>;

  static std::string line(const std::string& queue, QueueTaskId id, const QueueTask& task, std::string_view payload,
                          const std::string& place) {
    return fmt::format("{} {} [{}] payload {:x} attempt {} priority {} budget {}/{}/{} started {} expired {}\n", queue,
                       id, place, std::hash<std::string_view>()(payload), task.attempt, task.priority, task.failures,
                       task.losses, task.retries, task.started, task.expired);
  }

  static std::vector<QueueTaskId> in_line(const Tasks& tasks) {
    std::vector<QueueTaskId> ids;
    for (std::int32_t priority = 1; priority >= -1; --priority) {
      for (const auto& [id, task] : tasks) {
        if (task.ready() && task.priority == priority) ids.push_back(id);
      }
    }
    return ids;
  }

  void put(Dice& dice, const std::string& name, const Bag& bag, pb::Put& put) {
    put.set_queue(name);
    put.set_priority(static_cast<std::int32_t>(dice.below(3)) - 1);
    put.set_retries(dice.below(4));
    if (dice.one_in(3)) put.set_start_at(now_ + dice.below(60) - 10);
    if (dice.one_in(3)) put.set_expires_at(now_ + dice.below(90) - 10);
    const std::uint32_t count = 1 + dice.below(6);
    for (std::uint32_t task = 0; task < count; ++task) {
      // The large ones end a page.
      const std::size_t size = dice.one_in(15) ? 40 * KiB : dice.below(20);
      append(*put.mutable_payloads(), std::string(size, static_cast<char>(dice.below(256))));
    }
    // Which ids it gives is the bag's affair, so long as they rise.
    Bag trial = bag;
    pb::Record record;
    *record.mutable_put() = put;
    trial.apply(record);
    QueueTaskId id = trial.queue(name)->next_id() - count;
    RC_ASSERT(id > last_id_[name]);
    for (StringReader payloads(put.payloads()); id < trial.queue(name)->next_id(); last_id_[name] = id++) {
      queues_[name][id] = {{.priority = put.priority(), .retries = static_cast<std::uint16_t>(put.retries())},
                           std::string(payloads.next()),
                           put.start_at(),
                           put.expires_at()};
    }
  }

  void lease(Dice& dice, const std::string& name, const Bag& bag, pb::Record::QueueLease& lease) {
    lease.set_queue(name);
    lease.set_holder(1 + dice.below(holder_count));
    const std::uint64_t count = 1 + dice.below(8);
    const std::uint64_t bytes = dice.one_in(2) ? 1 + dice.below(40) : UINT64_MAX;
    std::vector<QueueTaskId> taken;
    std::uint64_t total = 0;
    for (const QueueTaskId id : in_line(queues_[name])) {
      if (taken.size() == count || total >= bytes) break;
      Task& task = queues_[name][id];
      task.holder = lease.holder();
      task.started = false;
      ++task.attempt;
      total += task.payload.size();
      taken.push_back(id);
      append(*lease.mutable_ranges(), Range::of(id));
    }
    if (bag.queue(name) != nullptr) RC_ASSERT(flatten(bag.queue(name)->next(count, bytes)) == taken);
  }

  void settle(Dice& dice, const std::string& name, pb::Record::QueueSettle& settle) {
    settle.set_queue(name);
    settle.set_holder(1 + dice.below(holder_count));
    settle.set_error(fmt::format("error {}", dice.below(100)));
    for (auto& [id, task] : queues_[name]) {
      if (task.holder != settle.holder()) continue;
      const std::uint32_t fate = dice.below(8);
      if (fate == 0) {
        task.started = true;
        append(*settle.mutable_started(), Range::of(id));
        continue;
      }
      task.holder = 0;
      if (fate == 1) {
        --task.attempt;
        append(*settle.mutable_returned(), Range::of(id));
      } else if (fate == 2) {
        append(*settle.mutable_lapsed(), Range::of(id));
      } else if (fate < 5) {
        auto& setback = *settle.add_setbacks();
        setback.set_id(id);
        setback.set_lost(fate == 3);
        setback.set_retry_at(task.due = dice.one_in(3) ? 0 : now_ + dice.below(3) * 20);
        setback.lost() ? ++task.losses : ++task.failures;
        if (task.due == 0) task.dead = settle.error();
      } else {
        append(*settle.mutable_done(), Range::of(id));
      }
    }
    for (const QueueTaskId id : flatten(ranges_in(settle.done()))) queues_[name].erase(id);
  }

  void purge(Dice& dice, const std::string& name, pb::Record::QueuePurge& purge) {
    purge.set_queue(name);
    purge.set_only_dead(dice.one_in(2));
    std::erase_if(queues_[name], [&](const auto& task) {
      return purge.only_dead() ? task.second.dead.has_value() : task.second.holder == 0;
    });
  }

  void requeue(const std::string& name) {
    for (auto& [id, task] : queues_[name]) {
      if (!std::exchange(task.dead, std::nullopt)) continue;
      task.failures = task.losses = 0;
      task.started = task.expired = false;
    }
  }

  void pass_time() {
    for (auto& [name, tasks] : queues_) {
      for (auto& [id, task] : tasks) {
        if (task.due <= now_) task.due = 0;
        if (task.expires_at != 0 && task.expires_at <= now_) {
          task.expired = true;
          task.expires_at = 0;
        }
        if (task.expired && task.ready()) task.dead = "It expired before it was done.";
      }
    }
  }

  std::int64_t now_ = start_of_time;
  std::map<std::string, Tasks> queues_;
  std::map<std::string, QueueTaskId> last_id_;
};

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
  queue.settle(settle);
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
