#include "cli/scattered_output.h"

#include <algorithm>

#include "cluster/survey.h"

namespace taskbag::cli {

namespace {

// Empty if it cannot be told. Then all output counts as scattered.
std::string serving_node(BagClient& bag) {
  const pb::Welcome& welcome = bag.session().welcome();
  cluster::Survey survey(net::read_access(bag.host().address().access),
                         {welcome.nodes().begin(), welcome.nodes().end()});
  survey.take();
  const auto leader = survey.leader();
  return leader && survey.status_of(*leader)->epoch() == welcome.epoch() ? leader->name() : "";
}

void read_job(BagClient& bag, const pb::JobSummary& job, const OutputVisitor& visit) {
  try {
    bag.for_each_page(results_of(job), [&](const pb::ResultPage& page) {
      pb::ReadLog request;
      request.set_job(job.id());
      request.set_all_attempts(true);
      for (const pb::ResultPage::Row& row : page.rows()) {
        // The output of a kept result belongs to the job that it came from.
        if (row.result().origin_job() == 0) request.add_tasks(row.result().task());
      }
      bag.read_log(std::move(request), visit);
    });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unknown_name) throw;  // Else it has been forgotten meanwhile.
  }
}

}  // namespace

void read_scattered_output(BagClient& bag, const std::function<void(std::uint64_t, const pb::Output&)>& visit) {
  if (bag.session().welcome().nodes().empty()) return;
  const std::string leader = serving_node(bag);
  pb::Request request;
  for (bool has_more = true; has_more;) {
    pb::ListJobs& list = *request.mutable_list_jobs();
    const pb::Jobs page = bag.call(request).jobs();
    for (const pb::JobSummary& job : page.jobs()) {
      list.set_before(job.id());
      if (std::ranges::count(job.log_nodes(), leader) == job.log_nodes_size()) continue;
      read_job(bag, job, std::bind_front(visit, job.id()));
    }
    has_more = page.more();
  }
}

}  // namespace taskbag::cli
