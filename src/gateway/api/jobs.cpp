#include <boost/algorithm/string/split.hpp>
#include <fmt/core.h>

#include <map>

#include "gateway/job_feed.h"
#include "gateway/parts.h"
#include "view/job_view.h"
#include "workflow/spelling.h"

namespace taskbag::gateway {

namespace {

constexpr std::int64_t usual_page = 100;
constexpr std::int64_t largest_page = 10'000;
constexpr Duration longest_wait = std::chrono::minutes(5);

std::uint32_t limit_in(const Call& call) { return call.integer("limit", 1, largest_page).value_or(usual_page); }

std::uint32_t states_in(const Call& call) {
  std::vector<std::string> asked;
  if (const auto list = call.query("state")) boost::split(asked, *list, [](char mark) { return mark == ','; });
  std::vector<std::string> names;
  names.reserve(pb::State_ARRAYSIZE);
  for (int state = 0; state < pb::State_ARRAYSIZE; ++state) names.emplace_back(state_name(pb::State(state)));
  std::uint32_t states = 0;
  for (const std::string& name : asked) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      throw http::Refusal(400, fmt::format(R"(There is no state "{:.80}". {})", name, workflow::suggest(name, names)),
                          "state");
    }
    states |= 1U << static_cast<unsigned>(found - names.begin());
  }
  return states;
}

void list_jobs(BagLink& bag, const Call& call) {
  pb::Request request;
  request.mutable_list_jobs()->set_before(call.integer("before", 1).value_or(0));
  request.mutable_list_jobs()->set_limit(limit_in(call));
  bag.ask(call.exchange, std::move(request), [exchange = call.exchange](pb::Reply& reply) {
    const std::vector<pb::JobSummary> jobs(reply.jobs().jobs().begin(), reply.jobs().jobs().end());
    exchange.respond(json_response(jobs_json(jobs).set("next", reply.jobs().more() ? Json(jobs.back().id()) : Json())));
  });
}

Json tasks_json(const pb::ResultPage& page, bool with_parents) {
  Json tasks = Json::array();
  for (const pb::ResultPage::Row& row : page.rows()) {
    Json task = task_json(row).set("index", row.result().task());
    task.set("reason", row.reason().empty() ? Json() : Json(row.reason())).set("stderr", row.result().tail());
    if (with_parents) task.set("parents", Json::array_of(row.parents()));
    tasks.add(task);
  }
  return Json::object().set("tasks", tasks).set("next", page.next() != 0 ? Json(page.next()) : Json());
}

void list_tasks(BagLink& bag, const Call& call) {
  pb::ListResults list;
  list.set_from(call.integer("from", 0, UINT32_MAX).value_or(0));
  list.set_limit(limit_in(call));
  list.set_states(states_in(call));
  list.set_with_parents(call.integer("parents", 0, 1) == 1);
  list.set_with_reasons(true);
  with_job(bag, call.exchange, call.path("job"), [&bag, list, exchange = call.exchange](const pb::JobSummary& job) {
    pb::Request request;
    *request.mutable_list_results() = list;
    request.mutable_list_results()->set_job(job.id());
    bag.ask(exchange, std::move(request), [exchange, with_parents = list.with_parents()](pb::Reply& reply) {
      exchange.respond(json_response(tasks_json(reply.results(), with_parents)));
    });
  });
}

// The requests that wait for jobs to end.
class Waiters {
 public:
  explicit Waiters(const Context& context)
      : loop_(context.loop),
        bag_(*context.bag),
        tokens_(context.tokens),
        feed_(bag_,
              {.wants = [this](std::uint64_t id) { return waiters_.contains(id); },
               .on_job =
                   [this](const pb::JobSummary& job) {
                     if (job.ended() != 0) answer_all(job.id(), json_response(job_json(job)));
                   },
               .on_forgotten =
                   [this](std::uint64_t id) { answer_all(id, http::problem(404, "The job has been forgotten.")); }}) {
    bag_.on_connect.emplace_back([this] {
      for (const auto& [id, waiting] : waiters_) feed_.read(id);
    });
  }

  void get(const Call& call) {
    const Duration wait = call.duration("wait", longest_wait).value_or(Duration());
    with_job(bag_, call.exchange, call.path("job"),
             [this, wait, exchange = call.exchange, token = call.token->hash](const pb::JobSummary& job) {
               if (job.ended() != 0 || wait == Duration()) return exchange.respond(json_response(job_json(job)));
               add(job.id(), {exchange, token}, wait);
             });
  }

 private:
  struct Waiter {
    http::Exchange exchange;
    std::string token;
    std::unique_ptr<net::Timer> deadline;
  };

  void add(std::uint64_t id, Waiter waiter, Duration wait) {
    const std::uint64_t serial = next_serial_++;
    waiter.exchange.when_gone([this, id, serial] { remove(id, serial); });
    waiter.deadline = std::make_unique<net::Timer>(loop_, [this, id, serial] { stop_waiting(id, serial); });
    waiter.deadline->after(wait);
    waiters_[id].emplace(serial, std::move(waiter));
  }

  void remove(std::uint64_t id, std::uint64_t serial) {
    waiters_[id].erase(serial);
    if (waiters_[id].empty()) waiters_.erase(id);
  }

  void stop_waiting(std::uint64_t id, std::uint64_t serial) {
    const Waiter& waiter = waiters_.at(id).at(serial);
    with_job(bag_, waiter.exchange, id,
             [this, exchange = waiter.exchange, token = waiter.token](const pb::JobSummary& job) {
               answer({exchange, token}, json_response(job_json(job)));
             });
    remove(id, serial);
  }

  void answer_all(std::uint64_t id, const http::Response& response) {
    const auto entry = waiters_.extract(id);
    if (!entry) return;
    for (const auto& [serial, waiter] : entry.mapped()) answer(waiter, response);
  }

  void answer(const Waiter& waiter, const http::Response& response) const {
    waiter.exchange.respond(tokens_.is_valid(waiter.token) ? response
                                                           : http::problem(401, "The token is no longer valid."));
  }

  net::Loop& loop_;
  BagLink& bag_;
  const Tokens& tokens_;
  std::map<std::uint64_t, std::map<std::uint64_t, Waiter>> waiters_;  // By job, and then by serial.
  std::uint64_t next_serial_ = 0;
  JobFeed feed_;
};

}  // namespace

Part add_jobs(const Context& context) {
  const auto waiters = std::make_shared<Waiters>(context);
  const auto bag = std::ref(*context.bag);
  context.router.add({"GET", "/v1/jobs", Right::read, "", {"before", "limit"}, std::bind_front(list_jobs, bag)});
  context.router.add({"GET", "/v1/jobs/{job}", Right::read, "", {"wait"}, std::bind_front(&Waiters::get, &*waiters)});
  const std::vector<std::string> paging{"from", "limit", "state", "parents"};
  context.router.add({"GET", "/v1/jobs/{job}/tasks", Right::read, "", paging, std::bind_front(list_tasks, bag)});
  return waiters;
}

}  // namespace taskbag::gateway
