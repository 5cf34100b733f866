#include "fleet/review.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "bag/backoff.h"
#include "os/text.h"
#include "view/layout.h"

namespace taskbag::fleet {

namespace {

using namespace std::chrono_literals;
using State = Allocation::State;

constexpr Duration time_to_be_listed = 400ms;
constexpr Duration proof_of_health = 30s;
constexpr Duration memory_of_sizes = 1h;  // Large nodes may only have been down.

class Review {
 public:
  Review(Fleet& fleet, const News& news, const Workers& workers, Time now)
      : fleet_(fleet), news_(news), workers_(workers), now_(now) {}

  // One that no record has, such as a submit that landed after it was given up, is taken on in order to be stopped.
  void adopt(const std::string& label) {
    Allocation stray{.state = State::stopping, .since = to_micros(now_)};
    if (!label.starts_with(fleet_.prefix()) || std::ssize(fleet_.allocations) >= most_workers + most_strays) return;
    std::from_chars(label.data() + fleet_.prefix().size(), label.data() + label.size(), stray.serial);
    if (fleet_.label(stray) != label || std::ranges::count(fleet_.allocations, stray.serial, &Allocation::serial) > 0)
      return;
    fleet_.last_serial = std::max(fleet_.last_serial, stray.serial);
    fleet_.allocations.push_back(stray);
  }

  // False if it is gone.
  bool advance(Allocation& allocation) {
    if (allocation.state == State::submitting && !follow_submit(allocation)) return false;
    if (allocation.state == State::queued || allocation.state == State::booting) await_worker(allocation);
    if (allocation.state == State::running) follow_worker(allocation);
    if (allocation.state == State::draining && worker(allocation) == nullptr) allocation.enter(State::stopping, now_);
    if (allocation.state == State::submitting) return true;
    if (allocation.state != State::stopping && fleet_.is_removed) allocation.enter(State::stopping, now_);
    return allocation.state != State::stopping || !has_stopped(allocation);
  }

 private:
  Duration age(const Allocation& allocation) const { return now_ - from_micros(allocation.since); }

  const pb::Holder* worker(const Allocation& allocation) const {
    const auto found = workers_.find(fleet_.label(allocation));
    return found == workers_.end() ? nullptr : &found->second.holder();
  }

  const Listing::Machine* listed(const Allocation& allocation) const {
    if (!news_.listing) return nullptr;
    const auto found = news_.listing->machines.find(fleet_.label(allocation));
    return found == news_.listing->machines.end() ? nullptr : &found->second;
  }

  bool is_missing(const Allocation& allocation) const {
    return news_.listing && news_.listing->failure.empty() && listed(allocation) == nullptr &&
           news_.listed_at > from_micros(allocation.since) + time_to_be_listed;
  }

  bool follow_submit(Allocation& allocation) {
    const State next = fleet_.source.kind == "slurm" ? State::queued : State::booting;
    if (const auto outcome = news_.started.find(allocation.serial); outcome != news_.started.end()) {
      if (outcome->second.is_too_large && shrinks_after(allocation)) return false;
      if (outcome->second.is_too_large) fleet_.too_large.clear();  // The cause may be another.
      outcome->second.failure.empty() ? allocation.enter(next, now_) : fail(allocation, outcome->second.failure);
      return !outcome->second.never_ran;
    }
    if (news_.starting.contains(allocation.serial)) return true;
    // An earlier keeper's tool may still be at work, for as long as a tool is given.
    if (listed(allocation) != nullptr || worker(allocation) != nullptr) {
      allocation.enter(next, now_);
    } else if (age(allocation) > Duration(fleet_.source.timeout)) {
      allocation.enter(State::stopping, now_);
    }
    return true;
  }

  void await_worker(Allocation& allocation) {
    const Listing::Machine* machine = listed(allocation);
    if (const pb::Holder* joined = worker(allocation)) {
      welcome(allocation, *joined);
    } else if (is_missing(allocation)) {
      blame_worker(allocation, "ended before its worker had joined");
    } else if (machine != nullptr && machine->is_too_large && shrinks_after(allocation)) {
      allocation.enter(State::stopping, now_);
    } else if (machine != nullptr && machine->is_pending) {
      if (allocation.state != State::queued) allocation.enter(State::queued, now_);
      fleet_.queue_reason = printable(machine->note);
      if (allocation.submitted > fleet_.failed_at) fleet_.failure.clear();
    } else if (machine != nullptr && allocation.state == State::queued) {
      allocation.enter(State::booting, now_);
    } else if (allocation.state == State::booting &&
               std::min(age(allocation), now_ - news_.watching_since) > Duration(fleet_.boot_timeout)) {
      blame_worker(allocation,
                   "had no worker within the --boot-timeout of " + os::format_duration(Duration(fleet_.boot_timeout)));
    }
  }

