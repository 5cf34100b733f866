#include <fmt/core.h>

#include "client/node_logs.h"
#include "gateway/job_feed.h"
#include "gateway/parts.h"
#include "os/text.h"

namespace taskbag::gateway {

namespace {

// One attempt's output on its way to a client. It reads a page when the last has left, and lives in its callbacks.
class LogStream : public std::enable_shared_from_this<LogStream> {
 public:
  LogStream(BagLink& bag, std::optional<client::NodeLogs>& nodes, http::Exchange exchange)
      : bag_(bag), nodes_(nodes), exchange_(std::move(exchange)) {}

  void find(std::uint64_t job, const std::string& task, std::optional<std::int64_t> attempt) {
    pb::Request request;
    request.mutable_list_results()->set_job(job);
    request.mutable_list_results()->set_task_id(task);
    bag_.ask(exchange_, std::move(request), [self = shared_from_this(), job, attempt](pb::Reply& reply) {
      const pb::Result& result = reply.results().rows(0).result();
      if (attempt > result.attempt()) {
        throw http::Refusal(404, fmt::format("That task has had {}.", os::counted(result.attempt(), "attempt")));
      }
      pb::ReadLog& read = *self->request_.mutable_read_log();
      read.set_job(job);
      read.add_tasks(result.task());
      read.set_attempt(attempt.value_or(std::max(result.attempt(), 1U)));  // Another may start between two pages.
      self->read_page();
    });
  }

 private:
  void read_page() {
    const auto self = shared_from_this();
    if (merge_) return nodes_->fill(merge_, [self] { self->exchange_.attempt([&] { self->send_merged(); }); });
    bag_.ask(exchange_, request_, [self](pb::Reply& reply) { self->receive(reply.log()); });
  }

  void receive(const pb::LogPage& page) {
    if (!page.sources().empty()) {
      merge_ = std::make_shared<client::LogMerge>(page.sources(), client::LogCursor());
      return read_page();
    }
    std::string text;
    for (const pb::Output& chunk : page.chunks()) text += chunk.data();
    request_.mutable_read_log()->set_cursor(page.cursor());
    send(text, page.complete() > 0);
  }

  void send_merged() {
    // Once the head has gone, only cutting the stream off can tell of a gap.
    if (has_begun_ && merge_->gaps().size() > gaps_told_) throw http::Refusal(503, "A node has gone down.");
    std::string text;
    const bool is_last = merge_->drain([&](const pb::Output& chunk) { text += chunk.data(); });
    send(text, is_last);
  }

  void send(std::string_view text, bool is_last) {
    if (!std::exchange(has_begun_, true)) exchange_.begin({200, "text/plain; charset=utf-8", "", headers()});
    exchange_.write(text);
    if (is_last) return exchange_.end();
    exchange_.when_drained([self = shared_from_this()] { self->read_page(); });
  }

  std::string headers() {
    std::string lines = "X-Content-Type-Options: nosniff\r\n";
    if (!merge_) return lines;
    for (const auto& [node, cause] : merge_->gaps()) {
      lines += fmt::format("Taskbag-Incomplete: {} {}\r\n", percent_encoded(node), cause);
      ++gaps_told_;
    }
    return lines;
  }

  BagLink& bag_;
  std::optional<client::NodeLogs>& nodes_;
  http::Exchange exchange_;
  pb::Request request_;
  std::shared_ptr<client::LogMerge> merge_;  // On a cluster.
  bool has_begun_ = false;
  std::size_t gaps_told_ = 0;
};

}  // namespace

Part add_logs(const Context& context) {
  const auto state = std::make_shared<std::optional<client::NodeLogs>>();
  std::optional<client::NodeLogs>& nodes = *state;
  BagLink& bag = *context.bag;
  bag.on_connect.emplace_back([&nodes, &bag, &loop = context.loop] {
    if (nodes || bag.address().access.empty()) return;
    nodes.emplace(loop, bag.welcome(), net::read_access(bag.address().access));
  });
  const auto read = [&nodes, &bag](Call& call) {
    with_job(
        bag, call.exchange, call.path("job"),
        [stream = std::make_shared<LogStream>(bag, nodes, call.exchange), task = call.path("task"),
         attempt = call.integer("attempt", 1)](const pb::JobSummary& job) { stream->find(job.id(), task, attempt); });
  };
  context.router.add({"GET", "/v1/jobs/{job}/tasks/{task}/log", Right::read, "", {"attempt"}, read});
  return state;
}

}  // namespace taskbag::gateway
