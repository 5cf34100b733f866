#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "bag/strings.h"
#include "model.h"
#include "taskbag/limits.h"

namespace taskbag::bag {

inline std::vector<std::uint64_t> flatten(const std::vector<Range>& ranges) {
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
    const std::uint32_t kind = dice.below(21);
    pb::Record record;
    if (kind < 5) {
      put(dice, name, bag, *record.mutable_put());
    } else if (kind < 10) {
      lease(dice, name, bag, *record.mutable_queue_lease());
    } else if (kind < 15) {
      settle(dice, name, *record.mutable_queue_settle());
    } else if (kind < 18) {
      if (dice.one_in(8)) now_ += limits::answer_lifetime.count() - 40;
      record.set_time(now_ += std::int64_t{dice.below(40)} - 5);
    } else if (kind < 19) {
      purge(dice, name, *record.mutable_purge());
    } else if (kind < 20) {
      drop(dice, name, *record.mutable_drop_answers());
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
      const auto first_answer = answers_.lower_bound({name, 0});
      const auto last_answer = answers_.upper_bound({name, UINT64_MAX});
      if (tasks.empty() && first_answer == last_answer) continue;
      for (auto entry = first_answer; entry != last_answer; ++entry) {
        text += line(name, entry->first.second, {}, entry->second.first, "answered");
      }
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
      queue.answers().read({0, queue.next_id()}, [&](QueueTaskId id, std::string_view answer) {
        text += line(name, id, {}, answer, "answered");
      });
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
                           put.expires_at() != 0 ? std::min(put.start_at(), put.expires_at()) : put.start_at(),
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
        if (fate == 5) continue;
        settle.add_answered(id);
        append(*settle.mutable_answers(), task.payload + "!");
        answers_[{name, id}] = {task.payload + "!", now_};
      }
    }
    for (const QueueTaskId id : flatten(ranges_in(settle.done()))) queues_[name].erase(id);
  }

  void drop(Dice& dice, const std::string& name, pb::Record::DropAnswers& drop) {
    const QueueTaskId first = dice.below(last_id_[name] + 1);
    const Range range{first, first + dice.below(9)};
    drop.set_queue(name);
    append(*drop.mutable_ranges(), range);
    answers_.erase(answers_.lower_bound({name, range.first}), answers_.lower_bound({name, range.end}));
  }

  void purge(Dice& dice, const std::string& name, pb::Record::QueuePurge& purge) {
    purge.set_queue(name);
    purge.set_only_dead(dice.one_in(2));
    std::erase_if(answers_, [&](const auto& answer) { return !purge.only_dead() && answer.first.first == name; });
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
    std::erase_if(answers_,
                  [&](const auto& answer) { return now_ - answer.second.second >= limits::answer_lifetime.count(); });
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
  std::map<std::pair<std::string, QueueTaskId>, std::pair<std::string, std::int64_t>> answers_;  // With their times.
  std::map<std::string, QueueTaskId> last_id_;
};

}  // namespace taskbag::bag
