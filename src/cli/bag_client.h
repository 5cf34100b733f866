#pragma once

#include <functional>
#include <initializer_list>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "cli/console.h"
#include "cli/host.h"
#include "client/node_logs.h"
#include "client/session.h"

namespace taskbag::cli {

using client::LogCursor;
using client::OutputVisitor;

// A command's connection to its bag, which it creates and serves itself if need be. Its methods block.
class BagClient {
 public:
  BagClient(const Arguments& arguments, Console& console, std::optional<Duration> time_limit = {});

  // The newest job of that name, or else the one with that id. Throws `unknown_name`.
  pb::JobSummary find_job(const std::string& name);
  // By name alone.
  std::optional<pb::JobSummary> newest_named(const std::string& name);
  std::vector<pb::JobSummary> find_jobs(const std::vector<std::string>& names);
  void for_each_page(pb::ListResults request, const std::function<void(pb::ResultPage&)>& visit);
  void for_each_result(pb::ListResults request, const std::function<void(pb::ResultPage::Row&)>& visit);
  // These two come with their reasons.
  std::vector<pb::ResultPage::Row> first_tasks(const pb::JobSummary& job, pb::State state, std::uint32_t limit);
  pb::ResultPage::Row find_task(const pb::JobSummary& job, const std::string& task_id);
  // Reads the tasks' logs to their present ends. With one task, it returns a cursor to go on from.
  LogCursor read_log(pb::ReadLog request, const OutputVisitor& visit, LogCursor cursor = {});
  // Whether some node could not give its part of a log. It has been named on stderr.
  bool missed_output() const { return !nodes_with_gaps_.empty(); }

  pb::Reply call(pb::Request request, std::vector<pb::Tasks> staged = {});
  bool has_daemon() const { return session_.welcome().is_daemon(); }
  // A command line for the user, which acts on this very job.
  std::string hint(std::string_view command, const pb::JobSummary& job);
  std::string hint(std::string_view command) const;
  // With no server it repeats this command's slots and resources, which the job does not record.
  std::string retry_hint(const pb::JobSummary& job);

  // Runs another loop on a new thread. What it throws comes out of this client's loop.
  std::thread run_beside(net::Loop& other);

  Host& host() { return host_; }
  net::Loop& loop() { return loop_; }
  client::Session& session() { return session_; }

  std::function<void()> on_connect;  // After the first time.
  std::function<void(const pb::Progress&)> on_progress;

 private:
  LogCursor read_from_nodes(const pb::LogPage& page, const OutputVisitor& visit, LogCursor cursor);

  std::string bag_option_;
  std::string machine_options_;
  Host host_;
  net::Loop loop_;
  client::Session session_;
  Console& console_;
  std::optional<client::NodeLogs> node_logs_;
  std::set<std::string> nodes_with_gaps_;
};

// For commands that take a JOB: without a bag they throw `unknown_name`, and make none.
Arguments with_bag(const Arguments& arguments);

// All of the job's tasks if there are no states.
pb::ListResults results_of(const pb::JobSummary& job, std::initializer_list<pb::State> states = {});

}  // namespace taskbag::cli
