#include "cluster/member.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>

#include <algorithm>

#include "cluster/certificates.h"
#include "cluster/membership.h"
#include "cluster/survey.h"
#include "os/clock.h"
#include "taskbag/error.h"

namespace taskbag::cluster {

namespace fs = std::filesystem;

namespace {

using namespace std::chrono_literals;

constexpr Duration tick = 50ms;
constexpr Duration longest_backoff = 5s;
constexpr Duration short_life = 10s;
constexpr int tries_at_first = 3;
// Long enough to try each member, and short enough to notice a stop.
constexpr Duration patience = 1s;

// It lies beside etcd's data, so that it outlasts it.
constexpr std::string_view started_mark = "etcd.started";

void mark_started(const fs::path& directory) {
  if (has_had_member(directory)) return;
  os::open_file(directory / started_mark, O_WRONLY | O_CREAT);
  os::sync_directory(directory);
}

bool is_listening(const net::Endpoint& endpoint) {
  try {
    const os::Fd socket = net::start_connecting(endpoint);
    pollfd watched{.fd = socket.get(), .events = POLLOUT};
    return ::poll(&watched, 1, patience / 1ms) == 1 && (watched.revents & (POLLOUT | POLLERR)) == POLLOUT;
  } catch (const Error&) {
    return false;
  }
}

// What the other nodes' servers say about the cluster's past.
struct Testimony {
  std::size_t fresh_nodes = 0;
  bool is_founded = false;
};

Testimony ask_others(const Config& config) {
  Survey survey(net::read_access(net::access_path(config.directory)), config.nodes);
  survey.await([&] { return survey.knows_all(); }, patience);
  Testimony testimony;
  for (const pb::Node& node : survey.nodes()) {
    const pb::NodeStatus* status = is_same(node, config.self) ? nullptr : survey.status_of(node);
    if (status == nullptr) continue;
    testimony.fresh_nodes += status->etcd_term() == 0 ? 1 : 0;
    testimony.is_founded |= status->etcd_term() != 0;
  }
  return testimony;
}

std::vector<std::string> etcd_options(const Config& config, const std::string& address) {
  const auto listening = [&](Port port) {
    return "https://" + net::Endpoint{address, member_endpoint(config.self, port).port}.text();
  };
  std::vector<std::string> options{
      "--name=" + config.self.name(), "--initial-cluster-token=" + config.token,
      "--listen-client-urls=" + listening(Port::client), "--listen-peer-urls=" + listening(Port::peer),
      "--advertise-client-urls=" + member_url(config.self, Port::client),
      "--initial-advertise-peer-urls=" + member_url(config.self, Port::peer),
      // Only this cluster's authority signs, and a peer may connect from another address than it listens on.
      "--experimental-peer-skip-client-san-verification",
      // etcd's own check would keep a wiped member out while any other is down. Membership makes the one that matters.
      "--strict-reconfig-check=false", "--pre-vote", "--heartbeat-interval=40", "--election-timeout=400",
      "--snapshot-count=500", "--max-wals=2", "--max-snapshots=2",
      fmt::format("--quota-backend-bytes={}", member_quota), "--enable-grpc-gateway=false", "--logger=zap",
      "--log-outputs=stderr", "--log-level=warn"};
  const etcd::TlsFiles tls = tls_files(config.directory);
  for (const std::string side : {"--", "--peer-"}) {
    options.insert(options.end(),
                   {side + "client-cert-auth", side + "trusted-ca-file=" + tls.authority.string(),
                    side + "cert-file=" + tls.certificate.string(), side + "key-file=" + tls.key.string()});
  }
  return options;
}

std::string peers_text(const Nodes& nodes) {
  std::vector<std::string> entries;
  for (const pb::Node& node : nodes) entries.push_back(node.name() + '=' + member_url(node, Port::peer));
  return fmt::format("{}", fmt::join(entries, ","));
}

std::string peers_text(const Membership::Members& members, const pb::Node& self) {
  std::vector<std::string> entries;
  for (const etcd::api::Member& member : members) {
    const std::string name = is_member_of(member, self) ? self.name() : fmt::format("{:x}", member.id());
    for (const std::string& url : member.peer_urls()) entries.push_back(fmt::format("{}={}", name, url));
  }
  return fmt::format("{}", fmt::join(entries, ","));
}

}  // namespace

bool has_had_member(const fs::path& directory) {
  std::error_code ignored;
  return fs::exists(directory / started_mark, ignored);
}

Member::Member(Config config, const std::string& host, Handlers handlers)
    : config_(std::move(config)),
      program_(find_etcd()),
      address_(net::numeric_address(host)),  // etcd listens on no name.
      handlers_(std::move(handlers)),
      process_(EtcdProcess::adopt(config_.directory)) {
  if (process_ && !has_data()) {
    process_->stop();
    process_.reset();
  }
  if (process_) handlers_.on_notice(fmt::format("adopted the etcd member that was running (pid {})", process_->pid()));
  has_worked_ = process_.has_value();
  thread_ = std::thread([this] { supervise(); });
}

Member::~Member() { stop(); }

void Member::await_start() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, short_life, [&] { return !is_starting_ || is_over_; });
}

void Member::stop() {
  std::call_once(stopped_, [&] {
    {
      const std::scoped_lock guard(mutex_);
      is_over_ = true;
    }
    changed_.notify_all();
    thread_.join();
    if (process_) process_->stop();
  });
}

