#include "cli/command.h"

namespace taskbag::cli {

std::string Option::bare_names() const {
  std::string bare(names);
  std::erase_if(bare, [](char mark) { return mark == '[' || mark == ']' || mark == '.'; });
  return bare;
}

std::string Option::key() const {
  const std::string bare = bare_names();
  return bare.substr(bare.rfind(',') + 1);
}

std::vector<Command> all_commands() {
  return {run_command(),    submit_command(),    add_command(),     status_command(),    wait_command(),
          why_command(),    results_command(),   log_command(),     retry_command(),     cancel_command(),
          forget_command(), inspect_command(),   export_command(),  plan_command(),      put_command(),
          take_command(),   read_command(),      queue_command(),   call_command(),      collect_command(),
          server_command(), cluster_command(),   gateway_command(), dashboard_command(), token_command(),
          worker_command(), workers_command(),   fleet_command(),   backup_command(),    restore_command(),
          bench_command(),  completion_command()};
}

std::vector<Option> common_options() {
  return {{"--dir", "DIR", "The bag's directory (default: $TASKBAG_DIR, or else ./.taskbag)"},
          {"--access", "FILE", "A remote bag's access file, in place of --dir (default: $TASKBAG_ACCESS)"},
          {"--json", "", "Print one JSON document on stdout, and nothing else there"}};
}

}  // namespace taskbag::cli
