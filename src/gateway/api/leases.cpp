#include <fmt/core.h>

#include <charconv>

#include "bag/id_set.h"
#include "bag/strings.h"
#include "gateway/long_polls.h"
#include "os/host.h"

// Each take is a borrower in the bag. A lease's id says all that it takes to settle it, so any gateway can.
namespace taskbag::gateway {

namespace {

using namespace std::chrono_literals;

constexpr int most_in_a_take = 1000;
constexpr Duration usual_lease = 30s;
constexpr Duration longest_lease = 24h;

struct LeaseId {
  static LeaseId parse(std::string_view text) {
    LeaseId id;
    std::string_view rest = text;
    const auto take = [&](auto& number, int base) {
      const char* end = std::from_chars(rest.begin(), rest.end(), number, base).ptr;
      rest = {std::min(end + 1, rest.end()), rest.end()};
    };
    take(id.borrower, 16);
    take(id.task, 10);
    take(id.attempt, 10);
    if (id.borrower != 0 && id.text() == text) return id;
    throw http::Refusal(400, fmt::format(R"("{:.80}" is not a lease. Use one that a take has given.)", text), "lease");
  }
  std::string text() const { return fmt::format("{:016x}-{}-{}", borrower, task, attempt); }

  std::uint64_t borrower = 0;
  QueueTaskId task = 0;
  std::uint32_t attempt = 0;
};

Duration lease_time_in(const Call& call) {
  const Duration time = call.duration("lease", longest_lease).value_or(usual_lease);
  if (time <= Duration()) throw http::Refusal(400, "lease: it must be longer than 0s.", "lease");
  return time;
}

http::Response taken(const pb::Delivery& delivery) {
  Json tasks = Json::array();
  bag::StringReader payloads(delivery.payloads());
  for (const auto& [ids, attempt] : bag::spans_in(delivery.spans())) {
    for (QueueTaskId id = ids.first; id < ids.end; ++id) {
      Json task = Json::object();
      task.set("id", std::to_string(id)).set("attempt", attempt);
      task.set("lease", LeaseId{delivery.borrower(), id, attempt}.text());
      tasks.add(task.set("payload", Json::payload(payloads.next())));
    }
  }
  return json_response(Json::object().set("tasks", tasks));
}

class Leases {
 public:
  explicit Leases(const Context& context) : bag_(*context.bag), polls_(context) {
    bag_.on_push.emplace_back([this](const pb::Reply& reply) {
      if (reply.has_delivery()) hand_out(reply.delivery());
    });
  }

  void take(const Call& call) {
    pb::Request stop;
    stop.mutable_borrow()->set_queue(call.path("queue"));
    stop.mutable_borrow()->set_borrower(os::random_id());
    pb::Request borrow = stop;
    borrow.mutable_borrow()->set_count(
        static_cast<std::uint32_t>(call.integer("count", 1, most_in_a_take).value_or(1)));
    borrow.mutable_borrow()->set_lease(lease_time_in(call).count());
    const auto start = [this, borrow](const LongPolls::Answer& answer) {
      bag_.request_here(borrow, unless_failed(answer));
    };
    const auto conclude = [this, stop](const LongPolls::Answer& answer) {
      bag_.request_here(stop, unless_failed(answer, [answer](pb::Reply&) { answer({204}); }));
    };
    polls_.open(call, std::to_string(stop.borrow().borrower()),
                {start, conclude, [this, stop] { bag_.request_here(stop); }});
  }

  void extend(const Call& call) {
    settle(call, [&](pb::Settle& settle, const bag::Span& lease) {
      bag::append(*settle.mutable_started(), lease);
      settle.set_extend(lease_time_in(call).count());
    });
  }

  void finish(const Call& call) {
    settle(call, [&](pb::Settle& settle, const bag::Span& lease) {
      bag::append(*settle.mutable_done(), lease);
      if (call.integer("empty_answer", 0, 1) != 1 && call.request.body.empty()) return;
      settle.add_answered(lease.ids.first);
      bag::append(*settle.mutable_answers(), call.request.body);
    });
  }

  void fail(const Call& call) {
    settle(call, [&](pb::Settle& settle, const bag::Span& lease) {
      bag::append(*settle.mutable_failed(), lease);
      const std::string& reason = call.request.body;
      settle.set_error(reason.empty() ? "Its worker gave no reason." : reason.substr(0, limits::tail_bytes));
    });
  }

 private:
  // Tasks that nobody is there to receive go back at no cost.
  void hand_out(const pb::Delivery& delivery) {
    if (polls_.answer(std::to_string(delivery.borrower()), taken(delivery))) return;
    pb::Request request;
    request.mutable_settle()->set_queue(delivery.queue());
    request.mutable_settle()->set_borrower(delivery.borrower());
    *request.mutable_settle()->mutable_returned() = delivery.spans();
    bag_.request(std::move(request), [](pb::Reply&) {});
  }

  // The queue is the path's, to which the token has shown its right. The bag looks for the lease only there.
  void settle(const Call& call, const std::function<void(pb::Settle&, const bag::Span&)>& fill) {
    const LeaseId lease = LeaseId::parse(call.path("lease"));
    pb::Request request;
    add_idempotency_key(request, call);
    request.mutable_settle()->set_queue(call.path("queue"));
    request.mutable_settle()->set_borrower(lease.borrower);
    fill(*request.mutable_settle(), {bag::Range::of(lease.task), lease.attempt});
    bag_.ask(call.exchange, std::move(request), [exchange = call.exchange](pb::Reply& reply) {
      exchange.respond(reply.number() == 0 ? http::Response{204}
                                           : http::problem(410,
                                                           "This queue has no such lease: it has run out, or its task "
                                                           "was finished or failed already. Nothing was changed."));
    });
  }

  BagLink& bag_;
  LongPolls polls_;
};

}  // namespace

Part add_leases(const Context& context) {
  const auto leases = std::make_shared<Leases>(context);
  const auto add = [&](const std::string& ending, std::vector<std::string> query,
                       void (Leases::*handler)(const Call&)) {
    context.router.add({"POST", "/v1/queues/{queue}/leases" + ending, Right::take, "{queue}", std::move(query),
                        std::bind_front(handler, leases.get())});
  };
  add("", {"wait", "lease", "count"}, &Leases::take);
  add("/{lease}/finish", {"empty_answer"}, &Leases::finish);
  add("/{lease}/extend", {"lease"}, &Leases::extend);
  add("/{lease}/fail", {}, &Leases::fail);
  return leases;
}

}  // namespace taskbag::gateway
