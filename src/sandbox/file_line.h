#pragma once

#include <deque>
#include <optional>
#include <stop_token>

#include "client/leader_search.h"
#include "proto/files.pb.h"
#include "taskbag/address.h"
#include "taskbag/ids.h"

namespace taskbag::sandbox {

// A worker's connection for files, for one thread that blocks. It waits for a server for as long as that takes.
// A call throws the server's refusal, `unreachable` if the connection broke, or `expired` on `stop`. All requests that
// were unanswered are then void, and the next one connects anew.
class FileLine {
 public:
  FileLine(const Address& address, ClientId worker);

  void send(const pb::FileRequest& request, const std::stop_token& stop);
  // The answer to the oldest request.
  pb::FileReply receive(const std::stop_token& stop);
  std::size_t unanswered() const { return unanswered_; }
  void hang_up();

 private:
  void connect();
  void greet(const pb::Reply& reply);
  void take(std::string_view frame);
  void wait(const std::function<bool()>& done, const std::stop_token& stop);
  void fail(const Error& error);
  net::Link& link() { return search_ ? search_->link() : *local_; }

  net::Loop loop_;
  Address address_;
  ClientId worker_;
  std::optional<net::Link> local_;
  std::optional<client::LeaderSearch> search_;
  bool is_up_ = false;
  std::optional<Error> failure_;
  std::deque<pb::FileReply> replies_;
  std::size_t unanswered_ = 0;
};

}  // namespace taskbag::sandbox
