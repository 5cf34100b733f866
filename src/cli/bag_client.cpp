#include "cli/bag_client.h"

#include "cli/pipeline.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

std::string as_typed(const Arguments& arguments, std::string_view key) {
  std::string text;
  for (const std::string& value : arguments.list(key)) text += fmt::format(" {} {}", key, shell_word(value));
  return text;
}

pb::Request search_for(const std::string& job_name) {
  if (job_name.empty()) refuse("The job's name is empty.");
  pb::Request request;
  request.mutable_list_jobs()->set_name(job_name);
  return request;
}

}  // namespace

BagClient::BagClient(const Arguments& arguments, Console& console, std::optional<Duration> time_limit)
    : bag_option_(as_typed(arguments, "--dir") + as_typed(arguments, "--access")),
      machine_options_(as_typed(arguments, "--slots") + as_typed(arguments, "--provide")),
      host_(arguments, console, time_limit),
      session_(loop_, host_.address(),
               {.on_connect =
                    [this] {
                      if (on_connect) on_connect();
                    },
                .on_push =
                    [this](pb::Reply& reply) {
                      if (!on_progress || !reply.has_progress()) return;
                      session_.set_patience(Address().patience);  // One who follows a job sits out a restart.
                      on_progress(reply.progress());
                    }}),
      console_(console) {
  loop_.run_until([&] { return session_.connected(); });
}

pb::Reply BagClient::call(pb::Request request, std::vector<pb::Tasks> staged) {
  return session_.call(std::move(request), std::move(staged));
}

pb::JobSummary BagClient::find_job(const std::string& name) { return call(search_for(name)).jobs().jobs(0); }

std::optional<pb::JobSummary> BagClient::newest_named(const std::string& name) {
  try {
    pb::JobSummary job = find_job(name);
    return job.name() == name ? std::optional(std::move(job)) : std::nullopt;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unknown_name) throw;
    return std::nullopt;
  }
}

std::vector<pb::JobSummary> BagClient::find_jobs(const std::vector<std::string>& names) {
  std::vector<pb::Request> searches(names.size());
  std::ranges::transform(names, searches.begin(), search_for);
  std::vector<pb::JobSummary> jobs;
  std::set<std::uint64_t> ids;
  Pipeline(*this).call_each(std::move(searches), [&](const pb::Reply& reply) {
    if (ids.insert(reply.jobs().jobs(0).id()).second) jobs.push_back(reply.jobs().jobs(0));
  });
  return jobs;
}

void BagClient::for_each_page(pb::ListResults request, const std::function<void(pb::ResultPage&)>& visit) {
  pb::Request next;
  *next.mutable_list_results() = std::move(request);
  Pipeline pages(*this);
  for (pages.send(next); !pages.empty();) {
    pb::Reply reply = pages.receive();
    next.mutable_list_results()->set_from(reply.results().next());
    if (reply.results().next() != 0) pages.send(next);  // The server makes it during the visit.
    visit(*reply.mutable_results());
  }
}

void BagClient::for_each_result(pb::ListResults request, const std::function<void(pb::ResultPage::Row&)>& visit) {
  for_each_page(std::move(request), [&](pb::ResultPage& page) {
    for (pb::ResultPage::Row& row : *page.mutable_rows()) visit(row);
  });
}

std::vector<pb::ResultPage::Row> BagClient::first_tasks(const pb::JobSummary& job, pb::State state,
                                                        std::uint32_t limit) {
  pb::Request request;
  *request.mutable_list_results() = results_of(job, {state});
  request.mutable_list_results()->set_with_reasons(true);
  request.mutable_list_results()->set_limit(limit);
  const pb::Reply reply = call(std::move(request));
  return {reply.results().rows().begin(), reply.results().rows().end()};
}

pb::ResultPage::Row BagClient::find_task(const pb::JobSummary& job, const std::string& task_id) {
  pb::Request request;
  pb::ListResults& list = *request.mutable_list_results();
  list.set_job(job.id());
  list.set_task_id(task_id);
  list.set_with_commands(true);
  list.set_with_reasons(true);
  return call(std::move(request)).results().rows(0);
}

LogCursor BagClient::read_log(pb::ReadLog request, const OutputVisitor& visit, LogCursor cursor) {
  request.set_cursor(cursor.by_node[""]);
  while (!request.tasks().empty()) {
    pb::Request next;
    *next.mutable_read_log() = request;
    const pb::Reply reply = call(std::move(next));
    if (!reply.log().sources().empty()) return read_from_nodes(reply.log(), visit, std::move(cursor));
    for (const pb::Output& chunk : reply.log().chunks()) visit(chunk);
    request.mutable_tasks()->erase(request.tasks().begin(), request.tasks().begin() + reply.log().complete());
    request.set_cursor(reply.log().cursor());
  }
  return {.by_node = {{"", request.cursor()}}};
}

LogCursor BagClient::read_from_nodes(const pb::LogPage& page, const OutputVisitor& visit, LogCursor cursor) {
  if (!node_logs_) node_logs_.emplace(loop_, session_.welcome(), net::read_access(host_.address().access));
  const auto merge = std::make_shared<client::LogMerge>(page.sources(), std::move(cursor));
  while (!merge->drain(visit)) {
    const auto is_filled = std::make_shared<bool>();  // The loop may throw, and run again later.
    node_logs_->fill(merge, [is_filled] { *is_filled = true; });
    loop_.run_until([&] { return *is_filled; });
    for (const auto& [node, cause] : merge->gaps()) {
      if (!nodes_with_gaps_.insert(node).second) continue;
      console_.notice(fmt::format("Some output may be missing: the node {} holds a part of it, and {}.", node, cause));
    }
  }
  return merge->cursor();
}

std::string BagClient::hint(std::string_view command, const pb::JobSummary& job) {
  const bool name_will_do = !job.name().starts_with('-') && find_job(job.name()).id() == job.id();
  return fmt::format("{} {}", hint(command), name_will_do ? shell_word(job.name()) : std::to_string(job.id()));
}

std::string BagClient::hint(std::string_view command) const {
  return fmt::format("taskbag {}{}", command, bag_option_);
}

std::string BagClient::retry_hint(const pb::JobSummary& job) {
  return hint("retry", job) + (has_daemon() ? "" : machine_options_);
}

std::thread BagClient::run_beside(net::Loop& other) {
  return std::thread([this, &other] {
    try {
      other.run();
    } catch (const std::exception&) {
      loop_.post([failure = std::current_exception()] { std::rethrow_exception(failure); });
    }
  });
}

Arguments with_bag(const Arguments& arguments) {
  if (bag_exists(arguments)) return arguments;
  throw Error(ErrorCode::unknown_name,
              fmt::format(R"(There is no job "{}": {} holds no bag. Name the right one with --dir.)",
                          arguments.text("JOB"), bag_directory(arguments).string()));
}

pb::ListResults results_of(const pb::JobSummary& job, std::initializer_list<pb::State> states) {
  pb::ListResults request;
  request.set_job(job.id());
  for (const pb::State state : states) request.set_states(request.states() | 1U << static_cast<unsigned>(state));
  return request;
}

}  // namespace taskbag::cli
