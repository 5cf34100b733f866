#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "cli/submission.h"
#include "client/location.h"
#include "server/worker_service.h"
#include "view/json.h"
#include "workflow/part_writer.h"

namespace taskbag::cli {

namespace {

struct Lease {
  pb::Attempt attempt;
  std::string location;
};

Lease own_lease() {
  const char* variable = std::getenv("TASKBAG_LEASE");
  std::istringstream text(variable == nullptr ? "" : variable);
  std::uint64_t job = 0;
  std::uint32_t task = 0;
  std::uint32_t attempt = 0;
  char colon = 0;
  Lease lease;
  if (!std::getline(text >> job >> colon >> task >> colon >> attempt >> colon, lease.location, '\0'))
    refuse(
        "taskbag add works only inside a running task, which has TASKBAG_LEASE. To make a new job, use taskbag "
        "submit.");
  lease.attempt.set_job(job);
  lease.attempt.set_task(task);
  lease.attempt.set_attempt(attempt);
  return lease;
}

// A worker's own key will do only if it is an admin key. Else the job may have passed one to its tasks.
std::string key_for_adding(const Arguments& arguments, const std::filesystem::path& of_worker) {
  if (net::read_access(of_worker).scope == pb::ADMIN) return of_worker;
  if (const Address passed = bag_address(arguments); !passed.access.empty()) return passed.access;
  throw Error(
      ErrorCode::denied,
      fmt::format("This task's worker has only a worker key ({}), which cannot add tasks. Start the worker with "
                  "access.json, or submit the job with --env TASKBAG_ACCESS=FILE.",
                  of_worker.string()));
}

Arguments in_own_bag(Arguments arguments, const Lease& lease) {
  if (!arguments.has("--dir") && !arguments.has("--access")) {
    const Address address = client::parse_location(lease.location);
    if (address.access.empty()) {
      arguments.values["--dir"] = {address.directory};
    } else {
      arguments.values["--access"] = {key_for_adding(arguments, address.access)};
    }
  }
  if (!bag_exists(arguments)) refuse("This task's bag is not in {}. Name it with --dir.", arguments.text("--dir"));
  return arguments;
}

// Each task becomes a step that carries its own directory and variables. The server numbers those without an id.
std::vector<pb::Tasks> as_steps(const bag::Job& job, const std::string& group, bool is_sweep) {
  workflow::PartWriter writer;
  for (TaskIndex task = 0; task < job.tasks().size(); ++task) {
    pb::Step step = server::describe_task(job, task, true);
    if (!group.empty()) {
      step.set_id(group + "/" + step.id());
    } else if (is_sweep) {
      step.clear_id();
    }
    pb::Command& command = *step.mutable_command();
    command.set_directory(job.spec().directory());
    auto variables = job.spec().env();
    variables.MergeFrom(command.env());
    *command.mutable_env() = std::move(variables);
    writer.end_task(append_step(writer.part(), job, task, step));
  }
  return writer.finish();
}

Exit run(const Arguments& arguments, Console& console) {
  const Lease lease = own_lease();
  if (arguments.list("WORKFLOW").size() > 1) refuse("Add one workflow at a time.");
  const workflow::Draft draft = std::move(draft_jobs(arguments, console).front().draft);
  if (draft.spec.has_webhook()) refuse(R"(Added tasks are no job of their own. Remove "webhook:".)");
  const bag::Job job = as_job(draft);
  std::vector<pb::Tasks> parts = as_steps(job, arguments.text("--name"), !arguments.has("WORKFLOW"));

  BagClient bag(in_own_bag(arguments, lease), console);
  workflow::stage_inputs(draft.staged_inputs);
  pb::Request request;
  pb::Submit::Job& entry = *request.mutable_submit()->add_jobs();
  *entry.mutable_adder() = lease.attempt;
  entry.mutable_spec()->set_name(draft.spec.name());
  *entry.mutable_spec()->mutable_policies() = draft.spec.policies();
  entry.set_parts(parts.size());
  bag.call(std::move(request), std::move(parts));
  if (arguments.json()) console.out(Json::object().set("added", job.tasks().size()).line());
  return Exit::ok;
}

}  // namespace

Command add_command() {
  constexpr std::array<std::string_view, 21> of_tasks{
      "WORKFLOW",  "--range",   "--lines",     "--csv",    "--param",  "--null",     "--shell",
      "--retries", "--timeout", "--cores",     "--memory", "--gpus",   "--resource", "--env",
      "--replay",  "--site",    "--input-dir", "--url",    "--method", "--header",   "--body"};
  std::vector<Option> options = job_options();
  std::erase_if(options, [&](const Option& option) { return std::ranges::count(of_tasks, option.key()) == 0; });
  options.push_back({"--name", "GROUP", "Make the tasks' ids PARENT/GROUP/ID, and not PARENT/ID"});
  return {
      "add",   "Inside a task: add tasks to its job. They start when it has ended ok, and its dependants wait for them",
      options,
      R"(
  ls chunks/* | taskbag add --lines - --retries 2 -- ./map {}
  taskbag add refine.yaml)",     run,
      true};
}

}  // namespace taskbag::cli
