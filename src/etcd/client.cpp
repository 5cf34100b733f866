#include "etcd/client.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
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

void decode(const Channel::Answer& answer, Client::Message& response) {
  if (!response.ParseFromString(answer.body)) throw Error(ErrorCode::system, "etcd's answer cannot be decoded.");
}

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
  decode(call_all(method, std::array{request.SerializeAsString()}, slowest).front(), response);
}

bool Client::commit_all(std::span<const std::string> txns) {
  return std::ranges::all_of(call_all("KV/Txn", txns, {}), [](const Channel::Answer& answer) {
    api::TxnResponse response;
    decode(answer, response);
    return response.succeeded();
  });
}

Client::Answers Client::call_all(std::string_view method, std::span<const std::string> requests, Duration slowest) {
  const Duration start = os::uptime();
  for (Duration chosen = start;;) {
    const Duration begun = os::uptime();
    const Duration wait = std::clamp(std::max(4 * usual_time_, (begun - start) / 5), shortest_wait, longest_wait);
    const std::size_t member = member_;
    if (Answers answers; try_call(method, requests, answers, std::max(wait, slowest))) {
      if (slowest == Duration{}) usual_time_ += (os::uptime() - begun - usual_time_) / 8;
      return answers;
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

bool Client::try_call(std::string_view method, std::span<const std::string> requests, Answers& answers,
                      Duration patience) {
  try {
    if (!channel_) channel_ = std::make_unique<Channel>(place_.urls[member_], place_.tls, patience);
    answers = channel_->call(method, requests, patience);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unreachable) throw;
    trouble_ = error.what();
    // Connecting again shows whether it is this member that is gone, or the one that it relies on.
    channel_ ? channel_.reset() : move_on();
    return false;
  }
  return std::ranges::all_of(answers, [&](const Channel::Answer& answer) { return is_final(answer); });
}

// False if it is worth asking again.
bool Client::is_final(const Channel::Answer& answer) {
  if (answer.status == ok) return true;
  trouble_ = answer.message;
  if (answer.status == exhausted && answer.message.find("space") != std::string::npos) {
    throw Error(ErrorCode::full, "etcd's database is full. Forget finished jobs, or raise its quota.");
  }
  // Another member may do: this one is a learner, which etcd's releases report under different statuses.
  if (answer.message.find("not supported for learner") != std::string::npos) {
    move_on();
    return false;
  }
  for (const int passing : {cancelled, unknown, deadline_exceeded, exhausted, unavailable}) {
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
