#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <deque>
#include <string>
#include <vector>

#include "taskbag/rpc/server.h"

namespace taskbag::rpc {

// A server's methods. It finds the one that a request means, and runs it. Safe across threads.
class Directory {
 public:
  // Throws `bad_input` if an interface is served twice on one queue.
  Directory(std::vector<Service> services, std::vector<const codec::Codec*> codecs);

  std::vector<std::string_view> queues() const;
  Answer answer(const Request& request) const;

 private:
  struct Entry {
    const Service* service;
    const Service::Binding* binding;
    std::string full_name;
    std::string token;
  };

  struct Queue {
    std::deque<Entry> entries;
    boost::unordered_flat_map<std::string_view, const Entry*> by_name;  // Full names and tokens.
  };

  // For a name that is not a full one. Throws an Error that says what is served instead.
  static const Entry& resolve(const Queue& queue, const Request& request, const codec::Codec& codec);
  static Answer run(const Entry& entry, const Request& request, const codec::Codec& codec);

  std::vector<Service> services_;
  std::vector<const codec::Codec*> codecs_;
  std::deque<Queue> queues_;
  boost::unordered_flat_map<std::string_view, Queue*> by_name_;
};

}  // namespace taskbag::rpc
