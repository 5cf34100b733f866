#include <algorithm>
#include <set>
#include <thread>

#include "cli/command.h"
#include "cli/host.h"
#include "cluster/founding.h"
#include "cluster/membership.h"
#include "cluster/survey.h"
#include "os/clock.h"
#include "os/text.h"
#include "server/bag_lock.h"
#include "view/layout.h"
#include "view/machine_view.h"

namespace taskbag::cli {

namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using cluster::Config;
using cluster::Membership;
using cluster::Nodes;
using cluster::Survey;
using Words = std::vector<std::string>;

constexpr Duration patience = 10s;

// Where the cluster's own files are. With an access file alone there are none.
std::optional<Config> config_at_hand(const Address& address) {
  const fs::path directory = address.access.empty() ? address.directory : address.access.parent_path();
  const bool is_lone_file =
      !address.access.empty() && !(cluster::has_config(directory) && address.access == net::access_path(directory));
  if (is_lone_file) return std::nullopt;
  return cluster::read_config(directory);
}

Config own_config(const Arguments& arguments) {
  arguments.refuse_any({"--access"}, "does not let you change the nodes. Name the cluster's directory with --dir.");
  return cluster::read_config(bag_directory(arguments));
}

Survey survey_of(const Config& config) { return {net::read_access(net::access_path(config.directory)), config.nodes}; }

Survey survey_of(const Address& address) {
  if (const auto config = config_at_hand(address)) return survey_of(*config);
  const net::Access access = net::read_access(address.access);
  Nodes nodes;
  for (const std::string& each : access.addresses) nodes.push_back(cluster::make_node(each, each));
  return {access, nodes};
}

std::string start_line(const pb::Node& node, const fs::path& directory) {
  return fmt::format("  taskbag server --dir {}    # on {}\n", shell_word(directory.string()),
                     net::Endpoint::parse(node.address()).host);
}

void advise_on_count(const Nodes& nodes, Console& console) {
  if (nodes.size() % 2 == 1) return;
  console.notice(fmt::format("{} nodes survive no more failures than {} would. An odd number serves best.",
                             nodes.size(), nodes.size() - 1));
}

Exit init(const Arguments& arguments, Console& console, const Words& addresses) {
  arguments.refuse_any({"--access"}, "names a bag that exists. Say where the new cluster goes with --dir.");
  const Config root = cluster::found_cluster(bag_directory(arguments), addresses);
  std::string text = "Copy each node's directory to its host, and start them in any order:\n";
  Json list = Json::array();
  for (const pb::Node& node : root.nodes) {
    text += start_line(node, root.directory / node.name());
    list.add(node_json(node).set("directory", (root.directory / node.name()).string()));
  }
  const std::string access = net::access_path(root.directory).string();
  console.say(text + fmt::format("Clients and workers need only: --access {}\n", shell_word(access)));
  advise_on_count(root.nodes, console);
  if (arguments.json()) console.out(Json::object().set("nodes", list).set("access", access).line());
  return Exit::ok;
}

// Empty if the replicas are shown to be the same.
std::string disagreement(const Survey& survey, const std::map<std::string, pb::Digest>& digests) {
  std::set<std::uint64_t> sequences;
  std::set<std::pair<std::uint64_t, std::uint64_t>> states;
  for (const auto& [address, digest] : digests) {
    sequences.insert(digest.sequence());
    states.emplace(digest.sequence(), digest.hash());
  }
  if (states.size() > sequences.size()) return "The replicas differ after the same batch. Restart the odd one out.";
  const bool has_all = std::ranges::all_of(survey.nodes(), [&](const pb::Node& node) {
    return survey.status_of(node) == nullptr || digests.contains(node.address());
  });
  if (has_all && sequences.size() == 1) return "";
  return "The nodes were never at the same batch, so they could not be compared. Try again when the bag is idle.";
}

// No server looks after the root's files. What a node says may lag, so it only prompts a look into etcd.
void refresh_root(Config& config, const Nodes& heard) {
  if (!config.is_root() || std::ranges::equal(config.nodes, heard, cluster::is_same)) return;
  Config latest = config;
  latest.nodes = heard;
  try {
    cluster::record_nodes(config, Membership(latest, 1s).nodes());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): etcd's ports may be closed to this host.
  }
}

