#include "cli/node_server.h"

#include <boost/algorithm/string/split.hpp>
#include <fmt/format.h>

#include "cli/host.h"
#include "cluster/enlistment.h"
#include "cluster/founding.h"
#include "cluster/member.h"
#include "cluster/node.h"
#include "fleet/keeper.h"
#include "net/access.h"
#include "net/loopback.h"
#include "os/text.h"
#include "taskbag/limits.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

namespace fs = std::filesystem;
using cluster::Config;

void refuse_etcd_settings(const Arguments& arguments) {
  if (arguments.has("--etcd")) return;
  arguments.refuse_any(
      {"--name", "--etcd-prefix", "--etcd-quota", "--etcd-ca", "--etcd-cert", "--etcd-key", "--etcd-open"},
      "goes only with --etcd.");
}

bool is_open(const etcd::Place& place, const std::string& url) {
  return !url.starts_with("https:") || place.tls.certificate.empty();
}

// etcd holds the bag's key, with which anyone can run commands on the workers.
void check_url(const Arguments& arguments, const etcd::Place& place, const std::string& url) {
  const std::string host = etcd::host_in(url);
  if (!is_open(place, url) || arguments.has("--etcd-open") || net::is_loopback(host)) return;
  refuse(
      "Whoever reaches {} could read the bag's key, and run commands on its workers. Use https with --etcd-cert and "
      "--etcd-key, or give --etcd-open if the network keeps others out.",
      url);
}

etcd::Place chosen_place(const Arguments& arguments) {
  const auto file = [&](std::string_view option) {
    if (!arguments.has(option)) return fs::path();
    if (!fs::is_regular_file(arguments.text(option)))
      refuse("{}: there is no file {}.", option, arguments.text(option));
    return fs::absolute(arguments.text(option));
  };
  if (arguments.has("--etcd-cert") != arguments.has("--etcd-key")) refuse("Give both --etcd-cert and --etcd-key.");
  etcd::Place place{.tls = {file("--etcd-ca"), file("--etcd-cert"), file("--etcd-key")}};
  boost::split(place.urls, arguments.text("--etcd"), [](char letter) { return letter == ','; });
  for (const std::string& url : place.urls) check_url(arguments, place, url);
  place.prefix = arguments.text("--etcd-prefix", place.prefix);
  if (!place.prefix.ends_with('/')) place.prefix += '/';  // Or one bag's keys could be among another's.
  place.quota = arguments.size("--etcd-quota").value_or(place.quota);
  return place;
}

// For a node on someone else's etcd, as the options describe it.
Config chosen_config(const Arguments& arguments, const std::optional<Config>& stored) {
  if (!arguments.has("--listen"))
    refuse("--etcd needs --listen HOST:PORT, where clients and other nodes find this one.");
  net::Endpoint endpoint = net::Endpoint::parse(arguments.text("--listen"));
  if (endpoint.port == 0) refuse("A node needs a port that stays the same, so --listen cannot take port 0.");
  if (endpoint.host == "0.0.0.0" || endpoint.host == "::") endpoint.host = os::host_name();
  const std::string name = arguments.text("--name", stored ? stored->self.name() : endpoint.text());
  if (name.empty() || name.size() > limits::name_bytes || printable(name, limits::name_bytes) != name) {
    refuse("--name takes 1 to {} bytes of plain text.", limits::name_bytes);
  }
  return {.directory = bag_directory(arguments),
          .self = cluster::make_node(name, endpoint.text()),
          .external = chosen_place(arguments)};
}

std::optional<Config> stored_config(const Arguments& arguments) {
  const fs::path directory = bag_directory(arguments);
  cluster::refuse_plain_bag(directory);
  if (!cluster::has_config(directory)) return std::nullopt;
  Config config = cluster::read_config(directory);
  if (config.is_root()) {
    refuse("{} is a cluster's root, and not a node. Start each of its nodes, as in: taskbag server --dir {}",
           directory.string(), shell_word((directory / config.nodes.front().name()).string()));
  }
  if (!config.external) arguments.refuse_any({"--etcd"}, "is not for this node, which runs its own etcd member.");
  return config;
}

