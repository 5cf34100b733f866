#include "cluster/leadership.h"

#include "cluster/election.h"
#include "etcd/registry.h"
#include "taskbag/error.h"

namespace taskbag::cluster {

using namespace std::chrono_literals;

Leadership::Leadership(const NodeOptions& options, etcd::Journal& journal, Handlers handlers)
    : options_(options),
      handlers_(std::move(handlers)),
      client_(journal.client().place()),
      reign_(journal.reign()),
      pulses_(journal.view().pulse),
      upkeep_(journal.client().place()),
      has_room_(journal.has_room()),
      pulsing_(heartbeat_interval, [this] { return pulse(); }),
      keeping_up_(1s, [this] { return keep_up(); }) {}

bool Leadership::pulse() {
  try {
    etcd::Txn txn(client_);
    txn.get(etcd::nodes_key).put(etcd::pulse_key, std::to_string(++pulses_));
    const etcd::api::TxnResponse response = etcd::commit_fenced(client_, reign_, txn);
    const auto nodes = etcd::decoded<pb::Nodes>(etcd::value_at(response, 0));
    options_.aim(client_, nodes);
    handlers_.on_pulse(nodes, response.header().raft_term());
    return true;
  } catch (const Error& error) {
    handlers_.on_end(error.what());
    return false;
  }
}

bool Leadership::keep_up() {
  try {
    *has_room_ = upkeep_.step();
  } catch (const Error&) {
    // If it lasts, the pulse fails too.
  }
  return true;
}

}  // namespace taskbag::cluster
