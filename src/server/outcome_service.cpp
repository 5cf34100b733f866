#include "server/outcome_service.h"

#include <algorithm>

#include "bag/strings.h"

namespace taskbag::server {

namespace {

using Stage = pb::Outcomes::Stage;

// A page ends with the row that takes it past either of these, so the largest task still fits a frame.
constexpr std::uint64_t page_rows = 16'384;
constexpr std::size_t page_bytes = 1 * MiB;
constexpr std::uint64_t window_ids = 1024;
constexpr std::uint64_t windows_per_page = 64;  // Bounds a search for a stage that few tasks are in.
constexpr std::size_t largest_backlog = 4 * MiB;
constexpr Duration backlog_pause = std::chrono::milliseconds(100);

struct Row {
  QueueTaskId id = 0;
  Stage stage = pb::Outcomes::GONE;
  std::string_view content;
};

void add_row(pb::Outcomes& page, const Row& row) {
  page.add_ids(row.id);
  page.add_stages(row.stage);
  bag::append(*page.mutable_contents(), row.content);
}

bool is_full(const pb::Outcomes& page) { return page.contents().data().size() >= page_bytes; }

// Empty while the task may still be finished.
std::optional<Row> ending(const bag::Bag& bag, const bag::Queue* queue, QueueTaskId id) {
  const QueueTaskId next_id = queue != nullptr ? queue->next_id() : bag.next_queue_id();
  if (id == 0 || id >= next_id) return Row{id, pb::Outcomes::UNKNOWN};
  std::optional<Row> row = Row{id, pb::Outcomes::GONE};
  if (queue == nullptr) return row;
  if (const auto dead = queue->dead().find(id); dead != queue->dead().end()) {
    return Row{id, pb::Outcomes::DEAD, dead->second};
  }
  queue->answers().read(bag::Range::of(id),
                        [&](QueueTaskId, std::string_view answer) { row = Row{id, pb::Outcomes::ANSWERED, answer}; });
  queue->tasks().read(bag::Range::of(id), [&](QueueTaskId, const bag::QueueTask&, std::string_view) { row.reset(); });
  return row;
}

std::vector<Row> rows_in(const bag::Queue& queue, bag::Range window) {
  std::vector<Row> rows;
  const bag::IdSet ready = queue.ready_within(window);
  const bag::IdSet held = queue.held_within(window);
  queue.tasks().read(window, [&](QueueTaskId id, const bag::QueueTask&, std::string_view payload) {
    const auto dead = queue.dead().find(id);
    rows.push_back(dead != queue.dead().end() ? Row{id, pb::Outcomes::DEAD, dead->second}
                   : ready.contains(id)       ? Row{id, pb::Outcomes::READY, payload}
                   : held.contains(id)        ? Row{id, pb::Outcomes::RUNNING, payload}
                                              : Row{id, pb::Outcomes::DELAYED, payload});
  });
  queue.answers().read(
      window, [&](QueueTaskId id, std::string_view answer) { rows.push_back({id, pb::Outcomes::ANSWERED, answer}); });
  std::ranges::sort(rows, {}, &Row::id);
  return rows;
}

}  // namespace

OutcomeService::OutcomeService(Context& context) : context_(context), resume_(context.loop, context.wake) {}

void OutcomeService::await(ClientId client, const pb::QueueTasks& tasks) {
  check_name("queue", tasks.queue());
  bag::IdSet ids = bag::ids_in(tasks.ranges());
  tell(client, tasks.queue(), ids);
  if (!ids.empty()) due_[{client, tasks.queue()}].add(ids);
}

pb::Outcomes OutcomeService::list(const pb::ListTasks& request) const {
  check_name("queue", request.queue());
  pb::Outcomes page;
  page.set_queue(request.queue());
  const bag::Queue* queue = context_.bag().queue(request.queue());
  if (queue == nullptr) return page;
  const auto most =
      static_cast<int>(request.limit() == 0 ? page_rows : std::min<std::uint64_t>(request.limit(), page_rows));
  std::optional<QueueTaskId> next = queue->first_from(request.from());
  for (std::uint64_t windows = 0; next && windows < windows_per_page; ++windows) {
    for (const Row& row : rows_in(*queue, {*next, *next + window_ids})) {
      if (request.stages() != 0 && (request.stages() & 1U << static_cast<unsigned>(row.stage)) == 0) continue;
      if (page.ids_size() == most || is_full(page)) {
        page.set_next(row.id);
        return page;
      }
      add_row(page, row);
    }
    next = queue->first_from(*next + window_ids);
  }
  page.set_next(next.value_or(0));
  return page;
}

void OutcomeService::drop_answers(const pb::QueueTasks& tasks) {
  check_name("queue", tasks.queue());
  const bag::IdSet ids = bag::ids_in(tasks.ranges());
  const bag::Queue* queue = context_.bag().queue(tasks.queue());
  if (queue == nullptr || queue->answers().size() == 0) return;
  pb::Record record;
  record.mutable_drop_answers()->set_queue(tasks.queue());
  bag::append(*record.mutable_drop_answers()->mutable_ranges(), ids);
  context_.ledger.record(std::move(record));
}

void OutcomeService::disconnect(ClientId client) {
  std::erase_if(due_, [&](const auto& entry) { return entry.first.first == client; });
  for (auto& [name, audience] : audiences_) audience.waiting.erase(client);
  std::erase_if(audiences_, [](const auto& entry) { return entry.second.waiting.empty(); });
}

void OutcomeService::note_done(const std::string& queue, const bag::Numbers& ranges) {
  if (const auto audience = audiences_.find(queue); audience != audiences_.end()) {
    make_due(audience, bag::ranges_in(ranges));
  }
}

void OutcomeService::note_cleared(const std::string& queue) {
  if (const auto audience = audiences_.find(queue); audience != audiences_.end()) make_due(audience, {{0, UINT64_MAX}});
}

// The audience ends with its last waiter.
void OutcomeService::make_due(Audiences::iterator audience, const std::vector<bag::Range>& ranges) {
  auto& waiting = audience->second.waiting;
  for (auto& [client, ids] : waiting) {
    for (const bag::Range range : ranges) {
      for (const bag::Range part : ids.within(range)) due_[{client, audience->first}].add(part);
      ids.remove(range);
    }
  }
  std::erase_if(waiting, [](const auto& waiter) { return waiter.second.empty(); });
  if (waiting.empty()) audiences_.erase(audience);
}

void OutcomeService::notify(const Ledger::Changes& changes) {
  for (const std::string& name : changes.queues) {
    const auto audience = audiences_.find(name);
    const bag::Queue* queue = audience != audiences_.end() ? context_.bag().queue(name) : nullptr;
    if (queue == nullptr) continue;
    std::vector<bag::Range> buried;
    for (std::size_t& seen = audience->second.burials_seen; seen < queue->burials().size(); ++seen) {
      buried.push_back(bag::Range::of(queue->burials()[seen]));
    }
    if (!buried.empty()) make_due(audience, buried);
  }
  for (auto& [key, ids] : due_) tell(key.first, key.second, ids);
  std::erase_if(due_, [](const auto& entry) { return entry.second.empty(); });
}

// Takes one page of ids. Those that have ended are pushed, and the others are waited for.
void OutcomeService::tell(ClientId client, const std::string& name, bag::IdSet& due) {
  if (context_.switchboard.backlog(client) > largest_backlog) return resume_.within(backlog_pause);
  const bag::Queue* queue = context_.bag().queue(name);
  pb::Reply reply;
  pb::Outcomes& page = *reply.mutable_outcomes();
  page.set_queue(name);
  bag::IdSet open;
  for (const bag::Range range : due.lowest(page_rows)) {
    QueueTaskId id = range.first;
    for (; id < range.end && !is_full(page); ++id) {
      const std::optional<Row> row = ending(context_.bag(), queue, id);
      row ? add_row(page, *row) : open.add(bag::Range::of(id));
    }
    due.remove(bag::Range{range.first, id});
  }
  if (!open.empty()) {
    Audience& audience = audiences_.try_emplace(name, Audience{.burials_seen = queue->burials().size()}).first->second;
    audience.waiting[client].add(open);
  }
  if (!page.ids().empty()) context_.switchboard.send(client, reply);
  if (!due.empty()) context_.wake();
}

}  // namespace taskbag::server
