#include "rabbit/connection.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>

#include "client/patience.h"
#include "os/host.h"
#include "os/text.h"
#include "rabbit/channel.h"

namespace taskbag::rabbit {

namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;

constexpr unsigned fatal_silence = 4;  // In half heartbeats.

// Spread, so that the clients of a broker that restarts do not all come at once.
Duration backoff(unsigned failures) {
  const Duration longest = std::min<Duration>(20ms * (1U << std::min(failures, 10U)), 2s);
  return longest / 2 + Duration(os::random_id() % static_cast<std::uint64_t>(longest.count() / 2));
}

Error farewell(const amqp_connection_close_t& close, bool is_logging_in) {
  const std::string words(text_of(close.reply_text));
  if (is_logging_in && close.reply_code == AMQP_ACCESS_REFUSED) {
    return {ErrorCode::denied, "it refused the login. Check the user and the password in the URL"};
  }
  if (is_logging_in && close.reply_code == AMQP_NOT_ALLOWED) {
    return {ErrorCode::denied, words + ". Check the vhost in the URL, and the user's permissions there"};
  }
  return {ErrorCode::unreachable, words};
}

amqp_table_entry_t capability(std::string_view name) {
  return {bytes_of(name), {AMQP_FIELD_KIND_BOOLEAN, {.boolean = 1}}};
}

}  // namespace

Connection::Connection(net::Loop& loop, const Address& address, std::string role, Handlers handlers)
    : loop_(loop),
      url_(Url::parse(address.broker)),
      first_patience_(std::min<Duration>(address.first_patience.value_or(10s), address.time_limit.value_or(forever))),
      role_(std::move(role)),
      handlers_(std::move(handlers)),
      obstacle_(std::in_place, ErrorCode::unreachable, url_.name() + " has not answered yet."),
      redial_(loop, [this] { dial(); }),
      login_limit_(loop,
                   [this] {
                     const std::string time = os::format_duration(url_.connection_timeout);
                     fail({ErrorCode::unreachable, "it did not answer within " + time});
                   }),
      beat_(loop, [this] { beat(); }),
      flush_(loop, [this] { flush(); }) {
  redial_.after({});
}

void Connection::flush() {
  if (stream_ && !out_.empty()) stream_->send(out_);
}

void Connection::await_open(std::unique_lock<std::mutex>& lock) {
  // However little patience there is, one attempt is made.
  client::wait_for(changed_, lock, forever, [&] { return is_open() || failures_ > 0; });
  client::wait_for(changed_, lock, first_patience_, [&] { return is_open() || is_refused(); });
  if (!is_open()) throw Error(*obstacle_);
}

void Connection::close(std::unique_lock<std::mutex>& lock, Duration patience) {
  if (is_open()) {
    send(AMQP_CONNECTION_CLOSE_METHOD, amqp_connection_close_t{.reply_code = AMQP_REPLY_SUCCESS});
    flush();
    stage_ = Stage::closing;
    client::wait_for(changed_, lock, patience, [&] { return stage_ == Stage::closed; });
  }
  stage_ = Stage::closing;
  fail({ErrorCode::unreachable, "this program has hung up"});
}

void Connection::dial() {
  stage_ = Stage::logging_in;
  login_limit_.after(url_.connection_timeout);
  try {
    dial_.emplace(loop_, url_.endpoint, failures_, [this] { greet(); });
  } catch (const Error& error) {
    fail({ErrorCode::unreachable, error.what()});
  }
}

void Connection::greet() {
  try {
    const auto on_drained = [this] {
      if (handlers_.on_drained) handlers_.on_drained();
    };
    stream_.emplace(loop_, dial_->socket(), url_.tls, Stream::Handlers{[this] { read(); }, on_drained});
    out_ = "AMQP\0\0\x09\x01"sv;
    flush();
  } catch (const Error& error) {
    fail(error);
  }
}

void Connection::read() {
  try {
    stream_->receive(in_);
    silent_beats_ = 0;
    std::string_view rest = in_;
    while (const std::optional<Frame> frame = take_frame(rest)) {
      if (frame->channel == 0) {
        if (frame->type == AMQP_FRAME_METHOD) handle(decoder_.method(frame->payload));
      } else if (is_open() && frame->channel <= channels_.size()) {
        channels_[frame->channel - 1]->handle(*frame, decoder_);
      }
    }
    in_.erase(0, in_.size() - rest.size());
  } catch (const Error& error) {
    fail(error);
  }
  if (handlers_.on_read && stage_ < Stage::closing) handlers_.on_read();
  flush();
}