net::Endpoint listening_endpoint(const Arguments& arguments, const Config& config) {
  const net::Endpoint known = net::Endpoint::parse(config.self.address());
  net::Endpoint endpoint = net::Endpoint::parse(arguments.text("--listen", known.text()));
  if (endpoint.port != known.port) {
    refuse("{} is known at {}, so --listen must keep that port.", config.self.name(), known.text());
  }
  return endpoint;
}

std::string removal_text(const Config& config) {
  return fmt::format("{} has been removed from the cluster or replaced, so it serves no more. {} can be deleted.",
                     config.self.name(), config.directory.string());
}

// Brings together what the node and its member report, each from its own thread.
class Course {
 public:
  Course(const Config& config, Console& console)
      : console_(console),
        ready_text_(fmt::format("ready in {} and at {}", config.directory.string(), config.self.address())),
        removal_text_(removal_text(config)),
        is_voting_(config.external.has_value()) {}

  void on_leader() { note(&Course::knows_leader_); }
  void on_voting() { note(&Course::is_voting_); }
  void on_removed() { end(Error(ErrorCode::conflict, removal_text_)); }

  void end(const Error& cause) {
    const std::scoped_lock guard(mutex_);
    if (!end_) end_ = cause;
    if (node_ != nullptr) node_->stop();
  }

  void run(cluster::Node& node) {
    const auto forget = [this](cluster::Node*) { attend(nullptr); };
    const std::unique_ptr<cluster::Node, decltype(forget)> attended(&node, forget);
    attend(&node);
    node.run();
    const std::scoped_lock guard(mutex_);
    if (!end_) return;
    // Being removed while it serves is what someone asked for, and no reason for a service manager to restart it.
    if (!is_ready_ || end_->code() != ErrorCode::conflict) throw Error(*end_);
    console_.notice(end_->what());
  }

 private:
  void attend(cluster::Node* node) {
    const std::scoped_lock guard(mutex_);
    node_ = node;
    if (node != nullptr && end_) node->stop();
  }

  void note(bool Course::* fact) {
    const std::scoped_lock guard(mutex_);
    this->*fact = true;
    if (knows_leader_ && is_voting_ && !end_ && !std::exchange(is_ready_, true)) console_.notice(ready_text_);
  }

  Console& console_;
  const std::string ready_text_;
  const std::string removal_text_;
  std::mutex mutex_;
  cluster::Node* node_ = nullptr;
  std::optional<Error> end_;
  bool is_voting_;
  bool knows_leader_ = false;
  bool is_ready_ = false;
};

cluster::NodeOptions options_for(const Config& config, server::Options options, Course& course) {
  options.node = config.self.name();
  options.listen.reset();
  const auto kept = std::make_shared<Config>(config);
  const auto record = [notice = options.on_notice](const std::function<void()>& write) {
    try {
      write();
    } catch (const Error& error) {  // A node must serve on a full disk too, and what is in etcd counts.
      notice(error.what());
    }
  };
  const auto on_ready = [=, &course] {
    if (!std::exchange(kept->founders, {}).empty()) record([&] { cluster::write_config(*kept); });
    course.on_leader();
  };
  const auto on_nodes = [=, &course](const cluster::Nodes& nodes) {
    if (!cluster::includes(nodes, kept->self)) course.on_removed();
    record([&] { cluster::record_nodes(*kept, nodes); });
  };
  return {.server = std::move(options),
          .key = net::read_access(net::access_path(config.directory)).key,
          .nodes = config.nodes,
          .is_founded = !config.external && config.founders.empty(),
          .etcd = config.place(),
          .etcd_urls = [config](const cluster::Nodes& nodes) { return config.etcd_urls(nodes); },
          .on_ready = on_ready,
          .on_nodes = on_nodes};
}

