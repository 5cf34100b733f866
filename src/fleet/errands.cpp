#include "fleet/errands.h"

#include <algorithm>

#include "os/clock.h"

namespace taskbag::fleet {

namespace {

using namespace std::chrono_literals;
using State = Allocation::State;

constexpr std::size_t most_stopping = 16;

// What has been so for long will hardly change in the next moment, and a cluster's controller is shared.
Duration pause_for(Duration age, Duration least) { return std::clamp<Duration>(age / 4, least, 1min); }

}  // namespace

Errands::Errands(net::Loop& loop, const Source& source, std::function<void()> on_news)
    : on_news_(std::move(on_news)), provider_(make_provider(loop, source)) {
  news_.watching_since = os::now();
  news_.can_list = provider_->can_list();
}

void Errands::start(const Fleet& fleet, const Allocation& allocation) {
  news_.starting.insert(allocation.serial);
  provider_->start(fleet.order(allocation), [this, serial = allocation.serial](const Outcome& outcome) {
    news_.starting.erase(serial);
    news_.started[serial] = outcome;
    on_news_();
  });
}

std::optional<Duration> Errands::run(const Fleet& fleet, Time now) {
  const auto is_gone = [&](const auto& entry) {
    return std::ranges::count(fleet.allocations, entry.first, &Allocation::serial) == 0;
  };
  std::erase_if(news_.started, is_gone);
  std::erase_if(news_.stopped, is_gone);
  std::erase_if(next_stop_, is_gone);

  // A running allocation needs no asking after: the bag tells when its worker goes.
  std::optional<Duration> pause;
  for (const Allocation& allocation : fleet.allocations) {
    if (allocation.has_worker()) continue;
    if (allocation.state == State::stopping) stop(fleet, allocation, now);
    const Time changed =
        std::max(from_micros(std::max(allocation.since, allocation.unwanted_since)), news_.watching_since);
    pause = std::min(pause.value_or(Duration::max()), pause_for(now - changed, 500ms));
  }
  if (!news_.listing || (pause && now - news_.listed_at >= *pause)) list(fleet, now);
  return pause;
}

void Errands::stop(const Fleet& fleet, const Allocation& allocation, Time now) {
  const std::uint64_t serial = allocation.serial;
  if (next_stop_[serial] > now || stopping_.size() >= most_stopping || !stopping_.insert(serial).second) return;
  next_stop_[serial] = now + pause_for(now - from_micros(allocation.since), 3s);
  provider_->stop(fleet.order(allocation), [this, serial](const Outcome& outcome) {
    stopping_.erase(serial);
    news_.stopped[serial] = outcome;
    on_news_();
  });
}

void Errands::list(const Fleet& fleet, Time now) {
  if (!news_.can_list || std::exchange(is_listing_, true)) return;
  provider_->list(fleet.prefix(), [this, now](const Listing& listing) {
    is_listing_ = false;
    news_.listing = listing;
    news_.listed_at = now;
    on_news_();
  });
}

}  // namespace taskbag::fleet
