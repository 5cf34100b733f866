#include "server/doorway.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <list>

#include "net/access.h"
#include "net/tcp.h"
#include "net/tls.h"
#include "net/unix_socket.h"
#include "os/clock.h"

namespace taskbag::server {

namespace {

using namespace std::chrono_literals;

// No stranger is evicted younger than this, or a crowd of real clients would only push each other out.
constexpr Duration least_stay = 200ms;
// To evict one whose handshake is half done wastes it, and under load none might ever be finished.
constexpr Duration least_stay_with_key = 3s;
constexpr int newcomers_per_turn = SOMAXCONN;
// One who has this much to read is not reading.
constexpr std::size_t largest_backlog = 1 * MiB;

// Its first message is still there to be read, and would cost a key exchange.
bool has_given_up(const os::Fd& socket) {
  pollfd closed{.fd = socket.get(), .events = POLLRDHUP};
  return ::poll(&closed, 1, 0) > 0;
}

bool has_same_nodes(const pb::NodeStatus& one, const pb::NodeStatus& other) {
  return std::ranges::equal(one.nodes(), other.nodes(), [](const pb::Node& left, const pb::Node& right) {
    return left.name() == right.name() && left.address() == right.address();
  });
}

// Throws unless the hello is one that can be served. `granted` is the most that the connection allows.
pb::Scope check_hello(const pb::Hello& hello, pb::Scope granted) {
  if (hello.client() == 0) throw Error(ErrorCode::bad_input, "A frame is malformed: the first must be a hello.");
  if (hello.version() != net::protocol_version) {
    throw Error(ErrorCode::denied, fmt::format("The server speaks protocol {} and this program {}. Use the same "
                                               "release of taskbag for both.",
                                               net::protocol_version, hello.version()));
  }
  if (granted == pb::ADMIN) return hello.scope();
  if (hello.scope() == pb::ADMIN || hello.scope() == granted) return granted;
  throw Error(ErrorCode::denied, fmt::format("A {} key has no right to do that. Use {}.", net::scope_name(granted),
                                             net::access_path({}, hello.scope()).string()));
}

}  // namespace

class Doorway::State {
 public:
  State(net::Loop& loop, Entrances entrances, const Doorway& doorway)
      : loop_(loop),
        entrances_(std::move(entrances)),
        doorway_(doorway),
        accept_again_(loop, [this] { set_accepting(true); }),
        evict_(loop, [this] { evict_overdue(); }),
        empty_lobby_(loop, [this] { empty_lobby(); }) {
    if (entrances_.unix_listener) unix_.emplace(loop, entrances_.unix_listener.get(), [this] { accept(false); });
    if (entrances_.tcp_listener) tcp_.emplace(loop, entrances_.tcp_listener.get(), [this] { accept(true); });
  }

  void announce(const pb::NodeStatus& status) {
    const bool has_new_nodes = !has_same_nodes(status, this->status());
    const bool is_news = has_new_nodes || status.trouble() != this->status().trouble() ||
                         status.role() != this->status().role() || status.epoch() != this->status().epoch();
    *announcement_.mutable_node() = status;
    tell(visitors_);
    if (is_news) tell(lobby_);
    if (has_new_nodes && usher_.on_nodes) usher_.on_nodes(status);
  }

  const pb::NodeStatus& status() const { return announcement_.node(); }

  void hand_clients_to(Usher usher) {
    usher_ = std::move(usher);
    if (!lobby_.empty()) empty_lobby_.after({});
  }

 private:
  struct Guest;
  using Room = std::list<Guest>;
  using Place = Room::iterator;

  struct Guest {
    Room* room = nullptr;
    Caller caller;
    Duration arrived{};
    std::unique_ptr<net::Link> link;
  };

  void set_accepting(bool wanted) {
    if (unix_) unix_->reading(wanted);
    if (tcp_) tcp_->reading(wanted);
  }

  // A turn of a busy loop is long, and one newcomer in each would leave a crowd waiting until it gives up.
  void accept(bool is_remote) {
    if (is_remote && !make_room()) return;
    int count = 0;
    while (accept_one(is_remote) && ++count < newcomers_per_turn && strangers_.size() < limits::strangers) continue;
  }

  bool accept_one(bool is_remote) {
    net::Peer peer;
    try {
      peer = net::accept_from(is_remote ? entrances_.tcp_listener : entrances_.unix_listener);
    } catch (const Error&) {
      // Out of descriptors. Newcomers wait in the backlog until someone leaves.
      set_accepting(false);
      accept_again_.after(100ms);
    }
    if (!peer.socket) return false;
    if (is_remote && has_given_up(peer.socket)) return true;
    Room& room = is_remote ? strangers_ : neighbours_;
    const auto guest = room.insert(room.end(), {&room, {.pid = peer.pid, .is_remote = is_remote}, os::uptime()});
    const auto on_close = [guest](const std::string& fault) {
      fault.empty() ? remove(guest) : reject(guest, Error(ErrorCode::bad_input, fault));
    };
    guest->link = std::make_unique<net::Link>(
        loop_, std::move(peer.socket),
        net::Link::Handlers{[this, guest](std::string_view frame) { receive(guest, frame); }, on_close},
        is_remote ? net::Tls::server(entrances_.key) : nullptr);
    guest->link->limit_frames(limits::hello_bytes);
    if (is_remote) {
      evict_.within(limits::handshake);
    } else if (!peer.trusted) {
      reject(guest, Error(ErrorCode::denied, "This bag belongs to another user."));
    }
    return true;
  }

