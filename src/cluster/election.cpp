#include "cluster/election.h"

#include <algorithm>
#include <utility>

namespace taskbag::cluster {

namespace {

using namespace std::chrono_literals;

constexpr Duration longest_silence = 400ms;
constexpr Duration heirs_head_start = 500ms;

}  // namespace

void Election::begin_reign(const pb::Reign& reign, Duration now) {
  reign_ = reign;
  is_heard_ = has_pulsed_ = false;
  losses_ = 0;
  heard_ = pulsed_ = now;
  gone_.reset();
}

void Election::saw(const pb::Reign& reign, std::uint64_t pulse, Duration now) {
  const bool is_first = !std::exchange(is_seen_, true);
  if (reign.epoch() < reign_.epoch() && now - heard_ < longest_silence) return;  // It was read before the news came.
  if (is_first || reign.epoch() != reign_.epoch()) {
    if (reign.epoch() != reign_.epoch()) begin_reign(reign, now);
    pulse_ = pulse;
  } else if (pulse != pulse_ && (pulse != pulse_ + 1 || now - pulsed_ < longest_silence)) {
    // One more pulse, seen late, may be the last that a dead leader wrote.
    pulsed_ = now;
    has_pulsed_ = true;
    pulse_ = pulse;
  }
  if (!gone_ && (reign.epoch() == 0 || reign.node() == self_)) gone_ = now;
}

void Election::heard(const pb::NodeStatus& status, Duration now) {
  const bool leads = status.role() == pb::NodeStatus::LEADER;
  if (leads && status.epoch() > reign_.epoch()) {
    pb::Reign reign;
    reign.set_epoch(status.epoch());
    reign.set_node(status.name());
    begin_reign(reign, now);
  }
  if (status.name() != reign_.node() || status.epoch() != reign_.epoch()) return;
  if (leads) {
    heard_ = now;
    is_heard_ = true;
    losses_ = 0;
    gone_.reset();
  } else if (!gone_) {
    gone_ = now + (status.heir().empty() || status.heir() == self_ ? Duration{} : heirs_head_start);
  }
}

// The first loss may be of the connection alone. The second is the failure to make a new one.
void Election::lost(const std::string& node, Duration now) {
  if (node == reign_.node() && is_heard_ && ++losses_ == 2 && !gone_) gone_ = now;
}

std::optional<Duration> Election::due() const {
  if (!is_seen_) return std::nullopt;
  return std::max(gone_.value_or(std::max(heard_, pulsed_) + longest_silence), not_before_);
}

}  // namespace taskbag::cluster