std::string waiting_text(const Config& config) {
  if (config.external || config.nodes.size() == 1) return config.self.name() + " waits for a leader to be elected";
  return fmt::format("{} waits until {} of {} can elect a leader: {}", config.self.name(), config.nodes.size() / 2 + 1,
                     os::counted(config.nodes.size(), "node"), fmt::join(cluster::addresses_of(config.nodes), ", "));
}

}  // namespace

std::vector<Option> node_options() {
  return {{"--etcd", "URL,...", "Be one of the nodes of a bag in an etcd that you run yourself"},
          {"--name", "NAME", "With --etcd, this node's name (default: its address)"},
          {"--etcd-prefix", "PREFIX", "Of the bag's keys (default: taskbag/)"},
          {"--etcd-quota", "SIZE", "That etcd's --quota-backend-bytes (default: 2G)"},
          {"--etcd-ca", "FILE", "The authority that etcd's certificates come from"},
          {"--etcd-cert", "FILE", "A certificate to show to etcd"},
          {"--etcd-key", "FILE", "Its key"},
          {"--etcd-open", "", "Allow an etcd beyond loopback without https or --etcd-cert"}};
}

bool is_node(const Arguments& arguments) {
  refuse_etcd_settings(arguments);
  const fs::path directory = bag_directory(arguments);
  if (cluster::has_config(directory)) return true;
  if (cluster::has_had_member(directory)) {
    refuse("{} is a node's directory that has lost its cluster.json. Make it anew with: taskbag cluster replace NODE",
           directory.string());
  }
  return arguments.has("--etcd");
}

Exit run_node(const Arguments& arguments, Console& console, const server::Options& options) {
  const std::optional<Config> stored = stored_config(arguments);
  Config config = stored && !arguments.has("--etcd") ? *stored : chosen_config(arguments, stored);
  net::Endpoint endpoint = listening_endpoint(arguments, config);
  const os::Fd claim = server::claim_for_daemon(config.directory);
  if (config.external && is_open(*config.external, config.external->urls.front())) {
    console.notice("its etcd asks for no certificate, so every user who can reach that has the bag's key.");
  }
  if (arguments.has("--etcd")) {
    net::listen_on(endpoint);  // An address that it cannot have must not get into the list.
    cluster::enlist(config, stored, options.on_notice);
  }
  if (!cluster::includes(config.nodes, config.self)) throw Error(ErrorCode::conflict, removal_text(config));
  auto lock = server::BagLock::take(config.directory);
  if (!lock) refuse("Another taskbag command has {} open. Wait for it to end.", config.directory.string());

  Course course(config, console);
  cluster::NodeOptions node_options = options_for(config, options, course);
  node_options.listen = endpoint;
  std::optional<fleet::Keeper> keeper;
  node_options.on_leading = [&](bool leads) {
    keeper.reset();
    const Address own{.access = net::access_path(config.directory)};
    if (leads) keeper.emplace(fleet::Keeper::Options{.address = own, .has_port = true, .on_notice = options.on_notice});
  };
  console.notice(waiting_text(config));
  std::optional<cluster::Member> member;
  std::optional<BeforeSignalExit> member_stopper;
  if (!config.external) {
    member.emplace(config, endpoint.host,
                   cluster::Member::Handlers{
                       .on_notice = options.on_notice,
                       .on_voting = [&] { course.on_voting(); },
                       .on_removed = [&] { course.on_removed(); },
                       .on_failure = [&](const std::string& text) { course.end(Error(ErrorCode::system, text)); }});
    member_stopper.emplace([&] { member->stop(); });
    member->await_start();
  }
  cluster::Node node(std::move(*lock), std::move(node_options));
  course.run(node);
  return Exit::ok;
}

}  // namespace taskbag::cli
