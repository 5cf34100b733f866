#include "taskbag/http.h"

#include <strings.h>

#include <algorithm>

#include "bag/resources.h"
#include "bag/strings.h"
#include "client/session.h"
#include "taskbag/limits.h"

namespace taskbag {

namespace {

constexpr std::size_t part_bytes = 512 * KiB;

Address in_a_bag(Address address) {
  if (address.broker.empty()) return address;
  throw Error(ErrorCode::bad_input, "HTTP tasks need a bag, and RabbitMQ has no jobs. Leave out the broker.");
}

pb::JobSpec spec_of(const HttpJobOptions& options) {
  pb::JobSpec spec;
  spec.set_name(options.name);
  spec.set_directory("/");
  spec.set_weight(1);
  spec.set_max_running(options.max_running);
  if (options.start_at) spec.set_start_at(to_micros(*options.start_at));
  if (options.lifetime && *options.lifetime != forever) spec.set_lifetime(options.lifetime->count());
  bag::Resources needs;
  needs.set(bag::Resources::cores, 1);
  pb::Policy& policy = *spec.add_policies();
  *policy.mutable_needs() = needs.to_list();
  policy.set_retries(options.retries);
  constexpr Duration longest = std::chrono::years(100);  // For `forever`, since 0 stands for the default.
  if (options.timeout) policy.set_timeout(std::min(*options.timeout, longest).count());
  return spec;
}

std::vector<pb::Tasks> parts_of(const std::vector<HttpCall>& calls) {
  std::vector<pb::Tasks> parts;
  for (std::size_t row = 0; const HttpCall& call : calls) {
    pb::Step step;
    step.set_id(std::to_string(++row));
    pb::HttpCall& http = *step.mutable_command()->mutable_http();
    http.set_method(call.method);
    http.set_url(call.url);
    http.mutable_headers()->Add(call.headers.begin(), call.headers.end());
    http.set_body(call.body);
    if (step.ByteSizeLong() > limits::payload_bytes) {
      throw Error(ErrorCode::bad_input, "Call " + step.id() + " is too large. Send less.");
    }
    if (parts.empty() || parts.back().steps().data().size() > part_bytes) parts.emplace_back();
    bag::append(*parts.back().mutable_steps(), step.SerializeAsString());
    parts.back().set_count(parts.back().count() + 1);
  }
  return parts;
}

HttpReply reply_in(pb::Result& result) {
  const pb::State state = result.state();
  pb::HttpReply& reply = *result.mutable_reply();
  const std::string otherwise = state == pb::CANCELLED ? "the job was cancelled" : "its worker was lost";
  return {.ok = state == pb::OK,
          .status = reply.status(),
          .headers = {reply.headers().begin(), reply.headers().end()},
          .body = std::move(*reply.mutable_body()),
          .cause = state == pb::OK || !result.detail().empty() ? result.detail() : otherwise,
          .is_passing = state != pb::OK && state != pb::CANCELLED && !result.is_final(),
          .retry_after = Duration(result.retry_after()),
          .attempts = result.attempt()};
}

}  // namespace

std::optional<std::string> HttpReply::header(std::string_view name) const {
  for (const std::string& line : headers) {
    if (line.find(':') != name.size() || ::strncasecmp(line.data(), std::string(name).c_str(), name.size()) != 0)
      continue;
    return line.substr(std::min(line.find_first_not_of(" \t", name.size() + 1), line.size()));
  }
  return std::nullopt;
}

struct HttpJobs::State {
  explicit State(Address address)
      : session(loop, in_a_bag(std::move(address)),
                {.on_connect = [this] { must_watch = true; },
                 .on_push =
                     [this](pb::Reply& reply) {
                       const pb::JobSummary& job = reply.progress().job();
                       if (JobId{job.id()} == awaited) has_ended = job.ended() != 0;
                     }}) {}

  net::Loop loop;
  client::Session session;
  JobId awaited{};
  bool must_watch = false;  // A watch lasts as long as its connection.
  bool has_ended = false;
};

HttpJobs::HttpJobs(Address address) : state_(std::make_unique<State>(std::move(address))) {}

HttpJobs::~HttpJobs() = default;

JobId HttpJobs::submit(const std::vector<HttpCall>& calls, const HttpJobOptions& options) {
  std::vector<pb::Tasks> parts = parts_of(calls);
  pb::Request request;
  pb::Submit::Job& job = *request.mutable_submit()->add_jobs();
  *job.mutable_spec() = spec_of(options);
  job.set_parts(parts.size());
  return JobId{state_->session.call(std::move(request), std::move(parts)).number()};
}

bool HttpJobs::wait(JobId job, std::optional<Duration> timeout) {
  State& state = *state_;
  state.awaited = job;
  state.has_ended = false;
  bool is_late = false;
  net::Timer deadline(state.loop, [&] { is_late = true; });
  if (timeout) deadline.after(*timeout);
  pb::Request request;
  request.mutable_watch()->set_job(number(job));
  do {
    state.session.call(request);
    state.must_watch = false;
    state.loop.run_until([&] { return state.has_ended || is_late || state.must_watch; });
  } while (!state.has_ended && !is_late);
  return state.has_ended;
}

std::vector<HttpReply> HttpJobs::replies(JobId job) {
  wait(job);
  std::vector<HttpReply> replies;
  pb::Request request;
  request.mutable_list_results()->set_job(number(job));
  do {
    pb::Reply page = state_->session.call(request);
    for (auto& row : *page.mutable_results()->mutable_rows()) replies.push_back(reply_in(*row.mutable_result()));
    request.mutable_list_results()->set_from(page.results().next());
  } while (request.list_results().from() != 0);
  return replies;
}

void HttpJobs::cancel(JobId job) {
  pb::Request request;
  request.mutable_cancel()->set_job(number(job));
  state_->session.call(std::move(request));
}

}  // namespace taskbag
