#include "worker/worker.h"

#include "client/location.h"
#include "os/clock.h"
#include "os/text.h"
#include "worker/allocation_end.h"
#include "worker/guardian_process.h"
#include "worker/leases.h"
#include "worker/machine.h"
#include "worker/stage.h"

namespace taskbag::worker {

namespace {

using namespace std::chrono_literals;

// With more than this unreported, tasks that write are made to wait.
constexpr std::size_t backlog_with_server = 4 * MiB;
constexpr std::size_t backlog_without_server = 64 * MiB;
constexpr Duration patience_when_stopping = 2s;
constexpr Duration pause_after_refusal = 500ms;

}  // namespace

struct Worker::State {
  enum class Phase { working, draining, stopping, done };

  State(net::Loop& loop, const Address& address, Options worker_options);

  void join();
  void joined(const pb::Leases& outdated);
  void obey(pb::Orders& orders);
  void instruct(pb::Instructions instructions);
  void take(pb::TicketedEvents& events);
  void record(Ticket ticket, pb::Report::Event event);
  void report();
  void answered(pb::Reply& reply);
  void regulate_output();
  void wind_down(Phase next);
  void advance();
  void finish();
  void notice(const std::string& text) const;

  Options options;
  Phase phase = Phase::working;
  Leases leases;
  bool has_joined = false;    // Ever.
  bool is_joining = true;     // Reports wait until the server has said which leases are outdated.
  bool is_reporting = false;  // One report at a time keeps events in order, even if one is refused.
  bool must_report = false;   // Even with no events: that it drains, or what its cache holds.
  bool is_holding_output = false;
  std::string refusal;
  client::Session session;
  GuardianProcess guardian;  // Goes first, so the tasks are dead before the session's goodbye frees their leases.
  net::Timer advance_later;
  net::Timer refused;
  net::Timer idle;
  net::Timer give_up;
  std::optional<AllocationEnd> allocation_end;
};

Worker::State::State(net::Loop& loop, const Address& address, Options worker_options)
    : options(std::move(worker_options)),
      session(loop, address,
              {.on_connect = [this] { join(); },
               .on_push =
                   [this](pb::Reply& reply) {
                     if (reply.has_orders()) obey(*reply.mutable_orders());
                   },
               .on_failure =
                   [this](const Error& error) {
                     if (phase < Phase::stopping) throw Error(error);
                   },
               .on_waiting = [this](const Error& why) { notice(std::string(why.what()) + " Waiting for it."); }},
              pb::WORK),
      guardian(loop, [this](pb::TicketedEvents& events) { take(events); }),
      advance_later(loop, [this] { advance(); }),
      refused(loop, [this] { advance(); }),
      idle(loop,
           [this] {
             notice("No task for " + os::format_duration(*options.idle_timeout) + ", so the worker is leaving.");
             wind_down(Phase::draining);
           }),
      give_up(loop, [this] { finish(); }) {
  if (!options.allocation.empty() || options.ends_at) {
    allocation_end.emplace(loop, options.ends_at, std::bind_front(&Leases::record, &leases), [this] { advance(); });
  }
  pb::Instructions instructions;
  instructions.set_bag_directory(client::location_text(address));
  pb::Instructions::Capacity& capacity = *instructions.mutable_capacity();
  *capacity.mutable_resources() = options.resources.to_list();
  if (const std::int64_t gpus = options.resources[bag::Resources::gpus]; gpus > 0) {
    for (const std::string& id : gpu_ids(this_machine(), gpus)) capacity.add_gpu_ids(id);
  }
  guardian.send(instructions);
  if (options.stage) {
    options.stage->open(session.id(), {.to_guardian = [this](const pb::Instructions& next) { guardian.send(next); },
                                       .to_worker =
                                           [this](Ticket ticket, pb::Report::Event event) {
                                             record(ticket, std::move(event));
                                             advance_later.within({});
                                           }});
  }
  session.keep_alive();
  advance_later.after({});
}

void Worker::State::join() {
  is_joining = true;
  leases.forget_returned();
  pb::Request request;
  pb::Holder& holder = *request.mutable_join()->mutable_holder();
  holder.set_name(options.name);
  *holder.mutable_resources() = options.resources.to_list();
  holder.set_is_private(options.is_private);
  holder.set_is_sandboxed(options.stage != nullptr);
  if (options.stage) options.stage->server_forgot();
  holder.set_allocation(options.allocation);
  holder.set_plan(options.plan);
  holder.set_machine(options.machine);
  if (options.ends_at)
    request.mutable_join()->set_time_left(std::max<Duration>(*options.ends_at - os::uptime(), 1us).count());
  *request.mutable_join()->mutable_leases() = leases.list();
  session.request_here(std::move(request), [this](pb::Reply& reply) { joined(client::check(reply).outdated()); });
}

void Worker::State::joined(const pb::Leases& outdated) {
  is_joining = false;
  must_report = phase != Phase::working || options.stage;
  notice(std::exchange(has_joined, true) ? "Rejoined the server."
                                         : "Joined as " + options.name + " with " + options.resources.describe() + ".");
  pb::Orders orders;
  *orders.mutable_drop() = outdated.tasks();
  obey(orders);
  if (phase != Phase::working) return;
  pb::Request request;
  request.mutable_offer();
  session.request_here(std::move(request), [](pb::Reply& reply) { client::check(reply); });
}

void Worker::State::obey(pb::Orders& orders) {
  if (orders.drain() && phase == Phase::working) {
    notice("Draining: finishing the running tasks, and starting no more.");
    wind_down(Phase::draining);
  }
  pb::Instructions instructions;
  for (const Ticket ticket : leases.forget(orders.drop())) instructions.add_drop(ticket);
  instructions.set_revoke(orders.revoke());
  for (const pb::Assignment& assignment : orders.start()) {
    const Ticket ticket = leases.add(assignment.attempt());
    if (phase != Phase::working) leases.give_back(ticket);
    if (instructions.first_ticket() == 0) instructions.set_first_ticket(ticket);
  }
  if (phase == Phase::working) {
    instructions.mutable_jobs()->Swap(orders.mutable_jobs());
    instructions.mutable_start()->Swap(orders.mutable_start());
  }
  instruct(std::move(instructions));
  advance();
}

void Worker::State::instruct(pb::Instructions instructions) {
  options.stage ? options.stage->instruct(std::move(instructions)) : guardian.send(instructions);
}

void Worker::State::take(pb::TicketedEvents& events) {
  for (int i = 0; i < events.events_size(); ++i) {
    pb::Report::Event& event = *events.mutable_events(i);
    options.stage ? options.stage->observe(events.tickets(i), std::move(event))
                  : record(events.tickets(i), std::move(event));
  }
  advance();
}

void Worker::State::record(Ticket ticket, pb::Report::Event event) {
  allocation_end ? allocation_end->pass(ticket, std::move(event)) : leases.record(ticket, std::move(event));
}

void Worker::State::report() {
  if (!session.connected() || is_joining || is_reporting || refused.pending()) return;
  if (!leases.has_unreported() && !must_report) return;
  is_reporting = true;
  must_report = false;
  pb::Request request;
  *request.mutable_report() = leases.next_report();
  request.mutable_report()->set_draining(phase != Phase::working);
  if (options.stage) options.stage->describe_cache(*request.mutable_report());
  session.request(std::move(request), [this](pb::Reply& reply) { answered(reply); });
}

void Worker::State::answered(pb::Reply& reply) {
  is_reporting = false;
  // A disk may get room again, and a report whose receipt is gone does no harm if it is made twice.
  if (const auto code = static_cast<ErrorCode>(reply.failure().code());
      code == ErrorCode::full || code == ErrorCode::expired) {
    if (std::exchange(refusal, reply.failure().message()) != reply.failure().message()) {
      notice("Holding results until the server takes them. " + refusal);
    }
    refused.after(pause_after_refusal);
    return;
  }
  client::check(reply);
  refusal.clear();
  leases.report_taken();
  if (phase == Phase::stopping) give_up.after(patience_when_stopping);
  advance();
}

void Worker::State::regulate_output() {
  const bool hold = leases.unreported_bytes() > (session.connected() ? backlog_with_server : backlog_without_server);
  if (hold) advance_later.within(100ms);  // Nothing else would tell that the server has gone.
  if (std::exchange(is_holding_output, hold) == hold) return;
  pb::Instructions instructions;
  instructions.set_hold_output(hold);
  guardian.send(instructions);
}

void Worker::State::wind_down(Phase next) {
  if (next <= phase) return;
  phase = next;
  must_report = true;
  idle.cancel();
  pb::Instructions instructions;
  instructions.set_revoke(true);
  instructions.set_stop(phase == Phase::stopping);
  instruct(std::move(instructions));
  if (phase == Phase::stopping && allocation_end) allocation_end->has_come();
  if (phase == Phase::stopping) give_up.after(patience_when_stopping);
  advance_later.within({});
}

void Worker::State::advance() {
  if (!session.connected() && !std::exchange(is_joining, true)) {
    notice("Lost the server. Tasks go on, and their results are held until it is back.");
  }
  report();
  regulate_output();
  if (!leases.empty()) {
    idle.cancel();
  } else if (phase != Phase::working) {
    finish();
  } else if (options.idle_timeout && !idle.pending()) {
    idle.after(*options.idle_timeout);
  }
}

void Worker::State::finish() {
  if (std::exchange(phase, Phase::done) != Phase::done && options.on_done) options.on_done();
}

void Worker::State::notice(const std::string& text) const {
  if (options.on_notice) options.on_notice(text);
}

Worker::Worker(net::Loop& loop, const Address& address, Options options)
    : state_(std::make_unique<State>(loop, address, std::move(options))) {}

Worker::~Worker() = default;

ClientId Worker::id() const { return state_->session.id(); }

void Worker::drain() { state_->wind_down(State::Phase::draining); }

void Worker::stop() { state_->wind_down(State::Phase::stopping); }

}  // namespace taskbag::worker
