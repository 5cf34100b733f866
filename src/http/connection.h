#pragma once

#include <array>
#include <unordered_map>

#include "http/request_parser.h"
#include "http/server.h"

namespace taskbag::http {

// What the connections of one server share. They have an epoll set of their own within the loop's, because the loop's
// own watches cost a system call for each event.
struct Commons {
  // Has the connection looked at in a later turn.
  void attend_later(std::weak_ptr<Connection> connection);

  Handlers handlers;
  os::Fd epoll;
  std::unordered_map<int, std::shared_ptr<Connection>> connections;
  std::vector<std::weak_ptr<Connection>> due;
  std::vector<std::pair<std::function<void()>, std::function<void()>>> retired;  // Callbacks to destroy by then.
  std::function<void()> on_due;
  std::size_t buffered_bytes = 0;
  std::array<std::uint64_t, 6> responses{};
  std::string date;  // The header, as of this second.
  std::string scratch;
  Duration now{};
  bool is_stopping = false;
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Commons& commons, Socket socket, bool is_surplus);

  // From the server.
  void on_events(std::uint32_t events);
  void attend();
  void check_time();
  void close();
  bool is_closed() const { return phase_ == Phase::closed; }
  void tell_gone();
  int fd() const { return socket_.fd(); }
  bool is_unanswered() const;
  // Answers a request that is still open when the server ends.
  void dismiss();
  // How long it has been between requests, or zero.
  Duration idle_time() const;

  // From an Exchange.
  bool owes_answer(std::uint64_t serial) const;
  bool is_receiving() const { return phase_ == Phase::receiving; }
  void respond(const Response& response);
  void begin(const Response& response);
  void write(std::string_view piece);
  void end();
  void when_drained(std::function<void()> callback);
  void when_gone(std::function<void()> callback) { on_gone_ = std::move(callback); }

 private:
  enum class Phase { idle, receiving, answering, streaming, leaving, closed };

  void read();
  void receive(std::string_view& bytes);
  void receive_buffered();
  void admit_head_of(std::string_view rest);
  void count_body(std::size_t bytes);
  void dispatch();
  std::string& head_of(const Response& response, bool is_stream);
  void finish();
  void send(std::string_view bytes);
  void flush();
  void watch();
  std::size_t unsent() const { return out_.size() - out_start_; }

  Commons& commons_;
  Socket socket_;
  const bool is_surplus_;  // It is past the limit of connections.
  Phase phase_ = Phase::idle;
  std::uint32_t events_ = 0;
  std::uint64_t serial_ = 0;
  Request request_;
  RequestParser parser_{request_};
  std::size_t body_bytes_ = 0;  // Its part of Commons::buffered_bytes.
  bool keeps_alive_ = true;
  bool is_chunked_ = true;
  bool wants_no_body_ = false;  // A HEAD request.
  bool has_peer_ended_ = false;
  std::string in_;  // What has arrived, and the parser has not used.
  std::string out_;
  std::size_t out_start_ = 0;
  Duration since_{};  // The start of the phase, or of the wait to send.
  std::size_t moved_bytes_ = 0;
  std::function<void()> on_drained_;
  std::function<void()> on_gone_;
};

}  // namespace taskbag::http
