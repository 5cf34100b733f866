#include <fmt/format.h>

#include <array>
#include <map>

#include "gateway/parts.h"
#include "view/job_view.h"

namespace taskbag::gateway {

namespace {

// A scrape must not cost as much as the bag's whole history.
constexpr std::size_t jobs_counted = 10'000;

// Prometheus's text format, version 0.0.4.
class Exposition {
 public:
  // The samples that follow belong to it.
  Exposition& family(std::string_view name, std::string_view help) {
    name_ = fmt::format("taskbag_{}", name);
    text_ +=
        fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, name.ends_with("_total") ? "counter" : "gauge");
    return *this;
  }
  void sample(std::uint64_t value, std::string_view labels = {}) {
    text_ += labels.empty() ? fmt::format("{} {}\n", name_, value) : fmt::format("{}{{{}}} {}\n", name_, labels, value);
  }
  http::Response response() const { return {200, "text/plain; version=0.0.4; charset=utf-8", text_}; }

 private:
  std::string name_;
  std::string text_;
};

// A name has no control characters, so it is escaped as in JSON. One that is not UTF-8 is spelled in hex, which keeps
// such names apart.
std::string label(std::string_view name, std::string_view value) {
  const std::string text = Json::payload(value).text();
  return text.starts_with('"') ? fmt::format("{}={}", name, text)
                               : fmt::format(R"({}="0x{:02x}")", name, fmt::join(std::as_bytes(std::span(value)), ""));
}

// One request for the metrics, which asks the bag for one page after another.
class Scrape : public std::enable_shared_from_this<Scrape> {
 public:
  Scrape(const Context& context, http::Exchange exchange) : context_(context), exchange_(std::move(exchange)) {}

  void start() { context_.bag != nullptr&& context_.bag->is_up() ? ask_for_queues() : answer(false); }

 private:
  void ask(pb::Request request, void (Scrape::*then)(const pb::Reply&)) {
    context_.bag->request(std::move(request), [self = shared_from_this(), then](pb::Reply& reply) {
      if (!self->exchange_.is_open()) return;
      reply.has_failure() ? self->answer(false) : std::invoke(then, self, reply);
    });
  }

  void ask_for_queues() {
    pb::Request request;
    request.mutable_list_queues()->set_with_emptied(true);
    if (!queues_.empty()) request.mutable_list_queues()->set_after(queues_.back().name());
    ask(std::move(request), &Scrape::take_queues);
  }

  void take_queues(const pb::Reply& reply) {
    queues_.insert(queues_.end(), reply.queues().queues().begin(), reply.queues().queues().end());
    reply.queues().more() ? ask_for_queues() : ask_for_jobs(0);
  }

  void ask_for_jobs(std::uint64_t before) {
    pb::Request request;
    request.mutable_list_jobs()->set_before(before);
    ask(std::move(request), &Scrape::take_jobs);
  }

  void take_jobs(const pb::Reply& reply) {
    for (const pb::JobSummary& job : reply.jobs().jobs()) {
      ++jobs_[job.ended() == 0 ? "unfinished" : all_ok({&job, 1}) ? "ok" : "not_ok"];
      for (int state = 0; state < job.counts_size(); ++state) tasks_.at(state) += job.counts(state);
      ++job_count_;
    }
    if (reply.jobs().more() && job_count_ < jobs_counted) return ask_for_jobs(reply.jobs().jobs().rbegin()->id());
    pb::Request request;
    request.mutable_list_workers();
    ask(std::move(request), &Scrape::take_workers);
  }

  void take_workers(const pb::Reply& reply) {
    for (const pb::Workers::Worker& worker : reply.workers().workers()) ++workers_[worker.state()];
    answer(true);
  }

  void answer(bool knows_bag) const {
    Exposition out;
    const bool is_up = context_.bag != nullptr ? knows_bag : context_.sink.is_up();
    out.family("up", "Whether the gateway reaches its bag or broker.").sample(is_up ? 1 : 0);
    out.family("http_connections", "This gateway's open connections.").sample(context_.server.connections());
    out.family("http_responses_total", "This gateway's responses.");
    for (const int hundreds : {2, 3, 4, 5}) {
      out.sample(context_.server.responses(hundreds), fmt::format(R"(code="{}xx")", hundreds));
    }
    if (knows_bag) {
      write_queues(out);
      write_work(out);
    }
    exchange_.respond(out.response());
  }

  void write_queues(Exposition& out) const {
    using Queue = pb::Queues::Queue;
    const auto write = [&](std::uint64_t (Queue::*figure)() const, std::string_view more_labels = {}) {
      for (const Queue& queue : queues_)
        out.sample((queue.*figure)(), label("queue", queue.name()).append(more_labels));
    };
    out.family("queue_tasks", "A queue's tasks.");
    write(&Queue::ready, R"(,state="ready")");
    write(&Queue::delayed, R"(,state="delayed")");
    write(&Queue::running, R"(,state="running")");
    write(&Queue::dead, R"(,state="dead")");
    out.family("queue_answers", "The answers that a queue keeps.");
    write(&Queue::answers);
    out.family("queue_bytes", "The size of a queue's payloads.");
    write(&Queue::bytes);
    out.family("queue_put_total", "Tasks put on a queue.");
    write(&Queue::put);
    out.family("queue_finished_total", "Tasks of a queue that were finished.");
    write(&Queue::finished);
  }

  void write_work(Exposition& out) const {
    out.family("jobs", "Jobs, among the newest 10,000.");
    for (const auto& [state, count] : jobs_) out.sample(count, label("state", state));
    out.family("job_tasks", "The tasks of those jobs.");
    for (std::size_t state = 0; state < tasks_.size(); ++state) {
      out.sample(tasks_.at(state), label("state", state_name(static_cast<pb::State>(state))));
    }
    out.family("workers", "Workers and consumers.");
    for (const auto& [state, count] : workers_) out.sample(count, label("state", state));
    const pb::Welcome& welcome = context_.bag->welcome();
    out.family("nodes", "The servers that the bag has, up or not.").sample(std::max(welcome.nodes_size(), 1));
    out.family("epoch", "It rises with each restart or failover.").sample(welcome.epoch());
  }

  const Context& context_;
  http::Exchange exchange_;
  std::vector<pb::Queues::Queue> queues_;
  std::size_t job_count_ = 0;
  std::map<std::string, std::uint64_t> jobs_{{"unfinished", 0}, {"ok", 0}, {"not_ok", 0}};
  std::array<std::uint64_t, pb::State_ARRAYSIZE> tasks_{};
  std::map<std::string, std::uint64_t> workers_{
      {"idle", 0}, {"busy", 0}, {"draining", 0}, {"set_aside", 0}, {"away", 0}};
};

}  // namespace

Part add_metrics(const Context& context) {
  const auto scrape = [&context](Call& call) { std::make_shared<Scrape>(context, call.exchange)->start(); };
  context.router.add({"GET", "/metrics", Right::read, "", {}, scrape, true});
  return nullptr;
}

}  // namespace taskbag::gateway