Exit status(const Arguments& arguments, Console& console, const Words& /*none*/) {
  const Address address = bag_address(arguments);
  Survey survey = survey_of(address);
  survey.take();
  const bool verifies = arguments.has("--verify");
  const auto digests = verifies ? survey.digests() : std::map<std::string, pb::Digest>();
  std::vector<Row> rows{{"NODE", "ROLE", "ADDRESS", "EPOCH", "SEQUENCE", "ETCD TERM", verifies ? "HASH" : "", ""}};
  Json list = Json::array();
  for (const pb::Node& node : survey.nodes()) {
    Row& row = rows.emplace_back(Row{printable(node.name()), std::string(survey.role_of(node)), node.address()});
    const pb::NodeStatus* seen = survey.status_of(node);
    pb::NodeStatus facts = seen ? *seen : pb::NodeStatus();
    const auto digest = digests.find(node.address());
    const bool has_digest = digest != digests.end();
    if (has_digest) facts.set_sequence(digest->second.sequence());
    for (const std::uint64_t number : {facts.epoch(), facts.sequence(), facts.etcd_term()}) {
      row.push_back(seen ? std::to_string(number) : "-");
    }
    const std::string hash = has_digest ? fmt::format("{:016x}", digest->second.hash()) : "";
    row.insert(row.end(), {hash, printable(survey.trouble_of(node))});
    Json entry = node_json(node, survey.role_of(node), seen ? &facts : nullptr, survey.trouble_of(node));
    if (verifies) entry.set("hash", has_digest ? Json(hash) : Json());
    list.add(entry);
  }
  const std::optional<pb::Node> leader = survey.leader();
  const std::string problem = !leader    ? "No node leads. A majority of them must be up, and reach each other."
                              : verifies ? disagreement(survey, digests)
                                         : "";
  Json all = Json::object().set("nodes", list).set("leader", leader ? Json(leader->name()) : Json());
  if (verifies) all.set("verified", problem.empty());
  console.out(arguments.json() ? all.line() : table(rows));
  console.flush();
  if (auto config = config_at_hand(address); leader && config) refresh_root(*config, survey.nodes());
  if (problem.empty()) return Exit::ok;
  console.notice(problem);
  return Exit::not_ok;
}

// Returns the new leader.
pb::Node hand_over(Survey& survey, const pb::Node& leader, const std::string& heir) {
  const auto could_lead = [&](const pb::Node& node) {
    return !cluster::is_same(node, leader) && survey.status_of(node) && (heir.empty() || node.name() == heir);
  };
  if (std::ranges::none_of(survey.nodes(), could_lead)) {
    throw Error(ErrorCode::conflict, fmt::format("{} keeps the lead, since {} is down. Start it first.", leader.name(),
                                                 heir.empty() ? "every other node" : heir));
  }
  const std::uint64_t epoch = survey.status_of(leader)->epoch();
  survey.ask_to_step_down(leader, heir);
  std::optional<pb::Node> next;
  const auto has_changed = [&] { return (next = survey.leader()) && survey.status_of(*next)->epoch() > epoch; };
  if (survey.await(has_changed, patience) && next) return *next;
  throw Error(ErrorCode::unreachable, "No other node has taken the lead. See: taskbag cluster status");
}

