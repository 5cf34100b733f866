#include <algorithm>

#include "os/clock.h"
#include "rabbit/call_format.h"
#include "rabbit/inbox.h"
#include "rabbit/transport.h"

namespace taskbag::rabbit {

namespace {

using namespace std::chrono_literals;
using rpc::Status;

// An answer waits this long for those of the calls behind it, to share a write.
constexpr Duration gathering = 500us;

constexpr std::string_view redelivery =
    "Its server died, lost the broker, or held it for longer than RabbitMQ's consumer_timeout.";

class Station : public rpc::Station {
 public:
  Station(const Address& address, Size size)
      : size_(size),
        patience_(address.patience),
        connection_(loop_, address, "server", {.on_read = [this] { inbox_.wake(); }}) {
    std::unique_lock lock(loop_.mutex());
    connection_.await_open(lock);
  }

  ~Station() override {
    std::unique_lock lock(loop_.mutex());
    inbox_.drain(lock);
    connection_.close(lock, 1s);
  }

  void listen(const std::string& queue) override {
    check_queue_name(queue);
    std::unique_lock lock(loop_.mutex());
    inbox_.listen(lock, queue, patience_);
  }

  bool answer_next(const Handler& handler) override {
    std::unique_lock lock(loop_.mutex());
    const auto running = inbox_.start(lock);
    if (!running) return false;
    lock.unlock();

    const Duration start = os::uptime();
    const rpc::Request request = request_in(**running, start);
    rpc::Answer answer;
    if (request.timeout > Duration()) {
      handler(request, answer);
    } else {
      answer = {Status::expired, "", "The call's time ran out while it waited for its server."};
    }
    const Duration time_taken = os::uptime() - start;

    lock.lock();
    const Held call = inbox_.end(*running, time_taken);
    reply(call.delivery, std::move(answer));
    channel_.ack(call.delivery);
    // An acknowledgement costs the broker nearly as much as a call. The inbox soon sends those that can wait.
    if (inbox_.is_narrowed() || channel_.gathered_acks() >= size_.prefetch / 4) channel_.send_acks();
    if (!inbox_.has_waiting() || !inbox_.was_brief()) {
      connection_.flush();
    } else if (!flush_.pending()) {
      flush_.after(gathering);
    }
    return true;
  }

  void close() override {
    const std::scoped_lock lock(loop_.mutex());
    inbox_.close();
  }

 private:
  bool admits(const Delivery& call) {
    if (!call.is_redelivered) return true;
    // This goes first, so that a call whose answer breaks the channel does not come back for ever.
    channel_.ack(call);
    channel_.send_acks();
    const bool is_running_here = std::ranges::any_of(inbox_.running(), [&](const Held& running) {
      const Properties& theirs = running.delivery.properties;
      return theirs.reply_to == call.properties.reply_to && theirs.correlation_id == call.properties.correlation_id;
    });
    if (!is_running_here) reply(call, {Status::lost, "", std::string(redelivery)});
    return false;
  }

  void reply(const Delivery& call, rpc::Answer&& answer) {
    const std::string& queue = call.properties.reply_to;
    if (queue.empty()) return;
    Properties properties = properties_of(answer, call);
    if (channel_.is_open()) return channel_.publish({queue, properties, answer.body});
    unsent_.push_back({.routing_key = queue, .properties = std::move(properties), .body = std::move(answer.body)});
  }

  void send_unsent() {
    for (const Delivery& answer : std::exchange(unsent_, {})) {
      channel_.publish({answer.routing_key, answer.properties, answer.body});
    }
  }

  // As a new message, because one that is requeued looks as if it may have run. Should the acknowledgement be lost,
  // the original is declined, so only the copy runs.
  void give_back(const Held& call) {
    const rpc::Request request = request_in(call, os::uptime());
    Properties properties = properties_of(request);
    properties.correlation_id = call.delivery.properties.correlation_id;
    properties.reply_to = call.delivery.properties.reply_to;
    if (request.timeout > Duration()) channel_.publish({call.queue, properties, request.arguments});
    channel_.ack(call.delivery);
  }

  // So that a call can outlast the broker's consumer_timeout.
  void ack_long_calls() {
    const Duration now = os::uptime();
    for (const Held& call : inbox_.running()) {
      if (now - call.arrival > longest_hold) channel_.ack(call.delivery);
    }
  }

  const Size size_;
  const Duration patience_;
  net::Loop loop_;
  Connection connection_;
  Declarer declarer_{connection_};
  Inbox inbox_{
      loop_,
      thread_,
      connection_,
      {size_.threads, size_.prefetch},
      {.declare = [this](const std::string& queue, const auto& on_found,
                         const auto& on_failure) { declarer_.declare({call_queue(queue)}, on_found, on_failure); },
       .admits = [this](const Held& call) { return admits(call.delivery); },
       .give_back = [this](const Held& call) { give_back(call); },
       .on_open = [this] { send_unsent(); },
       .on_tick = [this] { ack_long_calls(); }}};
  Channel& channel_ = inbox_.channel();
  std::vector<Delivery> unsent_;  // Answers that were ready while the channel was closed.
  net::Timer flush_{loop_, [this] { connection_.flush(); }};
  client::LoopThread thread_{loop_};
};

}  // namespace

std::unique_ptr<rpc::Station> station(const Address& address, rpc::Station::Size size) {
  return std::make_unique<Station>(address, size);
}

}  // namespace taskbag::rabbit
