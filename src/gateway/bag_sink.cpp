#include <fmt/format.h>

#include "client/connection.h"
#include "gateway/sink.h"

namespace taskbag::gateway {

namespace {

constexpr std::size_t ample_bytes = 512 * KiB;

class BagSink final : public Sink {
 public:
  BagSink(net::Loop& loop, BagLink& bag) : loop_(loop), bag_(bag) {}

  void put(const Call& call, const std::string& queue, const pb::Strings& payloads, const PutOptions& options,
           Created created) override {
    Batch alone;
    add_idempotency_key(alone.request, call);
    // Times that count from now differ with each request.
    const bool is_alone =
        !alone.request.key().empty() || options.start_at || options.expires_at || payloads.data().size() >= ample_bytes;
    Batch& batch = is_alone ? alone : batches_[{queue, options.priority, options.retries}];
    if (batch.waiters.empty()) *batch.request.mutable_put() = client::empty_put(queue, options);
    pb::Strings& all = *batch.request.mutable_put()->mutable_payloads();
    all.mutable_sizes()->MergeFrom(payloads.sizes());
    all.mutable_data()->append(payloads.data());
    batch.waiters.push_back({call.exchange, static_cast<std::size_t>(payloads.sizes_size()), created});
    if (is_alone || all.data().size() + all.sizes_size() >= ample_bytes) return send(std::exchange(batch, {}));
    if (std::exchange(*is_due_, true)) return;
    loop_.post([this, due = std::weak_ptr(is_due_)] {
      if (due.expired()) return;
      *is_due_ = false;
      for (auto& [key, gathered] : std::exchange(batches_, {})) send(std::move(gathered));
    });
  }

  bool is_up() const override { return bag_.is_up(); }

 private:
  struct Waiter {
    http::Exchange exchange;
    std::size_t count;
    Created created;
  };
  struct Batch {
    pb::Request request;
    std::vector<Waiter> waiters;
  };

  void send(Batch batch) {
    if (batch.waiters.empty()) return;
    bag_.request(std::move(batch.request), [waiters = std::move(batch.waiters)](pb::Reply& reply) {
      QueueTaskId id = reply.number();
      for (const Waiter& waiter : waiters) {
        waiter.exchange.respond(reply.has_failure() ? http::problem(client::error_in(reply))
                                                    : waiter.created(id, waiter.count));
        id += waiter.count;
      }
    });
  }

  net::Loop& loop_;
  BagLink& bag_;
  std::map<std::tuple<std::string, int, std::uint32_t>, Batch> batches_;
  std::shared_ptr<bool> is_due_ = std::make_shared<bool>(false);  // Shared, so that a posted turn sees our end.
};

}  // namespace

std::unique_ptr<Sink> bag_sink(net::Loop& loop, BagLink& bag) { return std::make_unique<BagSink>(loop, bag); }

// An id is a string, since it may be too large for a JavaScript number.
http::Response task_created(QueueTaskId id, std::size_t /*count*/) {
  return {201, "application/json", fmt::format("{{\"id\":\"{}\"}}\n", id)};
}

}  // namespace taskbag::gateway
