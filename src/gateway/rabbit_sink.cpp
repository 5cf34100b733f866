#include "bag/strings.h"
#include "client/location.h"
#include "gateway/sink.h"
#include "rabbit/publisher.h"

namespace taskbag::gateway {

namespace {

// What an unconfirmed task costs beside its payload.
constexpr std::size_t overhead_bytes = 512;

class RabbitSink final : public Sink {
 public:
  RabbitSink(net::Loop& loop, const Address& address, std::function<void(const std::string&)> on_notice)
      : publisher_(loop, client::with_patience(address, std::chrono::seconds(3))),
        on_notice_(std::move(on_notice)),
        look_(loop, [this] { look(); }) {
    look_.after(std::chrono::seconds(1));
  }

  void put(const Call& call, const std::string& queue, const pb::Strings& payloads, const PutOptions& options,
           Created created) override {
    if (call.request.header("idempotency-key")) {
      throw http::Refusal(501,
                          "RabbitMQ cannot recognise a request that is sent again, so this gateway takes no "
                          "Idempotency-Key.",
                          "Idempotency-Key");
    }
    if (!is_up()) throw http::Refusal(503, "The broker takes no tasks now. Nothing was changed.");
    const auto count = static_cast<std::size_t>(payloads.sizes_size());
    const std::size_t bytes = payloads.data().size() + count * overhead_bytes;
    if (bytes > http::limits::buffered_bytes) throw http::Refusal(413, "For RabbitMQ, send this batch in parts.");
    if (unconfirmed_bytes_ + bytes > http::limits::buffered_bytes) throw http::Refusal(429, "The broker is behind.");

    const auto put = std::make_shared<Put>(Put{call.exchange, created, count, bytes});
    bag::StringReader reader(payloads);
    for (std::size_t i = 0; i < count; ++i) {
      const QueueTaskId id =
          publisher_.put(queue, reader.next(), options, [this, put](const Error* error) { confirm(*put, error); });
      if (i == 0) put->first = id;
    }
    unconfirmed_bytes_ += bytes;
    publisher_.connection().flush_soon();
  }

  bool is_up() const override { return publisher_.connection().is_open() && !publisher_.connection().obstacle(); }

 private:
  struct Put {
    http::Exchange exchange;
    Created created;
    std::size_t count;
    std::size_t bytes;
    QueueTaskId first = 0;
    std::size_t ended = 0;
  };

  void confirm(Put& put, const Error* error) {
    if (error != nullptr) {
      const bool is_clients = error->code() == ErrorCode::bad_input || error->code() == ErrorCode::full;
      put.exchange.respond(is_clients
                               ? http::problem(*error)
                               : http::problem(503, "The broker has not confirmed it. It may or may not be stored."));
    }
    if (++put.ended < put.count) return;
    unconfirmed_bytes_ -= put.bytes;
    put.exchange.respond(put.created(put.first, put.count));
  }

  void look() {
    look_.after(std::chrono::seconds(1));
    if (std::exchange(was_up_, is_up()) == is_up()) return;
    const std::optional<Error>& obstacle = publisher_.connection().obstacle();
    on_notice_(is_up() ? "The gateway has reached its broker."
                       : std::string("The gateway cannot use its broker. ") + (obstacle ? obstacle->what() : ""));
  }

  mutable rabbit::Publisher publisher_;
  std::function<void(const std::string&)> on_notice_;
  std::size_t unconfirmed_bytes_ = 0;
  bool was_up_ = true;
  net::Timer look_;
};

}  // namespace

std::unique_ptr<Sink> rabbit_sink(net::Loop& loop, const Address& address,
                                  std::function<void(const std::string&)> on_notice) {
  return std::make_unique<RabbitSink>(loop, address, std::move(on_notice));
}

}  // namespace taskbag::gateway
