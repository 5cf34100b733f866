#include "server/queue_list.h"

namespace taskbag::server {

namespace {

constexpr int queues_per_page = 10'000;
constexpr int dead_tasks_shown = 20;
constexpr std::size_t excerpt_bytes = 200;

void add_depths(const bag::Queue& queue, pb::Queues::Queue& row) {
  row.set_ready(queue.ready_count());
  row.set_delayed(queue.delayed_count());
  row.set_running(queue.held_count());
  row.set_dead(queue.dead().size());
  row.set_answers(queue.answers().size());
  row.set_bytes(queue.tasks().payload_bytes());
}

void add_dead_tasks(const bag::Queue& queue, pb::Queues::Queue& row) {
  for (const auto& [id, error] : queue.dead()) {
    if (row.dead_tasks_size() == dead_tasks_shown) break;
    pb::Queues::Dead& dead = *row.add_dead_tasks();
    dead.set_id(id);
    dead.set_error(error);
    queue.tasks().read(bag::Range::of(id), [&](QueueTaskId, const bag::QueueTask& task, std::string_view payload) {
      dead.set_attempts(task.attempt);
      dead.set_payload(std::string(payload.substr(0, excerpt_bytes)));
    });
  }
}

}  // namespace

pb::Queues list_queues(const bag::Bag& bag, const QueueTallies& tallies, const pb::ListQueues& request) {
  pb::Queues page;
  const auto add_row = [&](const std::string& name, bool with_dead_tasks) {
    pb::Queues::Queue& row = *page.add_queues();
    row.set_name(name);
    const QueueTallies::Tally tally = tallies.of(name);
    row.set_put(tally.put);
    row.set_finished(tally.finished);
    const bag::Queue* queue = bag.queue(name);
    if (queue != nullptr) add_depths(*queue, row);
    if (queue != nullptr && with_dead_tasks) add_dead_tasks(*queue, row);
  };
  if (!request.queue().empty()) {
    add_row(request.queue(), true);
    return page;
  }
  const auto name_after = [&](const std::string& name) {
    const std::optional<std::string> recent = request.with_emptied() ? tallies.recent_after(name) : std::nullopt;
    const auto live = bag.queues().upper_bound(name);
    return live != bag.queues().end() && (!recent || live->first < *recent) ? live->first : recent;
  };
  std::optional<std::string> name = name_after(request.after());
  for (; name && page.queues_size() < queues_per_page; name = name_after(*name)) add_row(*name, false);
  page.set_more(name.has_value());
  return page;
}

}  // namespace taskbag::server
