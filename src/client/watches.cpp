#include "client/watches.h"

#include "bag/strings.h"

namespace taskbag::client {

namespace {

constexpr std::size_t ranges_per_request = 100'000;

template <class Wanted>
std::vector<Listed> listed_if(const pb::Outcomes& outcomes, Wanted is_wanted) {
  std::vector<Listed> tasks;
  bag::StringReader contents(outcomes.contents());
  for (int row = 0; row < outcomes.ids_size(); ++row) {
    const std::string_view content = contents.next();
    if (!is_wanted(outcomes.ids(row))) continue;
    tasks.push_back({outcomes.ids(row), static_cast<Stage>(outcomes.stages(row)), std::string(content)});
  }
  return tasks;
}

}  // namespace

std::vector<Listed> listed_in(const pb::Outcomes& outcomes) {
  return listed_if(outcomes, [](QueueTaskId) { return true; });
}

void Watches::add(const std::shared_ptr<Watch>& watch, const std::vector<bag::Range>& ids) {
  for (const bag::Range range : ids) watch->ids.add(range);
  connection_.session().revive();
  ask(watch, ids);
}

void Watches::ask(const std::shared_ptr<Watch>& watch, std::span<const bag::Range> ids) {
  while (!ids.empty()) {
    const auto part = ids.first(std::min(ids.size(), ranges_per_request));
    ids = ids.subspan(part.size());
    pb::Request request;
    request.mutable_await()->set_queue(watch->queue);
    for (const bag::Range range : part) bag::append(*request.mutable_await()->mutable_ranges(), range);
    connection_.session().request_here(std::move(request), [this, watch](pb::Reply& reply) {
      watch->is_known = true;
      if (reply.has_failure() && watches_.remove(watch) > 0) watch->on_failure(error_in(reply));
      connection_.notify();
    });
  }
}

void Watches::on_ready() {
  for (const auto& watch : watches_) ask(watch, watch->ids.ranges());
}

void Watches::on_push(const pb::Outcomes& outcomes) {
  for (const auto& watch : watches_) {
    if (watch->queue != outcomes.queue()) continue;
    std::vector<Listed> ended = listed_if(outcomes, [&](QueueTaskId id) {
      const std::uint64_t before = watch->ids.size();
      watch->ids.remove(bag::Range::of(id));
      return watch->ids.size() != before;
    });
    if (!ended.empty()) watch->on_ended(ended);
  }
  connection_.notify();
}

void Watches::on_failure(const Error& error) {
  for (const auto& watch : std::exchange(watches_, {})) watch->on_failure(error);
}

}  // namespace taskbag::client
