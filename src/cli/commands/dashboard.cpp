#include <sys/stat.h>

#include "cli/gateway_options.h"
#include "cli/host.h"
#include "client/session.h"
#include "gateway/tokens.h"
#include "net/unix_socket.h"
#include "os/clock.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

using namespace std::chrono_literals;

constexpr Duration heir_head_start = 500ms;
constexpr Duration between_looks = 1s;

// Serves a local bag while nobody else does, for much longer than other commands do. So it gives way to whoever asks,
// and outlasts the bag's deletion.
class StandIn {
 public:
  StandIn(const Arguments& arguments, Console& console)
      : arguments_(arguments), console_(console), address_(bag_address(arguments)) {
    address_.broker.clear();
    if (address_.access.empty()) address_.open_bag = [this] { return open(); };
  }

  const Address& address() const { return address_; }

  // Nothing tells a server that its directory was deleted, and the next run makes a new bag there.
  void leave_if_deleted() {
    const std::scoped_lock guard(mutex_);
    if (host_ && host_->is_serving() && socket_inode() != socket_) host_.reset();
  }

 private:
  ino_t socket_inode() const {
    struct stat status{};
    return ::stat(net::socket_path(address_.directory).c_str(), &status) == 0 ? status.st_ino : 0;
  }

  bool open() {
    const std::scoped_lock guard(mutex_);
    if (host_ && host_->is_serving()) return true;
    if (std::exchange(socket_, 0) != 0) resumes_at_ = os::uptime() + heir_head_start;
    if (os::uptime() < resumes_at_) return true;
    const bool is_served = host_.emplace(arguments_, console_).address().open_bag();
    if (host_->is_serving()) socket_ = socket_inode();
    return is_served;
  }

  const Arguments& arguments_;
  Console& console_;
  Address address_;
  std::mutex mutex_;
  std::optional<Host> host_;
  ino_t socket_ = 0;  // Of its latest turn as the server.
  Duration resumes_at_{};
};

// So that a wrong key or an absent server ends the command as it does any other.
void check_readable(const Address& address) {
  net::Loop loop;
  pb::Request request;
  request.mutable_list_jobs()->set_limit(1);
  client::Session(loop, address).call(std::move(request));
}

Exit run(const Arguments& typed, Console& console) {
  Arguments arguments = typed;
  if (!arguments.has("--http")) arguments.values["--http"] = {"127.0.0.1:0"};
  const gateway::Scope scope{arguments.has("--read-only") ? gateway::Right::read : gateway::Right::control};
  const gateway::NewToken own = gateway::make_token("dashboard", {scope});
  gateway::Options options = chosen_gateway(arguments, console);
  options.own_tokens = {own.token};

  StandIn bag(arguments, console);
  gateway::Gateway gateway(bag.address(), std::move(options));
  check_readable(bag.address());
  net::Timer look(gateway.loop(), [&] {
    bag.leave_if_deleted();
    look.after(between_looks);
  });
  if (bag.address().access.empty()) look.after(between_looks);
  // Not before the loop runs, since only then does Ctrl-C end it in good order.
  gateway.loop().post([&] {
    const std::string link = gateway.url() + "/#token=" + own.secret;
    console.out(arguments.json() ? Json::object().set("url", link).line() : link + '\n');
    console.flush();
    console.notice(fmt::format("ready. The link shows {}, and signs in until Ctrl-C.", bag_name(arguments)));
  });
  run_gateway(gateway, {});
  return Exit::ok;
}

}  // namespace

Command dashboard_command() {
  std::vector<Option> options{{"--http", "HOST:PORT", "Where to listen (default: a free port of 127.0.0.1)"},
                              {"--read-only", "", "Print a link that cannot retry or cancel"},
                              {"--tls-cert", "FILE", "Serve HTTPS with this PEM certificate chain"},
                              {"--tls-key", "FILE", "Its key"},
                              {"--plain-http", "", "Allow HTTP without TLS beyond loopback"}};
  return {"dashboard", "Print a link to live pages of the bag's jobs, queues and workers, and serve them until Ctrl-C",
          options, R"(
  taskbag dashboard
  taskbag dashboard --access bag.json --http 127.0.0.1:8080 --read-only)",
          run};
}

}  // namespace taskbag::cli
