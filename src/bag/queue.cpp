#include "bag/queue.h"

#include "bag/invariant.h"
#include "bag/strings.h"

namespace taskbag::bag {

namespace {

// The errors of a long dead list could outgrow what one message can hold.
constexpr int dead_per_piece = 1000;

using Groups = google::protobuf::RepeatedPtrField<pb::Piece::Queue::Group>;

void add_group(Groups& groups, std::int64_t key, const IdSet& ids) {
  pb::Piece::Queue::Group& group = *groups.Add();
  group.set_key(key);
  append(*group.mutable_ranges(), ids);
}

// Removes and returns the ids whose time has come.
IdSet take_due(std::map<Time, IdSet>& timers, Time now) {
  IdSet due;
  for (; !timers.empty() && timers.begin()->first <= now; timers.erase(timers.begin())) due.add(timers.begin()->second);
  return due;
}

}  // namespace

void Queue::put(const pb::Put& put, Time now) {
  const QueueTask task{.priority = put.priority(), .retries = static_cast<std::uint16_t>(put.retries())};
  const Range ids{next_id_, next_id_ + static_cast<std::uint64_t>(put.payloads().sizes_size())};
  if (ids.size() == 0) return;
  StringReader payloads(put.payloads());
  while (next_id_ < ids.end) tasks_.add(next_id_++, task, payloads.next());
  // One that expires before its start is due then, to go on the dead list.
  const Time start = from_micros(put.expires_at() != 0 ? std::min(put.start_at(), put.expires_at()) : put.start_at());
  start > now ? delayed_[start].add(ids) : add_ready(put.priority(), ids);
  if (put.expires_at() != 0) expiring_[from_micros(put.expires_at())].add(ids);
}

void Queue::lease(const pb::Record::QueueLease& lease) {
  for (const Range range : ranges_in(lease.ranges())) {
    take_ready(range);
    tasks_.change(range, [](QueueTaskId, QueueTask& task) {
      ++task.attempt;
      task.started = false;
    });
    hold(ClientId{lease.holder()}, range);
  }
}

void Queue::settle(const pb::Record::QueueSettle& settle, Time now) {
  const ClientId holder{settle.holder()};
  for (const Range range : ranges_in(settle.started())) {
    tasks_.change(range, [](QueueTaskId, QueueTask& task) { task.started = true; });
  }
  for (const Range range : ranges_in(settle.done())) {
    release(holder, range);
    tasks_.remove(range);
  }
  StringReader answers(settle.answers());
  for (const QueueTaskId id : settle.answered()) answers_.add(id, answers.next(), now);
  for (const Range range : ranges_in(settle.returned())) {
    release(holder, range);
    tasks_.change(range, [](QueueTaskId, QueueTask& task) { --task.attempt; });
    make_ready(range);
  }
  for (const Range range : ranges_in(settle.lapsed())) {
    release(holder, range);
    make_ready(range);
  }
  for (const auto& setback : settle.setbacks()) {
    const Range range = Range::of(setback.id());
    release(holder, range);
    tasks_.change(range, [&](QueueTaskId, QueueTask& task) { setback.lost() ? ++task.losses : ++task.failures; });
    if (setback.retry_at() == 0) {
      bury(setback.id(), settle.error());
    } else {
      delayed_[from_micros(setback.retry_at())].add(range);
    }
  }
}

void Queue::drop_answers(const Numbers& ranges) {
  for (const Range range : ranges_in(ranges)) answers_.remove(range);
}

void Queue::purge(bool only_dead) {
  for (const auto& [id, error] : take_dead()) tasks_.remove(Range::of(id));
  if (only_dead) return;
  answers_ = {};
  IdSet waiting = take_due(delayed_, Time::max());
  waiting.add(std::exchange(ready_, {}));
  lanes_.clear();
  for (const Range range : waiting.ranges()) tasks_.remove(range);
}

void Queue::requeue() {
  for (const auto& [id, error] : take_dead()) {
    tasks_.change(Range::of(id), [](QueueTaskId, QueueTask& task) {
      task = {.attempt = task.attempt, .priority = task.priority, .retries = task.retries};
    });
    make_ready(Range::of(id));
  }
}

void Queue::advance(Time now) {
  for (const Range range : take_due(expiring_, now).ranges()) expire(range);
  for (const Range range : take_due(delayed_, now).ranges()) make_ready(range);
  answers_.advance(now);
}

// A task that is held, or waits for a retry, is only marked, and goes on the dead list when it would next be ready.
void Queue::expire(Range range) {
  tasks_.change(range, [](QueueTaskId, QueueTask& task) { task.expired = true; });
  for (const Range part : ready_within(range).ranges()) {
    take_ready(part);
    make_ready(part);
  }
}

void Queue::bury(QueueTaskId id, const std::string& error) {
  dead_.emplace(id, error);
  burials_.push_back(id);
  error_bytes_ += error.size();
}

std::map<QueueTaskId, std::string> Queue::take_dead() {
  error_bytes_ = 0;
  burials_ = std::vector<QueueTaskId>();
  return std::exchange(dead_, {});
}

void Queue::hold(ClientId holder, Range range) {
  Held& held = held_[holder];
  held.ids.add(range);
  tasks_.read(range, [&](QueueTaskId, const QueueTask&, std::string_view payload) { held.bytes += payload.size(); });
}

void Queue::release(ClientId holder, Range range) {
  Held& held = held_[holder];
  const std::uint64_t before = held.ids.size();
  held.ids.remove(range);
  require(before - held.ids.size() == range.size(), "a queue task was settled by someone who does not hold it");
  tasks_.read(range, [&](QueueTaskId, const QueueTask&, std::string_view payload) { held.bytes -= payload.size(); });
  if (held.ids.empty()) held_.erase(holder);
}

void Queue::add_ready(std::int32_t priority, Range range) {
  ready_.add(range);
  lanes_[priority].add(range);
}

void Queue::make_ready(Range range) {
  tasks_.read(range, [&](QueueTaskId id, const QueueTask& task, std::string_view) {
    if (task.expired) {
      bury(id, "It expired before it was done.");
    } else {
      add_ready(task.priority, Range::of(id));
    }
  });
}

void Queue::take_ready(Range range) {
  const std::uint64_t before = ready_.size();
  ready_.remove(range);
  require(before - ready_.size() == range.size(), "a queue task was leased that is not ready");
  std::optional<std::int32_t> last;
  tasks_.read(range, [&](QueueTaskId, const QueueTask& task, std::string_view) {
    if (last == task.priority) return;
    last = task.priority;
    const auto lane = lanes_.find(task.priority);
    if (lane == lanes_.end()) return;
    lane->second.remove(range);
    if (lane->second.empty()) lanes_.erase(lane);
  });
}

std::vector<Range> Queue::next(std::uint64_t count, std::uint64_t bytes) const {
  constexpr std::uint64_t stride = 256;  // Bounds the tasks looked at beyond those taken.
  std::vector<Range> next;
  std::uint64_t total = 0;
  for (auto lane = lanes_.begin(); lane != lanes_.end() && count > 0 && total < bytes; ++lane) {
    for (const Range range : lane->second.lowest(count)) {
      Range taken{range.first, range.first};
      while (taken.end < range.end && total < bytes) {
        tasks_.read({taken.end, std::min(range.end, taken.end + stride)},
                    [&](QueueTaskId, const QueueTask&, std::string_view payload) {
                      if (total >= bytes) return;
                      total += payload.size();
                      ++taken.end;
                    });
      }
      if (taken.size() > 0) next.push_back(taken);
      count -= taken.size();
    }
  }
  return next;
}

IdSet Queue::current(ClientId holder, const std::vector<Span>& spans) const {
  IdSet current;
  for (const Span& span : spans) {
    for (Range range : held_by(holder).ids.within(span.ids)) {
      tasks_.read(Range(range), [&](QueueTaskId id, const QueueTask& task, std::string_view) {
        if (task.attempt == span.attempt) return;
        current.add(Range{range.first, id});
        range.first = id + 1;
      });
      current.add(range);
    }
  }
  return current;
}

const Queue::Held& Queue::held_by(ClientId holder) const {
  static const Held nothing;
  const auto found = held_.find(holder);
  return found == held_.end() ? nothing : found->second;
}

IdSet Queue::ready_within(Range range) const {
  IdSet ready;
  for (const Range part : ready_.within(range)) ready.add(part);
  return ready;
}

IdSet Queue::held_within(Range range) const {
  IdSet all;
  for (const auto& [holder, held] : held_) {
    for (const Range part : held.ids.within(range)) all.add(part);
  }
  return all;
}

std::optional<QueueTaskId> Queue::first_from(QueueTaskId id) const {
  const std::optional<QueueTaskId> task = tasks_.first_from(id);
  const std::optional<QueueTaskId> answer = answers_.first_from(id);
  return task && (!answer || *task < *answer) ? task : answer;
}

std::uint64_t Queue::held_count() const {
  std::uint64_t count = 0;
  for (const auto& [holder, held] : held_) count += held.ids.size();
  return count;
}

std::optional<Time> Queue::next_timer() const {
  if (delayed_.empty() && expiring_.empty()) return answers_.next_timer();
  return std::min({delayed_.empty() ? Time::max() : delayed_.begin()->first,
                   expiring_.empty() ? Time::max() : expiring_.begin()->first,
                   answers_.next_timer().value_or(Time::max())});
}

std::uint64_t Queue::stored_bytes() const {
  constexpr std::uint64_t per_queue = 256;
  constexpr std::uint64_t per_task = 28;
  constexpr std::uint64_t per_entry = 128;
  return per_queue + tasks_.payload_bytes() + answers_.stored_bytes() + error_bytes_ + per_task * tasks_.size() +
         per_entry * (dead_.size() + delayed_.size() + expiring_.size());
}

void Queue::save(const std::string& name, Snapshot& snapshot) const {
  tasks_.save(name, snapshot);
  answers_.save(name, snapshot);
  pb::Piece piece;
  pb::Piece::Queue& image = *piece.mutable_queue();
  image.set_name(name);
  image.set_next_id(next_id_);
  for (const auto& [priority, ids] : lanes_) add_group(*image.mutable_ready(), priority, ids);
  for (const auto& [time, ids] : delayed_) add_group(*image.mutable_delayed(), to_micros(time), ids);
  for (const auto& [time, ids] : expiring_) add_group(*image.mutable_expiring(), to_micros(time), ids);
  for (const auto& [holder, held] : held_) {
    add_group(*image.mutable_held(), static_cast<std::int64_t>(holder), held.ids);
  }
  for (const auto& [id, error] : dead_) {
    if (image.dead_size() == dead_per_piece) {
      add_piece(snapshot, piece);
      image.Clear();
      image.set_name(name);
      image.set_next_id(next_id_);
    }
    pb::Piece::Queue::Dead& dead = *image.add_dead();
    dead.set_id(id);
    dead.set_error(error);
  }
  add_piece(snapshot, std::move(piece));
}

void Queue::restore(const pb::Piece::Queue& image) {
  next_id_ = image.next_id();
  for (const auto& group : image.ready()) {
    for (const Range range : ranges_in(group.ranges())) add_ready(static_cast<std::int32_t>(group.key()), range);
  }
  for (const auto& group : image.delayed()) delayed_[from_micros(group.key())] = ids_in(group.ranges());
  for (const auto& group : image.expiring()) expiring_[from_micros(group.key())] = ids_in(group.ranges());
  for (const auto& group : image.held()) {
    for (const Range range : ranges_in(group.ranges())) hold(static_cast<ClientId>(group.key()), range);
  }
  for (const auto& dead : image.dead()) bury(dead.id(), dead.error());
}

}  // namespace taskbag::bag
