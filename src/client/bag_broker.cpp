#include <algorithm>

#include "bag/strings.h"
#include "client/bag_backend.h"
#include "client/bag_feed.h"
#include "client/taker.h"
#include "client/watches.h"

namespace taskbag::client {

namespace {

// However short the timeout, an answer that is there already counts, if the server says so within this time.
constexpr Duration shortest_await = std::chrono::seconds(1);

class BagBroker final : public Broker {
 public:
  explicit BagBroker(Address address)
      : connection_(std::move(address), {.on_ready =
                                             [this](const pb::Leases&) {
                                               taker_.on_ready();
                                               watches_.on_ready();
                                             },
                                         .on_push =
                                             [this](pb::Reply& reply) {
                                               reply.has_outcomes() ? watches_.on_push(reply.outcomes())
                                                                    : taker_.on_push(reply);
                                             },
                                         .on_failure = [this](const Error& error) { watches_.on_failure(error); }}) {}

  std::optional<QueueTaskId> put(std::string_view queue, std::string_view payload, const PutOptions& options,
                                 Duration timeout) override {
    pb::Request request;
    *request.mutable_put() = empty_put(queue, options);
    bag::append(*request.mutable_put()->mutable_payloads(), payload);
    const std::optional<pb::Reply> reply = call(std::move(request), timeout);
    return reply ? std::optional(reply->number()) : std::nullopt;
  }

  std::unique_ptr<Feed> feed(std::string_view queue, const PutOptions& options, std::uint64_t window,
                             Feed::Listener* listener) override {
    return std::make_unique<BagFeed>(connection_, watches_, empty_put(queue, options), window, listener);
  }

  std::vector<Taken> take(std::string_view queue, std::size_t most, Duration timeout) override {
    return taker_.take(std::string(queue), most, timeout);
  }

  std::optional<std::string> read(std::string_view queue, Duration timeout) override {
    return taker_.read(std::string(queue), timeout);
  }

  bool finish(std::string_view queue, std::span<const Lease> leases, const Results& results) override {
    pb::Settle settle;
    for (const Lease& lease : leases) add_lease(*settle.mutable_done(), lease);
    add_results(settle, leases.front().id, results);
    return end_leases(queue, std::move(settle));
  }

  bool fail(std::string_view queue, const Lease& lease, std::string_view reason) override {
    pb::Settle settle;
    add_lease(*settle.mutable_failed(), lease);
    settle.set_error(std::string(reason));
    return end_leases(queue, std::move(settle));
  }

  void give_back(std::string_view queue, const Lease& lease) override {
    bag::Numbers spans;
    add_lease(spans, lease);
    const auto lock = connection_.lock();
    connection_.give_back(std::string(queue), spans);
  }

  std::optional<Listed> await(std::string_view queue, QueueTaskId id, Duration timeout) override {
    if (id == UINT64_MAX) return Listed{.id = id, .stage = Stage::unknown};  // No range can hold it.
    std::optional<Listed> ended;
    std::optional<Error> failure;
    auto lock = connection_.lock();
    const auto watch = watches_.open({.queue = std::string(queue),
                                      .on_ended = [&](std::span<Listed> tasks) { ended = std::move(tasks.front()); },
                                      .on_failure = [&](const Error& error) { failure = error; }});
    watches_.add(watch, {bag::Range::of(id)});
    if (!connection_.wait(lock, [&] { return ended || failure; }, timeout) && connection_.session().connected()) {
      connection_.wait(
          lock, [&] { return watch->is_known || ended || failure; }, shortest_await - std::max(timeout, Duration()));
    }
    watches_.close(watch);
    if (failure) throw Error(*failure);
    return ended;
  }

  void forget(std::string_view queue, QueueTaskId id) override {
    pb::Request request;
    request.mutable_drop_answers()->set_queue(std::string(queue));
    bag::append(*request.mutable_drop_answers()->mutable_ranges(), bag::Range::of(id));
    call(std::move(request));
  }

  std::vector<Listed> list(std::string_view queue, const ListOptions& options) override {
    pb::Request request;
    pb::ListTasks& wanted = *request.mutable_list_tasks();
    wanted.set_queue(std::string(queue));
    wanted.set_from(options.from);
    for (const Stage stage : options.stages) wanted.set_stages(wanted.stages() | 1U << static_cast<unsigned>(stage));
    std::vector<Listed> tasks;
    while (tasks.size() < options.most) {
      wanted.set_limit(static_cast<std::uint32_t>(std::min<std::size_t>(options.most - tasks.size(), UINT32_MAX)));
      const pb::Reply reply = call(request).value();
      std::ranges::move(listed_in(reply.listed()), std::back_inserter(tasks));
      if (reply.listed().next() == 0) break;
      wanted.set_from(reply.listed().next());
    }
    return tasks;
  }

  std::vector<GroupMember> workers(std::string_view group) override {
    pb::Request request;
    request.mutable_list_workers();
    const pb::Reply reply = call(std::move(request)).value();
    std::vector<GroupMember> members;
    for (const pb::Workers::Worker& worker : reply.workers().workers()) {
      if (worker.holder().group() != group || worker.state() == "away") continue;
      members.push_back({worker.holder().name(), {worker.queues().begin(), worker.queues().end()}, worker.running()});
    }
    std::ranges::sort(members, {}, &GroupMember::name);
    return members;
  }

 private:
  std::optional<pb::Reply> call(pb::Request request, Duration timeout = forever) {
    auto lock = connection_.lock();
    return connection_.call(lock, std::move(request), timeout);
  }

  bool end_leases(std::string_view queue, pb::Settle settle) {
    settle.set_queue(std::string(queue));
    auto lock = connection_.lock();
    std::optional<pb::Reply> answer;
    connection_.settle(std::move(settle), [&](pb::Reply& reply) {
      answer = std::move(reply);
      connection_.notify();
    });
    connection_.wait(lock, [&] { return answer.has_value(); });
    return check(*answer).number() == 0;
  }

  Taker taker_{connection_};
  Watches watches_{connection_};
  Connection connection_;  // Last, so that its thread has stopped before what it calls is destroyed.
};

}  // namespace

std::shared_ptr<Broker> connect_to_bag(Address address) { return std::make_shared<BagBroker>(std::move(address)); }

}  // namespace taskbag::client