void Member::supervise() {
  std::unique_lock lock(mutex_);
  for (Duration pause{}; !changed_.wait_for(lock, pause, [&] { return is_over_; });) {
    const bool was_starting = is_starting_;
    lock.unlock();
    try {
      pause = step();
    } catch (const std::exception& error) {
      has_worked_ ? say_once(error.what()) : handlers_.on_failure(error.what());
      pause = has_worked_ ? patience : Duration::max();
    }
    const bool is_starting =
        was_starting && process_ && !is_listening({address_, member_endpoint(config_.self, Port::peer).port});
    lock.lock();
    is_starting_ = is_starting;
    is_over_ = is_over_ || pause == Duration::max();
    changed_.notify_all();
    if (is_over_) return;
  }
}

// Returns the time until the next step, which is the longest there is if none is to follow.
Duration Member::step() {
  if (!process_) {
    start();
    return process_ ? Duration{} : 4 * tick;
  }
  const bool has_ended = process_->ends_within(tick);
  if (has_data()) mark_started(config_.directory);
  if (has_ended) return mourn();
  process_->trim_log();
  // The first steps are quick, because the server does not listen until the member does.
  if (!is_voting_ && os::uptime() - started_at_ > 4 * tick) settle_in();
  return {};
}

Duration Member::mourn() {
  const std::string log = process_->log();
  const std::string words = process_->last_words();
  process_.reset();
  if (log.find("permanently removed") != std::string::npos) {
    handlers_.on_removed();
    return Duration::max();
  }
  if (log.find("already been bootstrapped") != std::string::npos) {
    mark_started(config_.directory);
    return {};
  }
  quick_deaths_ = os::uptime() - started_at_ < short_life ? quick_deaths_ + 1 : 0;
  if (!has_worked_ && quick_deaths_ >= tries_at_first) {
    throw Error(ErrorCode::system, fmt::format("The etcd member of {} cannot start.{}", config_.self.name(), words));
  }
  if (has_worked_) handlers_.on_notice("its etcd member has ended, and is started again." + words);
  return std::min(tick * (1 << std::min(quick_deaths_, 8)), longest_backoff);
}

void Member::start() {
  if (has_data()) return launch("existing", peers_text({config_.self}));
  const std::size_t half = config_.nodes.size() / 2;
  const bool knows_no_past = !has_had_member(config_.directory) && !config_.founders.empty();
  // Such a node may be a fresh copy of one that has voted. etcd's own check for that believes the first member that
  // answers, which may not have replayed its log yet, or may have been down while this one ran. So a cluster is founded
  // only by a majority of which none has ever seen it work. After that, only a majority can tell who has voted.
  if (knows_no_past) {
    const Testimony others = half == 0 ? Testimony() : ask_others(config_);
    if (!others.is_founded && others.fresh_nodes >= half) launch("new", peers_text(config_.founders));
    if (!others.is_founded) return;
  }
  const auto has_member = [&](const pb::Node& node) { return is_listening(member_endpoint(node, Port::client)); };
  if (std::cmp_greater(std::ranges::count_if(config_.nodes, has_member), knows_no_past ? half : 0) && join()) return;
  say_once(fmt::format("{}, so it must not vote as before. It joins once a majority of the nodes is up without it.",
                       has_had_member(config_.directory)
                           ? "its etcd data is gone"
                           : "the cluster has run, and it may be a copy of a node that did"));
}

// False if no majority answers.
bool Member::join() {
  try {
    Membership membership(read_config(config_.directory), patience);
    if (!includes(membership.nodes(), config_.self)) {
      handlers_.on_removed();
      const std::scoped_lock guard(mutex_);
      return is_over_ = true;
    }
    const auto old = membership.member_of(config_.self);
    // A member announces its client URLs when it first runs.
    if (old && old->client_urls().empty() && !has_had_member(config_.directory)) {
      launch("existing", peers_text(membership.members(), config_.self));
      return true;
    }
    if (old) {
      say_once("its etcd data is gone, so it joins anew and fetches the bag from the others");
      mark_started(config_.directory);
      membership.remove(*old);
    }
    is_voting_ = false;
    launch("existing", peers_text(membership.add_learner(config_.self), config_.self));
    return true;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unreachable) return false;
    if (error.code() != ErrorCode::conflict) throw;
    say_once(fmt::format("it cannot join yet, and keeps trying. {}", error.what()));
    return true;
  }
}

void Member::launch(const std::string& state, const std::string& members) {
  if (!has_data()) fs::remove_all(EtcdProcess::data_in(config_.directory));  // What is left of it would mislead etcd.
  std::vector<std::string> options = etcd_options(config_, address_);
  options.insert(options.end(), {"--initial-cluster-state=" + state, "--initial-cluster=" + members});
  process_ = EtcdProcess::start(program_, config_.directory, std::move(options));
  started_at_ = os::uptime();
}

// Seeds the list of nodes, and gets a learner its vote.
void Member::settle_in() {
  try {
    Membership membership(read_config(config_.directory), patience);
    const auto own = membership.member_of(config_.self);
    if (!own || own->client_urls().empty() || !has_data() || process_->ends_within({})) return;
    if (own->is_learner()) membership.promote(*own);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unreachable || error.code() == ErrorCode::conflict) return;
    throw;
  }
  is_voting_ = has_worked_ = true;
  said_.clear();
  handlers_.on_voting();
}

void Member::say_once(const std::string& text) {
  if (std::exchange(said_, text) != text) handlers_.on_notice(text);
}

bool Member::has_data() const {
  std::error_code absent;
  return std::ranges::any_of(fs::directory_iterator(EtcdProcess::data_in(config_.directory) / "member/wal", absent),
                             [](const fs::directory_entry& file) { return file.path().extension() == ".wal"; });
}

}  // namespace taskbag::cluster