  bool make_room() {
    if (strangers_.size() < limits::strangers) return true;
    const auto overstayer = std::ranges::find_if(strangers_, [now = os::uptime()](const Guest& guest) {
      return now - guest.arrived >= (guest.link->tls()->has_shown_key() ? least_stay_with_key : least_stay);
    });
    if (overstayer != strangers_.end()) {
      remove(overstayer);
      return true;
    }
    tcp_->reading(false);
    accept_again_.within(10ms);
    return false;
  }

  void evict_overdue() {
    const Duration cutoff = os::uptime() - limits::handshake;
    while (!strangers_.empty() && strangers_.front().arrived <= cutoff) strangers_.pop_front();
    if (!strangers_.empty()) evict_.after(strangers_.front().arrived - cutoff);
  }

  void receive(Place guest, std::string_view frame) {
    pb::Request request;
    if (!net::decode(frame, request)) {
      reject(guest, Error(ErrorCode::bad_input, "A frame is malformed: it does not hold a request."));
    } else if (guest->caller.id == ClientId{}) {
      greet(guest, request.hello());
    } else if (guest->link->unsent() > largest_backlog) {
      remove(guest);
    } else if (frame.empty()) {
      guest->link->send(pb::Reply());
    } else if (guest->room == &visitors_) {
      guest->link->send(answer(guest->caller, request));
    } else {
      reject(guest, Error(ErrorCode::bad_input, "A request came before the server's welcome."));
    }
  }

  void greet(Place guest, const pb::Hello& hello) {
    try {
      const net::Tls* tls = guest->link->tls();
      guest->caller.scope = check_hello(hello, tls == nullptr ? pb::ADMIN : tls->proven_scope().value());
    } catch (const Error& error) {
      reject(guest, error);
      return;
    }
    guest->caller.id = ClientId{hello.client()};
    guest->caller.files_for = ClientId{hello.files_for()};
    if (hello.files_for() != 0 && guest->caller.scope == pb::READ) {
      return reject(guest, Error(ErrorCode::denied, "A read key has no right to move files. Use worker-access.json."));
    }
    if (!hello.for_node() && usher_.on_client) return hand_over(guest);
    if (hello.for_node()) guest->link->limit_frames(limits::frame_bytes);  // A read of logs names many tasks.
    Room& room = hello.for_node() ? visitors_ : lobby_;
    room.splice(room.end(), *std::exchange(guest->room, &room), guest);
    if (guest->caller.is_remote || hello.for_node()) guest->link->send(announcement());
  }

  pb::Reply answer(const Caller& caller, const pb::Request& request) const {
    try {
      if (!doorway_.on_node_request) throw Error(ErrorCode::bad_input, "This server is not a node of a cluster.");
      pb::Reply reply = doorway_.on_node_request(caller, request);
      reply.set_id(request.id());
      return reply;
    } catch (const Error& error) {
      return failure_reply(request.id(), error);
    }
  }

  const pb::Reply& announcement() {
    announcement_.mutable_node();
    return announcement_;
  }

  void tell(const Room& room) {
    for (const Guest& guest : room) {
      if (guest.link->unsent() <= largest_backlog) guest.link->send(announcement());
    }
  }

  void empty_lobby() {
    while (usher_.on_client && !lobby_.empty()) hand_over(lobby_.begin());
  }

  void hand_over(Place guest) const {
    Guest leaving = std::move(*guest);
    remove(guest);
    usher_.on_client(leaving.caller, std::move(leaving.link));
  }

  static void reject(Place guest, const Error& error) {
    guest->link->send(failure_reply(0, error));
    remove(guest);
  }

  static void remove(Place guest) { guest->room->erase(guest); }

  net::Loop& loop_;
  Entrances entrances_;
  const Doorway& doorway_;
  Usher usher_;
  pb::Reply announcement_;
  Room strangers_;   // From the network, and yet to prove a key and say hello. The oldest is first.
  Room neighbours_;  // From the Unix socket, and yet to say hello.
  Room lobby_;       // Clients for whom there is no usher.
  Room visitors_;    // Those who want this very node.
  std::optional<net::Watch> unix_;
  std::optional<net::Watch> tcp_;
  net::Timer accept_again_;
  net::Timer evict_;
  net::Timer empty_lobby_;
};

Doorway::Doorway(net::Loop& loop, Entrances entrances)
    : state_(std::make_unique<State>(loop, std::move(entrances), *this)) {}

Doorway::~Doorway() = default;

void Doorway::announce(const pb::NodeStatus& status) { state_->announce(status); }

const pb::NodeStatus& Doorway::status() const { return state_->status(); }

void Doorway::hand_clients_to(Usher usher) { state_->hand_clients_to(std::move(usher)); }

}  // namespace taskbag::server
