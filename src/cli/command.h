#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/arguments.h"
#include "cli/console.h"

namespace taskbag::cli {

enum class Exit { ok = 0, not_ok = 1, bad_input = 2, no_server = 3, interrupted = 130, output_closed = 141 };

// "--long", "-s,--long" or a positional "NAME". A name that ends in "..." can be given many times, and a positional in
// brackets can be left out. Arguments knows it by its last name, without those marks.
struct Option {
  std::string_view names;
  std::string_view value;  // What --help calls the value, or its choices as in "csv|jsonl". Empty for a flag.
  std::string_view help;

  bool is_positional() const { return !names.starts_with('-'); }
  bool is_required() const { return is_positional() && !names.starts_with('['); }
  bool repeats() const { return names.find("...") != std::string_view::npos; }
  std::string bare_names() const;
  std::string key() const;
};

// Parsing, --help and shell completion all follow from this.
struct Command {
  std::string_view name;
  std::string_view summary;
  std::vector<Option> options;
  std::string_view examples;
  Exit (*run)(const Arguments&, Console&) = nullptr;
  bool takes_program = false;  // After "--".
};

std::vector<Command> all_commands();
// Those that every command takes.
std::vector<Option> common_options();

Command run_command();
Command submit_command();
Command add_command();
Command status_command();
Command wait_command();
Command why_command();
Command results_command();
Command log_command();
Command retry_command();
Command cancel_command();
Command forget_command();
Command inspect_command();
Command export_command();
Command plan_command();
Command put_command();
Command take_command();
Command read_command();
Command queue_command();
Command call_command();
Command collect_command();
Command server_command();
Command gateway_command();
Command dashboard_command();
Command token_command();
Command cluster_command();
Command worker_command();
Command workers_command();
Command fleet_command();
Command backup_command();
Command restore_command();
Command bench_command();
Command completion_command();

}  // namespace taskbag::cli
