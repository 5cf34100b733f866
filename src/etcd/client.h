#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "etcd/channel.h"
#include "proto/etcd.pb.h"

namespace taskbag::etcd {

// Where a bag is in etcd.
struct Place {
  std::vector<std::string> urls;  // The nearest member first.
  TlsFiles tls;
  std::string prefix = "taskbag/";  // Of all its keys.
  std::uint64_t quota = 2 * GiB;    // etcd's --quota-backend-bytes.
};

// Blocking calls to whichever member answers. A call that gets no answer is sent again, so each must be harmless if it
// takes effect twice. It throws `unreachable` when its patience is out, which leaves the outcome unknown, `full` if
// etcd is, and `conflict` with etcd's own words for any other refusal. One thread may use it at a time.
class Client {
 public:
  using Message = google::protobuf::MessageLite;

  explicit Client(Place place, Duration patience = std::chrono::seconds(3));

  // `method` is such as "KV/Txn". A member is given up on after a silence of `slowest`, or a short one by default.
  void call(std::string_view method, const Message& request, Message& response, Duration slowest = {});
  api::TxnResponse commit(const api::Txn& txn);
  // Sends encoded transactions together, to take effect in any order. False if a comparison has failed.
  bool commit_all(std::span<const std::string> txns);

  const Place& place() const { return place_; }
  void set_urls(std::vector<std::string> urls);
  void set_patience(Duration patience) { patience_ = patience; }
  // Goes on with the next member, such as when this one's data is damaged.
  void move_on();

 private:
  using Answers = std::vector<Channel::Answer>;

  Answers call_all(std::string_view method, std::span<const std::string> requests, Duration slowest);
  bool try_call(std::string_view method, std::span<const std::string> requests, Answers& answers, Duration patience);
  bool is_final(const Channel::Answer& answer);

  Place place_;
  Duration patience_;
  std::size_t member_ = 0;
  std::unique_ptr<Channel> channel_;
  Duration usual_time_{};
  std::string trouble_;
};

// Builds a transaction on a bag's keys.
class Txn {
 public:
  explicit Txn(const Client& client) : prefix_(client.place().prefix) {}

  // An empty value stands for a key that does not exist.
  Txn& if_equal(std::string_view key, std::string_view value);
  Txn& put(std::string_view key, std::string_view value);
  Txn& get(std::string_view key);
  // From `first` up to, and without, `end`.
  Txn& get(std::string_view first, std::string_view end, std::int64_t limit);
  Txn& erase(std::string_view key);
  Txn& erase(std::string_view first, std::string_view end);
  Txn& else_get(std::string_view key);

  operator const api::Txn&() const { return txn_; }

 private:
  void set(api::Range& range, std::string_view first, std::string_view end = {}) const;

  std::string prefix_;
  api::Txn txn_;
};

// The end of the keys that start with `folder`, which ends in a slash.
std::string end_of(std::string folder);
// What the operation at that position has found first. Empty if nothing.
std::string_view value_at(const api::TxnResponse& response, int position);

}  // namespace taskbag::etcd