Exit transfer(const Arguments& arguments, Console& console, const Words& words) {
  const Address address = bag_address(arguments);
  Survey survey = survey_of(address);
  survey.take();
  const std::string heir = words.empty() ? "" : cluster::find_node(survey.nodes(), words[0]).name();
  survey.await([&] { return survey.leader().has_value(); }, 2s);
  const std::optional<pb::Node> old = survey.leader();
  if (!old) throw Error(ErrorCode::unreachable, "No node leads. See: taskbag cluster status");
  const pb::Node leader = old->name() == heir ? *old : hand_over(survey, *old, heir);
  const bool is_as_asked = heir.empty() ? leader.name() != old->name() : leader.name() == heir;
  if (auto config = config_at_hand(address); config && !config->external && leader.name() != old->name()) {
    config->nodes = survey.nodes();
    Membership(*config, 1s).move_etcd_leader(*old, leader);
  }
  console.say(
      fmt::format("{} leads{}.\n", leader.name(), is_as_asked ? "" : ", which is not what was asked. Try again"));
  if (arguments.json()) console.out(Json::object().set("leader", leader.name()).line());
  return is_as_asked ? Exit::ok : Exit::not_ok;
}

// It gives the leader a moment to hear of it, so that the next command does too.
void change_nodes(Config& config, Membership& membership, const std::function<void(Nodes&)>& change) {
  cluster::record_nodes(config, membership.change_nodes(change));
  Survey survey = survey_of(config);
  survey.take();
  survey.await([&] { return std::ranges::equal(survey.nodes(), config.nodes, cluster::is_same); }, 2s);
}

// Takes a node out of the majority, once another leads.
void retire(const Config& config, Membership& membership, const pb::Node& node) {
  if (!config.external) membership.check_can_spare(node);
  Survey survey = survey_of(config);
  survey.take();
  pb::Node leader = survey.leader().value_or(pb::Node());
  if (cluster::is_same(leader, node)) leader = hand_over(survey, node, "");
  if (config.external) return;
  membership.move_etcd_leader(node, leader);
  if (const auto member = membership.member_of(node)) membership.remove(*member);
}

Exit remove(const Arguments& arguments, Console& console, const Words& words) {
  Config config = own_config(arguments);
  Membership membership(config, patience);
  cluster::record_nodes(config, membership.nodes());
  const pb::Node node = cluster::find_node(config.nodes, words[0]);
  if (config.nodes.size() == 1) refuse("{} is the cluster's only node. Add another and start it first.", node.name());
  retire(config, membership, node);
  change_nodes(config, membership, [&](Nodes& nodes) {
    std::erase_if(nodes, [&](const pb::Node& other) { return cluster::is_same(other, node); });
  });
  console.say(
      fmt::format("{} is removed, and its server stops by itself. Its directory can be deleted.\n", node.name()));
  if (!config.external) advise_on_count(config.nodes, console);
  if (arguments.json()) console.out(Json::object().set("removed", node_json(node)).line());
  return Exit::ok;
}

Config config_for_newcomer(const Arguments& arguments) {
  Config config = own_config(arguments);
  if (!config.external) return config;
  refuse(
      "This cluster uses an etcd of your own, so a node joins by starting: taskbag server --dir NEW --etcd URL,... "
      "--listen HOST:PORT");
}

Exit welcome(const Arguments& arguments, Console& console, const Config& config, const pb::Node& node) {
  const fs::path directory = cluster::write_newcomer(config, node);
  console.say("Copy the new directory to its host and start it. It votes once it has caught up:\n" +
              start_line(node, directory));
  advise_on_count(config.nodes, console);
  if (arguments.json()) console.out(node_json(node).set("directory", directory.string()).line());
  return Exit::ok;
}

Exit add(const Arguments& arguments, Console& console, const Words& words) {
  Config config = config_for_newcomer(arguments);
  cluster::checked_address(words[0], {});
  Membership membership(config, patience);
  pb::Node node;
  change_nodes(config, membership, [&](Nodes& nodes) {
    if (cluster::includes(nodes, node)) return;
    std::size_t number = nodes.size();
    std::string name;
    do {  // NOLINT(cppcoreguidelines-avoid-do-while)
      name = fmt::format("node{}", ++number);
    } while (std::ranges::count(nodes, name, &pb::Node::name) > 0 || fs::exists(config.directory / name));
    node = cluster::make_node(name, cluster::checked_address(words[0], nodes));
    nodes.push_back(node);
  });
  return welcome(arguments, console, config, node);
}