void Connection::handle(const Method& method) {
  switch (method.id) {
    case AMQP_CONNECTION_START_METHOD:
      return log_in();
    case AMQP_CONNECTION_TUNE_METHOD:
      return tune(method.fields<amqp_connection_tune_t>());
    case AMQP_CONNECTION_OPEN_OK_METHOD:
      stage_ = Stage::open;
      failures_ = 0;
      login_limit_.cancel();
      for (Channel* channel : channels_) channel->open();
      return set_obstacle(std::nullopt);
    case AMQP_CONNECTION_BLOCKED_METHOD:
      return set_obstacle(Error(ErrorCode::unreachable,
                                fmt::format("{} takes no messages until its resource alarm is over: {}.", url_.name(),
                                            text_of(method.fields<amqp_connection_blocked_t>().reason))));
    case AMQP_CONNECTION_UNBLOCKED_METHOD:
      return set_obstacle(std::nullopt);
    case AMQP_CONNECTION_CLOSE_METHOD:
      send(AMQP_CONNECTION_CLOSE_OK_METHOD, amqp_connection_close_ok_t{});
      flush();
      throw farewell(method.fields<amqp_connection_close_t>(), stage_ == Stage::logging_in);
    case AMQP_CONNECTION_CLOSE_OK_METHOD:
      throw Error(ErrorCode::unreachable, "it hung up");
  }
}

void Connection::log_in() {
  std::array capabilities{capability("authentication_failure_close"), capability("basic.nack"),
                          capability("connection.blocked"), capability("consumer_cancel_notify"),
                          capability("publisher_confirms")};
  const std::string name = fmt::format("taskbag {} {}:{}", role_, os::host_name(), ::getpid());
  std::array<amqp_table_entry_t, 2> properties{{
      {bytes_of("connection_name"), {AMQP_FIELD_KIND_UTF8, {.bytes = bytes_of(name)}}},
      {bytes_of("capabilities"), {AMQP_FIELD_KIND_TABLE, {.table = {capabilities.size(), capabilities.data()}}}},
  }};
  const std::string secret = url_.logs_in_by_certificate ? "" : '\0' + url_.user + '\0' + url_.password;
  send(AMQP_CONNECTION_START_OK_METHOD,
       amqp_connection_start_ok_t{.client_properties = {properties.size(), properties.data()},
                                  .mechanism = bytes_of(url_.logs_in_by_certificate ? "EXTERNAL" : "PLAIN"),
                                  .response = bytes_of(secret),
                                  .locale = bytes_of("en_US")});
}

void Connection::tune(const amqp_connection_tune_t& offer) {
  frame_bytes_ = offer.frame_max == 0 ? largest_frame
                                      : std::clamp<std::uint32_t>(offer.frame_max, AMQP_FRAME_MIN_SIZE, largest_frame);
  const std::uint16_t heartbeat = url_.heartbeat_seconds.value_or(offer.heartbeat);
  send(AMQP_CONNECTION_TUNE_OK_METHOD, amqp_connection_tune_ok_t{offer.channel_max, frame_bytes_, heartbeat});
  send(AMQP_CONNECTION_OPEN_METHOD, amqp_connection_open_t{.virtual_host = bytes_of(url_.vhost)});
  half_heartbeat_ = heartbeat * 500ms;
  if (heartbeat > 0) beat_.after(half_heartbeat_);
}

// Beats are counted in place of time, so that a process that was suspended does not blame the broker.
void Connection::beat() {
  if (++silent_beats_ > fatal_silence) {
    return fail(
        {ErrorCode::unreachable, "it sent no heartbeat for " + os::format_duration(fatal_silence * half_heartbeat_)});
  }
  if (unsent() == 0) append_heartbeat(out_);
  flush();
  beat_.after(half_heartbeat_);
}

void Connection::fail(const Error& cause) {
  std::string_view clause = cause.what();
  if (clause.ends_with('.')) clause.remove_suffix(1);
  const Error error(is_open() ? ErrorCode::unreachable : cause.code(),
                    fmt::format("{} {}: {}.", is_open() ? "Lost" : "Cannot connect to", url_.name(), clause));
  stage_ = stage_ >= Stage::closing ? Stage::closed : Stage::down;
  dial_.reset();
  stream_.reset();
  in_.clear();
  out_.clear();
  for (net::Timer* timer : {&redial_, &login_limit_, &beat_}) timer->cancel();
  obstacle_ = error;
  if (stage_ == Stage::closed) return changed_.notify_all();
  redial_.after(backoff(failures_++));
  for (Channel* channel : channels_) channel->lose({error});
  set_obstacle(error);
}

void Connection::set_obstacle(std::optional<Error> obstacle) {
  obstacle_ = std::move(obstacle);
  changed_.notify_all();
  if (handlers_.on_change && stage_ < Stage::closing) handlers_.on_change();
}

}  // namespace taskbag::rabbit
