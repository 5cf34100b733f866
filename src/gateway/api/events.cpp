#include <fmt/core.h>

#include <algorithm>

#include "gateway/cluster_watch.h"
#include "gateway/job_feed.h"
#include "gateway/parts.h"
#include "view/job_view.h"
#include "view/machine_view.h"

namespace taskbag::gateway {

namespace {

constexpr Duration tick = std::chrono::seconds(1);
constexpr unsigned ticks_per_comment = 10;  // Proxies close a stream that is silent for long.

std::string event(std::string_view name, const Json& data = Json::object()) {
  return fmt::format("event: {}\ndata: {}\n\n", name, data.text());
}

pb::Request list_workers() {
  pb::Request request;
  request.mutable_list_workers();
  return request;
}

// Each change is read from the bag once, and written to all the streams. With no stream, nothing is read.
class Events {
 public:
  explicit Events(const Context& context)
      : bag_(*context.bag),
        tokens_(context.tokens),
        jobs_(bag_, {.wants = [this](std::uint64_t id) { return is_followed(0) || is_followed(id); },
                     .on_job = [this](const pb::JobSummary& job) { send(event("job", job_json(job)), job.id()); },
                     .on_forgotten =
                         [this](std::uint64_t id) { send(event("forgotten", Json::object().set("id", id)), id); }}),
        cluster_(context.loop, bag_, [this](const Json& nodes) { send(event("cluster", nodes)); }),
        tick_(context.loop, [this] { tend(); }) {
    bag_.on_connect.emplace_back([this] { reset(); });
    bag_.on_push.emplace_back([this](const pb::Reply& reply) { hear(reply.changes()); });
  }

  void follow(const Call& call) {
    Stream stream{call.exchange, call.token->hash};
    if (const auto name = call.query("job")) {
      return with_job(bag_, call.exchange, std::string(*name), [this, stream](const pb::JobSummary& job) {
        open(job.id(), stream, event("job", job_json(job)));
      });
    }
    if (!bag_.is_up()) throw http::Refusal(503, "The bag does not answer.");
    cluster_.look();
    open(0, stream, "");
    last_workers_.clear();  // The newcomer may read a state that lasts too briefly to be sent.
  }

  ClusterWatch& cluster() { return cluster_; }

 private:
  struct Stream {
    http::Exchange exchange;
    std::string token;
  };

  bool is_followed(std::uint64_t job) const { return streams_.contains(job); }

  void open(std::uint64_t job, const Stream& stream, const std::string& first) {
    // The header keeps nginx from holding events back.
    stream.exchange.begin({200, "text/event-stream", event("reset") + first, "X-Accel-Buffering: no\r\n"});
    streams_.emplace(job, stream);
    if (!tick_.pending()) tick_.after(tick);
  }

  void write(const Stream& stream, std::string_view text) const {
    tokens_.is_valid(stream.token) ? stream.exchange.write(text) : stream.exchange.end();
  }

  // To those who follow everything, and to those who follow that job.
  void send(const std::string& text, std::uint64_t job = 0) const {
    for (auto [each, end] = streams_.equal_range(job); each != end; ++each) write(each->second, text);
    if (job != 0) send(text);
  }

  void hear(const pb::Changes& changes) {
    if (!is_followed(0)) return;
    if (changes.queues()) send(event("queues"));
    // What workers are busy with changes with the jobs and the queues.
    are_workers_stale_ |= changes.workers() || changes.queues() || !changes.jobs().empty();
    read_workers();
  }

  void read_workers() {
    if (is_reading_workers_ || !std::exchange(are_workers_stale_, false)) return;
    is_reading_workers_ = true;
    bag_.request_here(list_workers(), [this](pb::Reply& reply) {
      is_reading_workers_ = false;
      const std::string text = event("workers", workers_json(reply.workers()));
      if (reply.has_workers() && std::exchange(last_workers_, text) != text) send(text);
      read_workers();
    });
  }

  // What changed while the gateway was away is not known.
  void reset() {
    is_reading_workers_ = false;
    last_workers_.clear();
    for (const auto& [job, stream] : streams_) {
      write(stream, event("reset"));
      if (job != 0) jobs_.read(job);
    }
    if (is_followed(0)) cluster_.look();
  }

  void tend() {
    const std::string_view comment = ++ticks_ % ticks_per_comment == 0 ? ":\n\n" : "";
    for (const auto& [job, stream] : streams_) write(stream, comment);
    std::erase_if(streams_, [](const auto& entry) { return !entry.second.exchange.is_open(); });
    if (is_followed(0)) cluster_.look();
    if (!streams_.empty()) tick_.after(tick);
  }

  BagLink& bag_;
  const Tokens& tokens_;
  std::multimap<std::uint64_t, Stream> streams_;  // By the job that each follows, or 0 for everything.
  JobFeed jobs_;
  ClusterWatch cluster_;
  bool are_workers_stale_ = false;
  bool is_reading_workers_ = false;
  std::string last_workers_;
  unsigned ticks_ = 0;
  net::Timer tick_;
};

}  // namespace

Part add_events(const Context& context) {
  const auto events = std::make_shared<Events>(context);
  const auto workers = [&bag = *context.bag](Call& call) {
    bag.ask(call.exchange, list_workers(), [exchange = call.exchange](pb::Reply& reply) {
      exchange.respond(json_response(workers_json(reply.workers())));
    });
  };
  const auto cluster = [&watch = events->cluster()](Call& call) { watch.answer(call.exchange); };
  context.router.add({"GET", "/v1/workers", Right::read, "", {}, workers});
  context.router.add({"GET", "/v1/cluster", Right::read, "", {}, cluster});
  context.router.add({"GET", "/v1/events", Right::read, "", {"job"}, std::bind_front(&Events::follow, &*events)});
  return events;
}

}  // namespace taskbag::gateway
