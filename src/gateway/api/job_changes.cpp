#include <fmt/core.h>

#include <deque>

#include "client/line.h"
#include "client/loop_thread.h"
#include "gateway/job_feed.h"
#include "gateway/job_request.h"
#include "gateway/parts.h"
#include "taskbag/future.h"
#include "view/job_view.h"

namespace taskbag::gateway {

namespace {

constexpr std::size_t ample_bytes = 64 * MiB;

// A few bytes can stand for millions of tasks. So jobs are drafted on another thread, one at a time, and only while
// the bag keeps up.
class Submissions {
 public:
  explicit Submissions(const Context& context) : loop_(context.loop), bag_(*context.bag) {}

  void add(Call& call) {
    pb::Request request;
    add_idempotency_key(request, call);
    std::erase_if(waiting_, [](const Submission& each) { return !each.exchange.is_open(); });
    waiting_.push_back({call.exchange, std::move(request), std::move(call.request.body)});
    draft_next();
  }

 private:
  struct Submission {
    http::Exchange exchange;
    pb::Request request;
    std::string body;
  };

  void draft_next() {
    if (is_drafting_ || waiting_.empty() || unanswered_bytes_ > ample_bytes) return;
    is_drafting_ = true;
    if (!thread_) thread_.emplace(drafting_.emplace());
    const auto next = std::make_shared<Submission>(std::move(waiting_.front()));
    waiting_.pop_front();
    drafting_->post([this, next] {
      using Drafted = Outcome<workflow::Draft>;
      const auto drafted = std::make_shared<Drafted>(Drafted::of([&] { return draft_job(next->body); }));
      loop_.post([this, next, drafted] {
        is_drafting_ = false;
        next->exchange.attempt([&] { submit(*next, drafted->value()); });
        draft_next();
      });
    });
  }

  void submit(Submission& submission, workflow::Draft& draft) {
    std::size_t bytes = 0;
    std::size_t tasks = 0;
    for (const pb::Tasks& part : draft.parts) {
      bytes += part.cells().data().size() + part.steps().data().size() + part.count();
      tasks += part.count();
    }
    Json created = Json::object().set("name", draft.spec.name()).set("total", tasks);
    created.set("warnings", Json::array_of(draft.warnings));
    pb::Submit::Job& job = *submission.request.mutable_submit()->add_jobs();
    *job.mutable_spec() = std::move(draft.spec);
    job.set_parts(draft.parts.size());
    unanswered_bytes_ += bytes;
    const auto answer = [this, bytes, created, exchange = submission.exchange](pb::Reply& reply) {
      exchange.attempt([&] {
        const std::uint64_t id = client::check(reply).number();
        http::Response response = json_response(Json(created).set("id", id), 201);
        response.headers = fmt::format("Location: /v1/jobs/{}\r\n", id);
        exchange.respond(response);
      });
      unanswered_bytes_ -= bytes;
      draft_next();
    };
    bag_.request(std::move(submission.request), answer, std::move(draft.parts));
  }

  net::Loop& loop_;
  BagLink& bag_;
  std::deque<Submission> waiting_;
  bool is_drafting_ = false;
  std::size_t unanswered_bytes_ = 0;
  std::optional<net::Loop> drafting_;
  std::optional<client::LoopThread> thread_;
};

// Sends a retry or a cancel for the job that the path names, and answers with the job as it is afterwards.
void change(BagLink& bag, const Call& call, pb::Request write) {
  add_idempotency_key(write, call);
  with_job(bag, call.exchange, call.path("job"), [&bag, write, exchange = call.exchange](const pb::JobSummary& job) {
    pb::Request request = write;
    request.has_retry() ? request.mutable_retry()->set_job(job.id()) : request.mutable_cancel()->set_job(job.id());
    bag.ask(exchange, std::move(request), [&bag, exchange, id = job.id()](pb::Reply&) {
      with_job(bag, exchange, id, [exchange](const auto& now) { exchange.respond(json_response(job_json(now))); });
    });
  });
}

void forget(BagLink& bag, const Call& call) {
  with_job(bag, call.exchange, call.path("job"), [&bag, exchange = call.exchange](const pb::JobSummary& job) {
    if (job.ended() == 0) throw http::Refusal(409, fmt::format("Job {} has not ended. Cancel it first.", job.id()));
    pb::Request request;
    request.set_forget(job.id());
    bag.ask(exchange, std::move(request),
            [exchange, job](pb::Reply&) { exchange.respond(json_response(job_json(job))); });
  });
}

}  // namespace

Part add_job_changes(const Context& context) {
  const auto submissions = std::make_shared<Submissions>(context);
  BagLink& bag = *context.bag;
  const auto retry = [&bag](Call& call) {
    pb::Request request;
    request.mutable_retry();
    change(bag, call, std::move(request));
  };
  const auto cancel = [&bag](Call& call) {
    pb::Request request;
    request.mutable_cancel()->set_drain(call.integer("drain", 0, 1) == 1);
    change(bag, call, std::move(request));
  };
  context.router.add({"POST", "/v1/jobs", Right::submit, "", {}, std::bind_front(&Submissions::add, &*submissions)});
  context.router.add({"POST", "/v1/jobs/{job}/retry", Right::control, "", {}, retry});
  context.router.add({"POST", "/v1/jobs/{job}/cancel", Right::control, "", {"drain"}, cancel});
  context.router.add({"DELETE", "/v1/jobs/{job}", Right::submit, "", {}, std::bind_front(forget, std::ref(bag))});
  return submissions;
}

}  // namespace taskbag::gateway
