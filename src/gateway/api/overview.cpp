#include <algorithm>
#include <numeric>

#include "gateway/job_feed.h"
#include "gateway/parts.h"
#include "gateway/stages.h"
#include "view/job_view.h"

namespace taskbag::gateway {

namespace {

// docs/limits.md lists the first six.
constexpr std::uint32_t most_listed = 300;
constexpr std::uint32_t most_grouped = 2'000'000;
constexpr std::size_t most_edges = 8'000'000;
constexpr long most_at_once = 8;
constexpr long most_ended_at_once = 1;  // The server holds only a few archived jobs.
constexpr std::size_t id_bytes = 200;
constexpr std::uint32_t small_job = 1000;
// Some milliseconds of either loop. On a busy server each page waits for a sync.
constexpr std::uint32_t rows_per_page = 8000;

Json stage_json(const Stage& stage) {
  Json entry = Json::object().set("name", stage.name);
  entry.set("total", std::accumulate(stage.counts.begin(), stage.counts.end(), 0U));
  for (int state = 0; const std::uint32_t count : stage.counts) entry.set(state_name(pb::State(state++)), count);
  entry.set("first_level", stage.first_level).set("last_level", stage.last_level);
  return entry.set("parents", Json::array_of(stage.parents));
}

bool starts_a_sweep(const pb::ResultPage& page) {
  return !page.columns().empty() && std::ranges::all_of(page.rows(), [](const pb::ResultPage::Row& row) {
    return row.parents().empty() && row.step().id() == std::to_string(row.result().task() + 1);
  });
}

// One request. It reads a page at a time, and whatever it waits for holds it, so it ends if its client goes.
class Overview : public std::enable_shared_from_this<Overview> {
 public:
  Overview(const Context& context, http::Exchange exchange, pb::JobSummary job, Part ticket)
      : context_(context),
        exchange_(std::move(exchange)),
        job_(std::move(job)),
        ticket_(std::move(ticket)),
        stride_(std::max((job_.total() + most_listed - 1) / most_listed, 1U)) {}

  void read_from(std::uint32_t first) {
    ask(first, first == 0 ? small_job : rows_per_page, [this, first](const pb::ResultPage& page) {
      // A sweep is one stage, whose counts the job has already.
      if (first == 0 && page.next() != 0 && stride_ > 1 && starts_a_sweep(page)) return sample();
      for (const pb::ResultPage::Row& row : page.rows()) {
        if (stages_.tasks() == job_.total()) return group();  // It has grown since.
        if (stages_.tasks() % stride_ == 0) list(stages_.tasks(), row);
        stages_.add(row);
      }
      const bool has_room = stages_.tasks() < most_grouped && stages_.edges() < most_edges;
      page.next() != 0 && has_room ? read_from(page.next()) : group();
    });
  }

 private:
  void ask(std::uint32_t first, std::uint32_t limit, std::function<void(const pb::ResultPage&)> then) {
    pb::Request request;
    pb::ListResults& list = *request.mutable_list_results();
    list.set_job(job_.id());
    list.set_from(first);
    list.set_limit(limit);
    list.set_with_parents(true);
    context_.bag->ask(exchange_, std::move(request),
                      [self = shared_from_this(), then = std::move(then)](pb::Reply& reply) { then(reply.results()); });
  }

  void list(std::uint32_t index, const pb::ResultPage::Row& row) {
    const pb::Result& result = row.result();
    const bool ran_here = result.origin_job() == 0;
    Json task = Json::object().set("index", index).set("task", row.step().id().substr(0, id_bytes));
    task.set("state", state_name(result.state())).set("started", Json::time(ran_here ? result.started() : 0));
    listed_.push_back(task.set("ended", Json::time(ran_here ? result.ended() : 0)));
  }

  // The replies come in order.
  void sample() {
    for (std::uint32_t index = 0; index < job_.total(); index += stride_) {
      ask(index, 1, [this, index](const pb::ResultPage& page) {
        for (const pb::ResultPage::Row& row : page.rows()) list(index, row);
        if (index + stride_ < job_.total()) return;
        Stage all;
        std::ranges::copy(job_.counts(), all.counts.begin());
        respond({all}, job_.total());
      });
    }
  }

  void group() {
    if (!exchange_.is_open()) return;
    if (!stages_.work()) return context_.loop.post([self = shared_from_this()] { self->group(); });
    for (std::uint32_t index = 0; stride_ == 1 && index < listed_.size(); ++index) {
      listed_[index].set("level", stages_.level(index)).set("parents", Json::array_of(stages_.parents(index)));
    }
    respond(stages_.result(), stages_.tasks());
  }

  void respond(const std::vector<Stage>& stages, std::uint32_t covered) const {
    Json all = Json::array();
    for (const Stage& stage : stages) all.add(stage_json(stage));
    Json body = Json::object().set("total", job_.total()).set("covered", covered).set("stride", stride_);
    exchange_.respond(json_response(body.set("tasks", Json::array_of(listed_)).set("stages", all)));
  }

  const Context& context_;
  const http::Exchange exchange_;
  const pb::JobSummary job_;
  const Part ticket_;
  const std::uint32_t stride_;
  std::vector<Json> listed_;
  Stages stages_;
};

// Each overview of a large job holds a copy of one of these while it is under way.
struct Tickets {
  Part take(const pb::JobSummary& job) const {
    if (job.total() <= small_job) return nullptr;
    const Part& ticket = job.ended() != 0 ? ended : live;
    if (ticket.use_count() <= (job.ended() != 0 ? most_ended_at_once : most_at_once)) return ticket;
    throw http::Refusal(429, "The gateway is busy with the overviews of other large jobs.");
  }

  Part live = std::make_shared<char>();
  Part ended = std::make_shared<char>();
};

}  // namespace

Part add_overview(const Context& context) {
  const auto tickets = std::make_shared<Tickets>();
  const auto overview = [&context, tickets](Call& call) {
    with_job(*context.bag, call.exchange, call.path("job"),
             [&context, tickets, exchange = call.exchange](const pb::JobSummary& job) {
               std::make_shared<Overview>(context, exchange, job, tickets->take(job))->read_from(0);
             });
  };
  context.router.add({"GET", "/v1/jobs/{job}/overview", Right::read, "", {}, overview});
  return nullptr;
}

}  // namespace taskbag::gateway
