#include "sandbox/file_line.h"

#include "client/location.h"
#include "net/unix_socket.h"
#include "os/host.h"

namespace taskbag::sandbox {

namespace {

Error broken() { return {ErrorCode::unreachable, "The connection for files broke."}; }

}  // namespace

FileLine::FileLine(const Address& address, ClientId worker) : address_(client::locate(address)), worker_(worker) {}

void FileLine::send(const pb::FileRequest& request, const std::stop_token& stop) {
  if (!search_ && !local_) connect();
  wait([&] { return is_up_; }, stop);
  link().send(request);
  ++unanswered_;
}

pb::FileReply FileLine::receive(const std::stop_token& stop) {
  wait([&] { return !replies_.empty(); }, stop);
  pb::FileReply reply = std::move(replies_.front());
  replies_.pop_front();
  --unanswered_;
  if (reply.error_code() == 0) return reply;
  if (unanswered_ > 0) hang_up();
  throw Error(static_cast<ErrorCode>(reply.error_code()), reply.error());
}

void FileLine::hang_up() {
  search_.reset();
  local_.reset();
  failure_.reset();
  replies_.clear();
  is_up_ = false;
  unanswered_ = 0;
}

void FileLine::connect() {
  pb::Request request;
  pb::Hello& hello = *request.mutable_hello() = client::hello_from(os::random_id(), pb::WORK);
  hello.set_files_for(number(worker_));
  if (!address_.access.empty()) {
    search_.emplace(loop_, net::read_access(address_.access), hello,
                    client::LeaderSearch::Handlers{.on_reply = [this](pb::Reply& reply) { greet(reply); },
                                                   .on_lost = [this] { fail(broken()); },
                                                   .on_refused = [this](const Error& error) { fail(error); }});
    return;
  }
  os::Fd socket = net::connect_to(address_.directory);
  if (!socket) throw broken();
  const auto on_frame = [this](std::string_view frame) {
    pb::Reply reply;
    net::decode(frame, reply) ? greet(reply) : fail(broken());
  };
  local_.emplace(loop_, std::move(socket),
                 net::Link::Handlers{on_frame, [this](const std::string&) { fail(broken()); }});
  local_->send(request);
}

void FileLine::greet(const pb::Reply& reply) {
  if (reply.has_failure()) return fail(client::error_in(reply));
  if (!reply.has_welcome()) return;
  if (std::exchange(is_up_, true)) return fail(broken());  // Another node leads now.
  link().set_handlers(
      {[this](std::string_view frame) { take(frame); }, [this](const std::string&) { fail(broken()); }});
}

void FileLine::take(std::string_view frame) {
  if (!frame.empty() && !net::decode(frame, replies_.emplace_back())) fail(broken());
}

void FileLine::fail(const Error& error) {
  if (!failure_) failure_ = error;
}

void FileLine::wait(const std::function<bool()>& done, const std::stop_token& stop) {
  const auto is_over = [&] { return failure_ || stop.stop_requested() || done(); };
  if (!is_over()) {
    const std::stop_callback wake(stop, [this] { loop_.post([] {}); });
    loop_.run_until(is_over);
  }
  if (!failure_ && !stop.stop_requested()) return;
  const Error error = stop.stop_requested() ? Error(ErrorCode::expired, "The task was called off.") : *failure_;
  hang_up();
  throw Error(error);
}

}  // namespace taskbag::sandbox