// The new directory takes the old one's place, and nothing is deleted.
void set_aside(const fs::path& directory, Console& console) {
  if (!fs::exists(directory)) return;
  for (const Duration start = os::uptime(); server::has_daemon(directory); std::this_thread::sleep_for(20ms)) {
    if (os::uptime() - start < patience) continue;
    throw Error(ErrorCode::conflict,
                fmt::format("The old server still runs in {}. Stop it, and run this again.", directory.string()));
  }
  const fs::path old = fmt::format("{}.replaced-{}", directory.string(), os::now().time_since_epoch() / 1ms);
  fs::rename(directory, old);
  console.say(fmt::format("The old directory is now {}, and can be deleted.\n", old.string()));
}

Exit replace(const Arguments& arguments, Console& console, const Words& words) {
  Config config = config_for_newcomer(arguments);
  Membership membership(config, patience);
  cluster::record_nodes(config, membership.nodes());
  const pb::Node old = cluster::find_node(config.nodes, words[0]);
  Nodes others = config.nodes;
  std::erase_if(others, [&](const pb::Node& other) { return cluster::is_same(other, old); });
  const pb::Node node =
      cluster::make_node(old.name(), cluster::checked_address(words.size() > 1 ? words[1] : old.address(), others));
  retire(config, membership, old);
  change_nodes(config, membership, [&](Nodes& nodes) {
    std::ranges::replace_if(nodes, [&](const pb::Node& other) { return cluster::is_same(other, old); }, node);
  });
  set_aside(config.directory / node.name(), console);
  return welcome(arguments, console, config, node);
}

struct Action {
  std::string_view name;
  std::string_view usage;
  std::size_t least_words;
  std::size_t most_words;
  Exit (*run)(const Arguments&, Console&, const Words&);
};

constexpr std::array<Action, 6> actions{{{"status", "[--verify]", 0, 0, status},
                                         {"init", "HOST:PORT...", 1, SIZE_MAX, init},
                                         {"add", "HOST:PORT", 1, 1, add},
                                         {"remove", "NODE", 1, 1, remove},
                                         {"replace", "NODE [HOST:PORT]", 1, 2, replace},
                                         {"transfer", "[NODE]", 0, 1, transfer}}};

Exit run(const Arguments& arguments, Console& console) {
  Words names;
  for (const Action& action : actions) names.emplace_back(action.name);
  const Action& action = *std::ranges::find(actions, arguments.choice("ACTION", names), &Action::name);
  const Words words = arguments.list("NODE");
  if (words.size() < action.least_words || words.size() > action.most_words) {
    refuse("Write it as: taskbag cluster {} {}", action.name, action.usage);
  }
  if (action.run != status) arguments.refuse_any({"--verify"}, "goes only with: taskbag cluster status");
  return action.run(arguments, console, words);
}

}  // namespace

Command cluster_command() {
  return {"cluster",
          "Set up replicated servers, show their roles, change them, or hand over the lead",
          {{"[ACTION]", "status|init|add|remove|replace|transfer",
            "status (the default), init, add, remove, replace or transfer"},
           {"[NODE...]", "", "A node's name, or a new one's HOST:PORT. Its etcd member takes the next two ports"},
           {"--verify", "", "With status, also compare the hashes of the replicas"}},
          R"(
  taskbag cluster init one:7700 two:7700 three:7700
  taskbag cluster status --verify
  taskbag cluster add four:7700
  taskbag cluster remove node1
  taskbag cluster replace node2 five:7700
  taskbag cluster transfer node3)",
          run};
}

}  // namespace taskbag::cli