  // Keeps the next ones below its size, and so is no failure, if it was for more than one task.
  bool shrinks_after(const Allocation& allocation) {
    if (allocation.task.covers(allocation.size)) return false;
    std::erase_if(fleet_.too_large, [&](const Size& size) { return size.covers(allocation.size); });
    if (fleet_.too_large.size() == most_too_large) return false;
    fleet_.too_large.push_back(allocation.size);
    fleet_.too_large_at = to_micros(now_);
    return true;
  }

  void welcome(Allocation& allocation, const pb::Holder& joined) {
    const bag::Resources has(joined.resources());
    if (!has.covers(allocation.task.resources())) {
      return fail(allocation,
                  fmt::format("{} was started for tasks that need {}, but its worker has {}", fleet_.label(allocation),
                              allocation.task.resources().describe(), has.describe()));
    }
    allocation.enter(State::running, now_);
    if (allocation.submitted > fleet_.failed_at) fleet_.failure.clear();
    // One that has waited for a server says too little.
    if (joined.ends_at() != 0 && from_micros(allocation.submitted) >= news_.watching_since)
      fleet_.lifetime = std::max(fleet_.lifetime, joined.ends_at() - to_micros(now_));
  }

  void follow_worker(Allocation& allocation) {
    Duration proof = std::min(proof_of_health, Duration(fleet_.idle_timeout) / 2);
    if (fleet_.time_limit != 0) proof = std::min(proof, Duration(fleet_.time_limit) / 2);
    const bool is_proven = age(allocation) >= proof;
    if (is_proven && allocation.submitted > fleet_.failed_at) fleet_.failures = 0;
    if (worker(allocation) != nullptr) return;
    is_proven ? allocation.enter(State::stopping, now_) : blame_worker(allocation, "lost its worker at once");
  }

  bool has_stopped(const Allocation& allocation) {
    const auto outcome = news_.stopped.find(allocation.serial);
    if (outcome == news_.stopped.end()) return false;
    if (worker(allocation) == nullptr && (news_.can_list ? is_missing(allocation) : outcome->second.failure.empty()))
      return true;
    if (!outcome->second.failure.empty()) fleet_.tool_trouble = outcome->second.failure;
    return false;
  }

  void blame_worker(Allocation& allocation, const std::string& what) {
    const std::string label = fleet_.label(allocation);
    const std::string words = last_lines(log_path(fleet_.source, label));
    fail(allocation, fmt::format("{} {}{}{}", label, what, words.empty() ? "" : ": ", words));
  }

  // Those that were submitted together fail as one.
  void fail(Allocation& allocation, std::string message) {
    allocation.enter(State::stopping, now_);
    if (fleet_.failures > 0 && allocation.submitted <= fleet_.failed_at) return;
    fleet_.failure = std::move(message);
    fleet_.failed_at = to_micros(now_);
    fleet_.retry_at = to_micros(now_ + bag::backoff(++fleet_.failures + 1));
  }

  Fleet& fleet_;
  const News& news_;
  const Workers& workers_;
  Time now_;
};

}  // namespace

std::vector<std::string> review(Fleet& fleet, const News& news, const Workers& workers, Time now) {
  Review review(fleet, news, workers, now);
  fleet.tool_trouble = news.listing ? news.listing->failure : "";
  if (now - from_micros(fleet.too_large_at) > memory_of_sizes) fleet.too_large.clear();
  for (const auto& [label, worker] : workers) review.adopt(label);
  if (news.listing) {
    for (const auto& [label, machine] : news.listing->machines) review.adopt(label);
  }
  std::vector<std::string> gone;
  std::vector<Allocation> kept;
  for (Allocation& allocation : fleet.allocations) {
    review.advance(allocation) ? kept.push_back(allocation) : gone.push_back(fleet.label(allocation));
  }
  fleet.allocations = std::move(kept);
  if (fleet.allocations.empty()) fleet.tool_trouble.clear();
  return gone;
}

}  // namespace taskbag::fleet
