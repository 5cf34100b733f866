#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "bag/snapshot.h"
#include "taskbag/ids.h"
#include "taskbag/units.h"

namespace taskbag::bag {

// The answers to writes that a client may not have heard yet, so that it can send them again without harm.
class Receipts {
 public:
  void add(const pb::Record::Receipt& receipt, Time now);
  void drop(ClientId client);
  void advance(Time now);

  bool knows(ClientId client) const { return clients_.contains(client); }
  std::optional<std::uint64_t> answer(ClientId client, std::uint64_t request) const;
  std::size_t clients() const { return clients_.size(); }

  void save(Snapshot& snapshot) const;
  void restore(const pb::Piece::Receipts& image);

 private:
  struct Client {
    Time last_write{};
    std::map<std::uint64_t, std::uint64_t> answers;
  };

  Client& touch(ClientId id, Time time);

  std::map<ClientId, Client> clients_;
  std::set<std::pair<Time, ClientId>> by_age_;
};

}  // namespace taskbag::bag
