#include "etcd/client.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "os/clock.h"
#include "taskbag/error.h"

namespace taskbag::etcd {

namespace {

using namespace std::chrono_literals;

// A write that reaches a member just after etcd's leader has died is never answered, so it is soon sent again.
constexpr Duration shortest_wait = 120ms;
constexpr Duration longest_wait = 2s;
// A member that is reachable and gets nothing done for this long is probably cut off from the others.
constexpr Duration loyalty = 1s;

enum GrpcStatus : std::uint8_t {
  ok = 0,
  cancelled = 1,
  unknown = 2,
  deadline_exceeded = 4,
  exhausted = 8,
  unavailable = 14
};

}  // namespace

Client::Client(Place place, Duration patience) : place_(std::move(place)), patience_(patience) {}

void Client::set_urls(std::vector<std::string> urls) {
  if (urls == place_.urls || urls.empty()) return;
  place_.urls = std::move(urls);
  member_ = 0;
  channel_.reset();
}

void Client::move_on() {
  member_ = (member_ + 1) % place_.urls.size();
  channel_.reset();
}

void Client::call(std::string_view method, const Message& request, Message& response, Duration slowest) {
  const std::string bytes = request.SerializeAsString();
  const Duration start = os::uptime();
  for (Duration chosen = start;;) {
    const Duration begun = os::uptime();
    const Duration wait = std::clamp(std::max(4 * usual_time_, (begun - start) / 5), shortest_wait, longest_wait);
    const std::size_t member = member_;
    if (try_call(method, bytes, response, std::max(wait, slowest))) {
      if (slowest == Duration{}) usual_time_ += (os::uptime() - begun - usual_time_) / 8;
      return;
    }
    const Duration now = os::uptime();
    // The calls that follow may need longer too, as on a slow disk.
    if (now - start >= patience_) {
      usual_time_ = std::min(std::max(usual_time_, shortest_wait / 4) * 3 / 2, longest_wait / 4);
      throw Error(ErrorCode::unreachable, fmt::format("No majority of etcd's members answers ({}).", trouble_));
    }
    if (member == member_ && now - chosen > loyalty) move_on();
    if (member != member_) chosen = now;
    std::this_thread::sleep_for(
        std::max<Duration>((member == member_ || member_ == 0 ? 20ms : 0ms) - (now - begun), {}));
  }
}

bool Client::try_call(std::string_view method, std::string_view request, Message& response, Duration patience) {
  Channel::Answer answer;
  try {
    if (!channel_) channel_ = std::make_unique<Channel>(place_.urls[member_], place_.tls, patience);
    answer = channel_->call(method, request, patience);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unreachable) throw;
    trouble_ = error.what();
    // Connecting again shows whether it is this member that is gone, or the one that it relies on.
    channel_ ? channel_.reset() : move_on();
    return false;
  }
  trouble_ = answer.message;
  if (answer.status == ok && response.ParseFromString(answer.body)) return true;
  if (answer.status == exhausted && answer.message.find("space") != std::string::npos) {
    throw Error(ErrorCode::full, "etcd's database is full. Forget finished jobs, or raise its quota.");
  }
  if (answer.status == unavailable && answer.message.find("not supported for learner") != std::string::npos) move_on();
  for (const int passing : {ok, cancelled, unknown, deadline_exceeded, exhausted, unavailable}) {
    if (answer.status == passing) return false;
  }
  throw Error(ErrorCode::conflict, fmt::format("etcd refuses: {}.", answer.message));
}

api::TxnResponse Client::commit(const api::Txn& txn) {
  api::TxnResponse response;
  call("KV/Txn", txn, response);
  return response;
}

Txn& Txn::if_equal(std::string_view key, std::string_view value) {
  api::Compare& compare = *txn_.add_compare();
  compare.set_key(prefix_ + std::string(key));
  compare.set_target(value.empty() ? api::Compare::VERSION : api::Compare::VALUE);
  value.empty() ? compare.set_version(0) : compare.set_value(std::string(value));
  return *this;
}

Txn& Txn::put(std::string_view key, std::string_view value) {
  api::Put& put = *txn_.add_success()->mutable_put();
  put.set_key(prefix_ + std::string(key));
  put.set_value(std::string(value));
  return *this;
}

Txn& Txn::get(std::string_view key) { return get(key, {}, 0); }

Txn& Txn::get(std::string_view first, std::string_view end, std::int64_t limit) {
  api::Range& range = *txn_.add_success()->mutable_range();
  set(range, first, end);
  range.set_limit(limit);
  return *this;
}

Txn& Txn::erase(std::string_view key) { return erase(key, {}); }

Txn& Txn::erase(std::string_view first, std::string_view end) {
  set(*txn_.add_success()->mutable_delete_range(), first, end);
  return *this;
}

Txn& Txn::else_get(std::string_view key) {
  set(*txn_.add_failure()->mutable_range(), key);
  return *this;
}

void Txn::set(api::Range& range, std::string_view first, std::string_view end) const {
  range.set_key(prefix_ + std::string(first));
  if (!end.empty()) range.set_range_end(prefix_ + std::string(end));
}

std::string end_of(std::string folder) {
  ++folder.back();
  return folder;
}

std::string_view value_at(const api::TxnResponse& response, int position) {
  if (position >= response.responses_size()) throw Error(ErrorCode::system, "etcd's answer lacks a part.");
  const api::RangeResponse& range = response.responses(position).range();
  return range.kvs().empty() ? std::string_view() : range.kvs(0).value();
}

}  // namespace taskbag::etcd
