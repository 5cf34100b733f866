#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "bag/call_batch.h"
#include "server/switchboard.h"

namespace taskbag::server {

// Passes ordinary remote calls to their servers, and answers back. It stores nothing, and waits for no journal.
// A call goes to the server of its queue that has the fewest, and waits here while all have their windows full.
// In here a call's timeout counts from the epoch, as it does on a local socket.
class Relay {
 public:
  explicit Relay(Switchboard& switchboard);

  void listen(const Caller& caller, const pb::Listen& listen);
  void call(const Caller& caller, const pb::Calls& calls);
  void refuse(ClientId client, const pb::Calls& calls, std::string_view why);
  void answer(ClientId client, const pb::Answers& answers);
  void disconnect(ClientId client);
  // Sends what has gathered.
  void flush();

 private:
  struct Origin {
    ClientId client{};
    std::uint64_t id = 0;
  };

  struct Station {
    ClientId client{};
    std::uint32_t window = 0;
    bool is_remote = false;
    bool is_clogged = false;    // It has not read what it was sent.
    std::uint64_t last_id = 0;  // So that stations with equally many calls take turns.
    std::set<std::string> queues;
    boost::unordered_flat_map<std::uint64_t, Origin> open;
    bag::CallBatch outgoing;
  };

  struct Waiting {
    Origin origin;
    Duration deadline{};
    std::string method;
    std::string codec;
    std::string arguments;

    std::size_t bytes() const { return sizeof(Waiting) + method.size() + codec.size() + arguments.size(); }
  };

  // A queue that somebody serves.
  struct Lane {
    std::string name;
    std::vector<Station*> stations;
    std::deque<Waiting> waiting;
  };

  static Station* choose(const Lane& lane);
  void hand_over(Station& station, Origin origin, rpc::Request call);
  void hold(Lane& lane, Origin origin, const rpc::Request& call);
  void serve_waiting();
  void reply(ClientId client, const bag::AnswerView& answer);
  void bounce(Origin origin, const std::string& queue);
  void stop_listening(Station& station);
  void send(Station& station);
  void send(ClientId client, pb::Answers& answers);

  Switchboard& switchboard_;
  std::uint64_t next_id_;  // Drawn at random, so that an answer meant for an earlier server matches nothing.
  std::map<ClientId, Station> stations_;
  std::map<std::string, Lane> lanes_;
  std::deque<Lane*> backlogged_;  // The one that has gone unserved longest is first.
  std::size_t waiting_bytes_ = 0;
  std::set<std::pair<std::string, ClientId>> hopes_;  // Who called on which queue that nobody serves.
  std::set<ClientId> to_send_;                        // Stations with outgoing calls, or that are clogged.
  std::map<ClientId, pb::Answers> answers_;
  pb::Reply calls_frame_;
};

}  // namespace taskbag::server
