#include "http/connection.h"

#include <boost/beast/http/status.hpp>
#include <fmt/format.h>
#include <sys/epoll.h>

#include "os/text.h"

namespace taskbag::http {

namespace {

// Larger than a TLS record, so that a read leaves nothing inside OpenSSL.
constexpr std::size_t read_bytes = 256 * KiB;
// An idle connection keeps no larger buffer.
constexpr std::size_t small_buffer = 1 * KiB;

void shrink(std::string& buffer) {
  if (buffer.capacity() > small_buffer) std::string().swap(buffer);
}

}  // namespace

void Commons::attend_later(std::weak_ptr<Connection> connection) {
  due.push_back(std::move(connection));
  if (due.size() == 1) on_due();
}

Connection::Connection(Commons& commons, Socket socket, bool is_surplus)
    : commons_(commons), socket_(std::move(socket)), is_surplus_(is_surplus), events_(EPOLLIN), since_(commons.now) {
  epoll_event event{events_, {.fd = socket_.fd()}};
  if (::epoll_ctl(commons_.epoll.get(), EPOLL_CTL_ADD, socket_.fd(), &event) != 0) os::throw_errno("epoll");
}

void Connection::on_events(std::uint32_t events) {
  if ((events & EPOLLOUT) != 0) flush();
  if (phase_ == Phase::closed) return;
  if ((events_ & EPOLLIN) != 0) {
    read();
  } else if ((events & (EPOLLERR | EPOLLHUP)) != 0) {
    close();
  }
  watch();
}

void Connection::read() {
  thread_local const auto buffer = std::make_unique_for_overwrite<std::array<char, read_bytes>>();
  const std::optional<std::size_t> size = socket_.read(*buffer);
  if (!size) {
    // A client may end its side once it has asked. One that waits for something to happen is taken to have gone.
    has_peer_ended_ = true;
    if (on_gone_ && phase_ == Phase::answering) {
      const Response why = problem(400, "A request that waits must keep its side of the connection open.");
      keeps_alive_ = false;
      send(head_of(why, false).append(wants_no_body_ ? "" : why.body));
    }
    if (on_gone_ || (phase_ != Phase::answering && unsent() == 0)) close();
    return;
  }
  if (phase_ == Phase::leaving) return;
  std::string_view bytes(buffer->data(), *size);
  const bool is_next = in_.empty();
  if (is_next) receive(bytes);
  in_ += bytes;
  if (!is_next) receive_buffered();
}

void Connection::receive_buffered() {
  std::string_view rest = in_;
  receive(rest);
  in_.erase(0, in_.size() - rest.size());
  if (in_.empty()) shrink(in_);
}

// The next request waits until the last response has left, so a client that does not read cannot make them pile up.
void Connection::receive(std::string_view& bytes) {
  while (!bytes.empty() && (phase_ == Phase::receiving || (phase_ == Phase::idle && unsent() == 0))) {
    if (std::exchange(phase_, Phase::receiving) == Phase::idle) {
      parser_.reset();
      ++serial_;
      since_ = commons_.now;
      moved_bytes_ = 0;
    }
    try {
      if (is_surplus_) throw Refusal(503, "There are as many connections as the limit allows. Try again shortly.");
      const bool had_head = parser_.has_head();
      const std::size_t used = parser_.put(bytes);
      if (used == 0) return;
      bytes.remove_prefix(used);
      moved_bytes_ += used;
      if (had_head) count_body(request_.body.size());
      if (!had_head && parser_.has_head() && !parser_.is_done()) admit_head_of(bytes);
    } catch (const std::exception&) {
      return respond(current_problem());
    }
    if (phase_ == Phase::receiving && parser_.is_done()) dispatch();
  }
}

void Connection::admit_head_of(std::string_view rest) {
  if (!parser_.is_body_within(rest.size()) && commons_.handlers.on_head)
    commons_.handlers.on_head(request_, Exchange(weak_from_this(), serial_));
  if (rest.empty() && request_.header("expect") && parser_.knows_chunks()) send("HTTP/1.1 100 Continue\r\n\r\n");
}

void Connection::count_body(std::size_t bytes) {
  commons_.buffered_bytes += bytes - std::exchange(body_bytes_, bytes);
  if (bytes <= small_buffer || commons_.buffered_bytes <= limits::buffered_bytes) return;
  throw Refusal(503, fmt::format("Requests with {} are under way, which is the limit. Try again shortly.",
                                 os::format_size(limits::buffered_bytes)));
}

void Connection::dispatch() {
  phase_ = Phase::answering;
  keeps_alive_ = parser_.keeps_alive();
  is_chunked_ = parser_.knows_chunks();
  wants_no_body_ = request_.method == "HEAD";
  if (wants_no_body_) request_.method = "GET";
  const Exchange exchange(weak_from_this(), serial_);
  exchange.attempt([&] { commons_.handlers.on_request(request_, exchange); });
  for (std::string* part : {&request_.body, &request_.headers, &request_.target, &request_.method}) shrink(*part);
}

bool Connection::owes_answer(std::uint64_t serial) const {
  return serial == serial_ && (phase_ == Phase::receiving || phase_ == Phase::answering || phase_ == Phase::streaming);
}

std::string& Connection::head_of(const Response& response, bool is_stream) {
  namespace beast = boost::beast::http;
  ++commons_.responses.at(response.status / 100);
  keeps_alive_ = keeps_alive_ && !commons_.is_stopping && (is_chunked_ || !is_stream);
  std::string& head = commons_.scratch;
  const std::string_view reason = beast::obsolete_reason(beast::int_to_status(response.status));
  head.assign("HTTP/1.1 ").append(fmt::format_int(response.status).c_str()).append(1, ' ').append(reason);
  head.append("\r\n").append(commons_.date).append(response.headers);
  if (!response.content_type.empty()) head.append("Content-Type: ").append(response.content_type).append("\r\n");
  if (!keeps_alive_ || !is_chunked_) head.append(keeps_alive_ ? "Connection: keep-alive\r\n" : "Connection: close\r\n");
  if (is_stream && is_chunked_) head.append("Transfer-Encoding: chunked\r\n");
  if (!is_stream && response.status != 204) {
    head.append("Content-Length: ").append(fmt::format_int(response.body.size()).c_str()).append("\r\n");
  }
  return head.append("\r\n");
}

void Connection::respond(const Response& response) {
  if (phase_ == Phase::streaming) return close();
  if (phase_ == Phase::receiving) {  // What follows cannot be told from this request's body, so the connection ends.
    phase_ = Phase::answering;
    keeps_alive_ = wants_no_body_ = false;
    shrink(request_.body);
  }
  std::string& text = head_of(response, false);
  const std::string_view body = wants_no_body_ ? std::string_view() : response.body;
  const bool is_small = body.size() <= read_bytes;
  send(is_small ? text.append(body) : text);
  if (!is_small) send(body);
  finish();
}

void Connection::begin(const Response& response) {
  if (phase_ == Phase::streaming) return;
  phase_ = Phase::streaming;
  send(head_of(response, true));
  if (phase_ == Phase::closed) return;
  wants_no_body_ ? finish() : write(response.body);
}

void Connection::write(std::string_view piece) {
  if (piece.empty()) return;
  if (unsent() > limits::unread_bytes) return close();
  is_chunked_ ? send(fmt::format("{:x}\r\n{}\r\n", piece.size(), piece)) : send(piece);
}

void Connection::end() {
  if (is_chunked_) send("0\r\n\r\n");
  finish();
}

void Connection::when_drained(std::function<void()> callback) {
  on_drained_ = std::move(callback);
  if (unsent() == 0) commons_.attend_later(weak_from_this());
}

void Connection::finish() {
  if (phase_ == Phase::closed) return;
  phase_ = keeps_alive_ ? Phase::idle : Phase::leaving;
  count_body(0);
  if (unsent() == 0) since_ = commons_.now;
  // These may own whoever has called.
  if (on_gone_ || on_drained_)
    commons_.retired.emplace_back(std::exchange(on_gone_, {}), std::exchange(on_drained_, {}));
  if (!in_.empty() || !keeps_alive_ || has_peer_ended_ || !commons_.retired.empty()) {
    commons_.attend_later(weak_from_this());
  }
}

void Connection::attend() {
  if (phase_ == Phase::closed || unsent() > 0) return;
  if (on_drained_) Exchange(weak_from_this(), serial_).attempt(std::exchange(on_drained_, {}));
  if (phase_ == Phase::idle) receive_buffered();
  // To close at once would reset a client that is still sending, and it would lose the response.
  if (phase_ == Phase::leaving && unsent() == 0) socket_.end_writing();
  if (has_peer_ended_ && phase_ != Phase::answering && phase_ != Phase::streaming && unsent() == 0) close();
  watch();
}

void Connection::send(std::string_view bytes) {
  if (phase_ == Phase::closed) return;
  if (unsent() == 0) {
    const std::optional<std::size_t> written = socket_.write(bytes);
    if (!written) return close();
    bytes.remove_prefix(*written);
    if (bytes.empty()) return;
    since_ = commons_.now;
    moved_bytes_ = 0;
  }
  out_ += bytes;
  watch();
}

void Connection::flush() {
  while (unsent() > 0) {
    const std::optional<std::size_t> written = socket_.write(std::string_view(out_).substr(out_start_));
    if (!written) return close();
    if (*written == 0) break;
    out_start_ += *written;
    moved_bytes_ += *written;
  }
  if (out_start_ > out_.size() / 2) out_.erase(0, std::exchange(out_start_, 0));
  if (unsent() > 0) return;
  shrink(out_);
  if (phase_ != Phase::receiving) since_ = commons_.now;
  attend();
}

void Connection::watch() {
  if (phase_ == Phase::closed) return;
  const bool has_room = phase_ == Phase::leaving || phase_ == Phase::receiving || in_.size() < limits::header_bytes;
  const bool reads = has_room && !has_peer_ended_;
  const bool writes = unsent() > 0 || (reads && socket_.wants_to_write());
  const std::uint32_t wanted = (reads ? std::uint32_t{EPOLLIN} : 0) | (writes ? std::uint32_t{EPOLLOUT} : 0);
  if (std::exchange(events_, wanted) == wanted) return;
  epoll_event event{events_, {.fd = socket_.fd()}};
  ::epoll_ctl(commons_.epoll.get(), EPOLL_CTL_MOD, socket_.fd(), &event);
}

void Connection::check_time() {
  const Duration waited = commons_.now - since_;
  const Duration allowed = limits::transfer + std::chrono::seconds(moved_bytes_ / limits::slowest_rate);
  if (phase_ == Phase::receiving && unsent() == 0 && waited > allowed) {
    respond(problem(408, fmt::format("A request must arrive within {}, and a second more for each {}.",
                                     os::format_duration(limits::transfer), os::format_size(limits::slowest_rate))));
  } else if (unsent() > 0               ? waited > allowed
             : phase_ == Phase::leaving ? waited > limits::transfer
                                        : idle_time() > limits::idle) {
    close();
  }
}

bool Connection::is_unanswered() const {
  if (phase_ == Phase::closed || phase_ == Phase::streaming) return false;
  return phase_ == Phase::receiving || (phase_ == Phase::answering && !on_gone_) || unsent() > 0;
}

void Connection::dismiss() {
  if (phase_ == Phase::receiving) respond(problem(503, "The gateway is stopping. Nothing was changed."));
  if (phase_ == Phase::answering) {
    respond(problem(503, "The gateway is stopping. A change may or may not have been made."));
  }
}

void Connection::tell_gone() {
  if (on_gone_) std::exchange(on_gone_, {})();
}

Duration Connection::idle_time() const {
  const bool is_idle = (phase_ == Phase::idle || phase_ == Phase::leaving) && unsent() == 0;
  return is_idle ? commons_.now - since_ : Duration();
}

// It is removed, and its callback told, in a later turn: whoever has just written to it may be using either.
void Connection::close() {
  if (std::exchange(phase_, Phase::closed) == Phase::closed) return;
  count_body(0);
  ::epoll_ctl(commons_.epoll.get(), EPOLL_CTL_DEL, socket_.fd(), nullptr);
  commons_.attend_later(weak_from_this());
}

}  // namespace taskbag::http
