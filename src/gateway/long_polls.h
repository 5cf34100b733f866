#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "gateway/parts.h"

namespace taskbag::gateway {

// Requests that wait, for as long as their ?wait says, for something that the bag pushes. What they ask of the bag
// belongs to one connection, so they ask again on the next.
class LongPolls {
 public:
  // Answers one poll, unless it has ended.
  using Answer = std::function<void(const http::Response&)>;

  struct Steps {
    // Asks the bag for the push. It runs at first, and on each new connection.
    std::function<void(const Answer&)> start;
    // Must lead to an answer. It runs when the wait is over, and after each start from then on.
    std::function<void(const Answer&)> conclude;
    // Optional: the client has gone, or the bag has not let the poll conclude.
    std::function<void()> abandon;
  };

  explicit LongPolls(const Context& context);

  static Duration wait_in(const Call& call);
  void open(const Call& call, std::string topic, Steps steps);
  // Answers all who wait on a topic, and returns whether any got it. One whose token has ended meanwhile gets a 401.
  bool answer(const std::string& topic, const http::Response& response);

 private:
  using Key = std::pair<std::string, std::uint64_t>;
  struct Poll {
    http::Exchange exchange;
    std::string token_hash;
    Steps steps;
    bool is_over = false;
    std::unique_ptr<net::Timer> timer;
  };

  void ask(const Key& key, const Poll& poll);
  void time_out(Key key);
  void abandon(const Key& key);
  bool end(const Key& key, const http::Response& response);
  Answer answer_for(const Key& key);

  const Context& context_;
  std::map<Key, Poll> polls_;
  std::uint64_t opened_ = 0;
};

// For a request to the bag that a step makes: a failure becomes the poll's answer, and any other reply goes to `then`.
BagLink::Callback unless_failed(LongPolls::Answer answer, BagLink::Callback then = {});

}  // namespace taskbag::gateway
