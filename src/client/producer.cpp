#include "taskbag/producer.h"

#include "bag/strings.h"
#include "client/taker.h"

namespace taskbag {

namespace {

constexpr std::size_t batch_bytes = 512 * KiB;
constexpr std::size_t window_bytes = 8 * MiB;

}  // namespace

struct Producer::State {
  // Sends at once if nothing is on its way. Otherwise tasks gather until that is answered, or they make a good batch.
  void send_if_due() {
    const std::uint64_t gathered = put - sent;
    if (gathered == 0 || error) return;
    const std::size_t bytes = batch.data().size();
    if (sent != durable && gathered * 2 < window && bytes < batch_bytes) return;
    pb::Request request;
    request.set_after(sent != durable ? last_request : 0);
    *request.mutable_put() = settings;
    request.mutable_put()->mutable_payloads()->Swap(&batch);
    batch.mutable_data()->reserve(std::min(bytes, batch_bytes));
    sent = put;
    bytes_on_the_way += bytes;
    last_request = connection.session().request(std::move(request), [this, gathered, bytes](pb::Reply& reply) {
      ++answers;
      bytes_on_the_way -= bytes;
      if (reply.has_failure() && !error) error = client::error_in(reply);
      if (!error) durable += gathered;
      send_if_due();
      connection.notify();
    });
    ++requests;
  }

  void check() {
    if (connection.failures() != failures && answers != requests) {
      if (!error) error = connection.last_failure();
      answers = requests;  // The session has dropped them.
    }
    failures = connection.failures();
    if (error) throw Error(*error);
  }

  template <class Condition>
  void wait(client::Connection::Lock& lock, Condition condition) {
    check();
    if (condition()) return;
    connection.wait(lock, [&] { return condition() || error || connection.failures() != failures; });
    check();
  }

  std::shared_ptr<client::Taker> owner;
  client::Connection& connection;
  pb::Put settings;
  std::uint64_t window = 0;
  pb::Strings batch;
  std::uint64_t put = 0;  // Tasks that have got as far as each of these three.
  std::uint64_t sent = 0;
  std::uint64_t durable = 0;
  std::size_t bytes_on_the_way = 0;
  std::uint64_t requests = 0;
  std::uint64_t answers = 0;
  std::uint64_t last_request = 0;
  std::uint64_t failures = 0;
  std::optional<Error> error;
};

Producer::Producer(Client& client, std::string_view queue, const PutOptions& options, std::uint64_t window)
    : state_(std::make_unique<State>(State{.owner = client.taker_,
                                           .connection = client.taker_->connection(),
                                           .settings = client::empty_put(queue, options),
                                           .window = std::max<std::uint64_t>(window, 1)})) {}

Producer::~Producer() {
  State& state = *state_;
  auto lock = state.connection.lock();
  // Its callbacks must not outlive it, so it waits for every answer, even after an error.
  state.connection.wait(
      lock, [&] { return state.answers == state.requests || state.connection.failures() != state.failures; });
}

void Producer::put(std::string_view payload) {
  client::check_payload(payload);
  State& state = *state_;
  auto lock = state.connection.lock();
  state.wait(lock, [&] { return state.put - state.durable < state.window && state.bytes_on_the_way < window_bytes; });
  bag::append(state.batch, payload);
  ++state.put;
  state.send_if_due();
}

void Producer::flush() {
  State& state = *state_;
  auto lock = state.connection.lock();
  state.wait(lock, [&, put = state.put] { return state.durable >= put; });
}

std::uint64_t Producer::durable() const {
  const auto lock = state_->connection.lock();
  return state_->durable;
}

}  // namespace taskbag
