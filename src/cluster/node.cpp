#include "cluster/node.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <map>
#include <optional>

#include "client/node_link.h"
#include "cluster/config.h"
#include "cluster/election.h"
#include "cluster/leadership.h"
#include "cluster/node_requests.h"
#include "cluster/standby.h"
#include "etcd/archive.h"
#include "os/clock.h"
#include "os/host.h"
#include "server/core.h"
#include "server/doorway.h"
#include "server/local_logs.h"

namespace taskbag::cluster {

namespace {

using namespace std::chrono_literals;
using Role = pb::NodeStatus;

constexpr Duration longest_random_wait = 15ms;
constexpr Duration rest_after_leading = 1s;
constexpr Duration longest_log_trouble = 3s;
constexpr Duration longest_stall = 30s;

}  // namespace

void NodeOptions::aim(etcd::Client& client, const pb::Nodes& present) const {
  if (etcd_urls && !present.nodes().empty())
    client.set_urls(etcd_urls({present.nodes().begin(), present.nodes().end()}));
}

struct Node::State {
  State(server::BagLock bag_lock, NodeOptions node_options)
      : lock(std::move(bag_lock)),
        options(std::move(node_options)),
        logs(lock.directory()),
        doorway(loop, {.tcp_listener = net::listen_on(options.listen), .key = options.key}),
        signals(loop, {SIGINT, SIGTERM}, [this](int) { is_stopping = true; }),
        heartbeat(loop, [this] { beat(); }),
        sweeping(loop, [this] { sweep(); }),
        candidacy(loop, [this] { review(); }),
        election(options.server.node, os::uptime()) {
    const NodeRequests answer{logs, [this] { return snapshot(); }, std::bind_front(&State::step_down, this)};
    doorway.on_node_request = [answer](const auto& caller, const pb::Request& request) {
      return answer(caller.scope, request);
    };
    options.server.logs = &logs.files();
    status.set_name(options.server.node);
    // The lowest term there is. A node that wants to found the cluster takes any term for a sign that it is too late.
    if (options.is_founded) status.set_etcd_term(1);
    status.set_trouble("It has not heard from a majority of etcd's members yet.");
  }

  // Makes a handler for another thread, which runs on the loop unless the role has changed by then.
  template <class... Values>
  auto relay(auto handler) {
    return [this, handler, begun = stints](const Values&... values) {
      loop.post([=, this] {
        if (stints == begun) handler(values...);
      });
    };
  }

  void notice(const std::string& text) const {
    if (options.server.on_notice) options.server.on_notice(text);
  }

  void set_nodes(const std::vector<pb::Node>& nodes) {
    status.mutable_nodes()->Assign(nodes.begin(), nodes.end());
    peers.clear();
    for (const pb::Node& node : nodes) {
      if (node.name() == status.name()) continue;
      const auto on_status = [this](const pb::NodeStatus& theirs) {
        election.heard(theirs, os::uptime());
        review();
      };
      const auto on_down = [this, name = node.name()](const Error&) {
        election.lost(name, os::uptime());
        review();
      };
      peers.try_emplace(node.name(), loop, node.address(), net::Access{.key = options.key},
                        client::NodeLink::Handlers{on_status, on_down});
    }
  }

  void hear_from_etcd(const pb::Nodes& list, std::uint64_t etcd_term) {
    status.set_etcd_term(etcd_term);
    status.clear_trouble();
    if (list.nodes().empty() || std::ranges::equal(list.nodes(), status.nodes(), is_same)) return;
    const std::vector<pb::Node> nodes(list.nodes().begin(), list.nodes().end());
    set_nodes(nodes);
    if (options.on_nodes) options.on_nodes(nodes);
  }

  void follow() {
    ++stints;
    const auto on_view = [this](const etcd::Journal::View& view, journal::Sequence sequence) {
      status.set_sequence(sequence);
      hear_from_etcd(view.nodes, view.etcd_term);
      election.saw(view.reign, view.pulse, os::uptime());
      review();
    };
    standby.emplace(options,
                    Standby::Handlers{
                        .on_view = relay<etcd::Journal::View, journal::Sequence>(on_view),
                        .on_trouble = relay<std::string>([this](const std::string& text) { status.set_trouble(text); }),
                        .on_won = relay<>([this] { lead(); }),
                        .on_failure = relay<std::exception_ptr>(std::rethrow_exception),
                    });
  }

  // Follows or stands, as the election has it now.
  void review() {
    if (!standby) return;
    const Duration now = os::uptime();
    const std::optional<Duration> due = election.due();
    if (!due) return;
    const bool stands = *due + random_wait <= now;
    standby->stand(stands ? std::optional(Standby::Candidacy{election.reign().epoch(), election.doubted_pulse()})
                          : std::nullopt);
    if (!stands) candidacy.after(*due + random_wait - now);
    if (election.knows_leader(now)) note_leader(election.reign().node(), election.reign().epoch());
    status.set_epoch(election.reign().epoch());
    status.set_leader(election.reign().node());
    set_role(stands ? Role::CANDIDATE : Role::FOLLOWER);
  }

  void note_leader(const std::string& name, std::uint64_t epoch) {
    if (std::exchange(noted_epoch, epoch) == epoch) return;
    random_wait = Duration(os::random_id() % longest_random_wait.count());
    status.clear_heir();
    notice(fmt::format("{} leads, in epoch {}.", name == status.name() ? "This node" : name, epoch));
    if (options.on_ready) std::exchange(options.on_ready, {})();
  }

  void set_role(Role::Role role) {
    if (role == status.role()) return;
    status.set_role(role);
    doorway.announce(status);
  }

  void lead() {
    ++stints;
    etcd::Journal& journal = standby->journal();
    server::Replica replica = standby->take_replica();
    standby.reset();
    const auto hear = relay<pb::Nodes, std::uint64_t>([this](const pb::Nodes& nodes, std::uint64_t term) {
      unheard_pulses = 0;
      hear_from_etcd(nodes, term);
    });
    // The pulse has a thread of its own, and would keep a server in the lead that hangs on its disk.
    const auto on_pulse = [this, hear](const pb::Nodes& nodes, std::uint64_t term) {
      if (++unheard_pulses > longest_stall / heartbeat_interval) {
        throw Error(ErrorCode::system, "It has been stuck for too long. Check its disk.");
      }
      hear(nodes, term);
    };
    unheard_pulses = 0;
    leadership.emplace(
        options, journal,
        Leadership::Handlers{.on_pulse = on_pulse, .on_end = relay<std::string>([](const std::string& cause) {
                                                     throw server::AppendFailed(Error(ErrorCode::conflict, cause));
                                                   })});
    auto archive = etcd::open_archive(journal.client().place(), journal.reign());
    status.set_epoch(number(replica.position.epoch));
    status.set_leader(status.name());
    status.clear_trouble();
    set_role(Role::LEADER);
    core.emplace(loop, lock, options.server, doorway, std::move(replica), std::move(archive), [] {});
    note_leader(status.name(), status.epoch());
    if (options.on_leading) options.on_leading(true);
  }

  // What was not durable has been told to nobody, so it is simply dropped.
  void resign() {
    ++stints;
    set_role(Role::FOLLOWER);
    core.reset();
    leadership.reset();
    if (options.on_leading) options.on_leading(false);
    election = Election(status.name(), os::uptime());
    election.yield_until(os::uptime() + (peers.empty() ? Duration{} : rest_after_leading));
    if (!is_stopping) follow();
  }

  void beat() {
    if (core) status.set_sequence(core->ledger().durable());
    doorway.announce(status);
    heartbeat.after(heartbeat_interval);
    // No task that prints can end meanwhile, and another node's disk may have room.
    if (!core || peers.empty() || core->log_trouble().empty()) logs_worked_at = os::uptime();
    if (os::uptime() - logs_worked_at > longest_log_trouble) {
      throw server::AppendFailed(Error(ErrorCode::full, core->log_trouble()));
    }
  }

  void sweep() {
    try {
      const auto forgotten = core ? core->ledger().bag().forgotten_jobs() : standby->forgotten_jobs();
      if (forgotten) logs.sweep(*forgotten);
      sweeping.after(1s);
    } catch (const Error& error) {
      notice(error.what());
      sweeping.after(1min);
    }
  }

  std::pair<bag::Snapshot, journal::Sequence> snapshot() {
    return core ? std::pair(core->ledger().bag().snapshot(), core->ledger().needed()) : standby->snapshot();
  }

  void step_down(const std::string& heir) {
    if (!core) throw Error(ErrorCode::conflict, fmt::format("{} does not lead.", status.name()));
    status.set_heir(heir);
    is_stepping_down = true;
  }

  void tell_why_deposed(const std::exception& cause) {
    status.set_trouble(cause.what());
    notice(fmt::format("This node no longer leads. {}", cause.what()));
  }

  void run() {
    set_nodes(options.nodes);
    follow();
    beat();
    sweep();
    while (!is_stopping) {
      try {
        loop.run_until([&] { return is_stopping || is_stepping_down; });
        if (core) core->close();
      } catch (const server::AppendFailed& failure) {
        // Nothing is refused: even a full etcd may have stored the batch. The next leader knows from the receipts.
        tell_why_deposed(failure);
      } catch (const Error& error) {
        // The archive is in etcd too, and is also read outside of requests.
        if (!core || error.code() != ErrorCode::unreachable) throw;
        tell_why_deposed(error);
      }
      is_stepping_down = false;
      if (core) resign();
    }
    standby.reset();
  }

  server::BagLock lock;
  NodeOptions options;
  net::Loop loop;
  server::LocalLogs logs;
  server::Doorway doorway;
  net::Signals signals;
  net::Timer heartbeat;
  net::Timer sweeping;
  net::Timer candidacy;
  std::map<std::string, client::NodeLink> peers;

  pb::NodeStatus status;
  Election election;
  Duration random_wait{os::random_id() % longest_random_wait.count()};
  std::uint64_t noted_epoch = 0;
  std::uint64_t stints = 0;  // Rises with each change between leading and following.
  std::atomic<int> unheard_pulses = 0;
  Duration logs_worked_at{};
  bool is_stopping = false;
  bool is_stepping_down = false;

  // A node has either the first, or the other two.
  std::optional<Standby> standby;
  std::optional<Leadership> leadership;
  std::optional<server::Core> core;
};

Node::Node(server::BagLock lock, NodeOptions options)
    : state_(std::make_unique<State>(std::move(lock), std::move(options))) {}

Node::~Node() = default;

void Node::run() { state_->run(); }

void Node::stop() {
  state_->loop.post([this] { state_->is_stopping = true; });
}

}  // namespace taskbag::cluster
