#include "workflow/sweep.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "taskbag/limits.h"
#include "workflow/command.h"
#include "workflow/csv_table.h"
#include "workflow/http_call.h"
#include "workflow/part_writer.h"
#include "workflow/placeholders.h"
#include "workflow/refusal.h"
#include "workflow/shell_script.h"
#include "workflow/spelling.h"
#include "workflow/table.h"

namespace taskbag::workflow {

namespace {

std::vector<Table> read_tables(const SweepInput& input) {
  const auto is_stdin = [](const std::string& option) { return option == "-" || option.ends_with("=-"); };
  if (std::ranges::count_if(input.line_files, is_stdin) + std::ranges::count(input.csv_files, "-") > 1) {
    refuse("Standard input can be read only once. Put one of the lists in a file.");
  }
  check_ranges(input.ranges);
  std::vector<Table> tables;
  std::vector<Table> lists;
  tables.reserve(input.ranges.size() + input.line_files.size() + input.csv_files.size() + input.params.size());
  lists.reserve(input.params.size());
  for (const std::string& option : input.ranges) tables.push_back(range_table(option));
  for (const std::string& option : input.line_files) tables.push_back(lines_table(option, input.nul_separated));
  for (const std::string& option : input.params) lists.push_back(list_table(option));

  // A name that another source provides says nothing about a CSV file.
  std::vector<std::string> mentioned = mentioned_names(input.command);
  for (const Table& table : tables) std::erase(mentioned, table.columns.front());
  for (const Table& table : lists) std::erase(mentioned, table.columns.front());
  for (const std::string& path : input.csv_files) tables.push_back(csv_table(path, mentioned));
  std::ranges::move(lists, std::back_inserter(tables));
  std::ranges::copy(input.tables, std::back_inserter(tables));
  return tables;
}

Columns gather_columns(const std::vector<Table>& tables) {
  Columns columns{.owner = tables.size() == 1 ? tables.front().origin : "The sweep"};
  std::map<std::string_view, std::string_view> origins;
  for (const Table& table : tables) {
    for (const std::string& name : table.columns) {
      if (const auto [other, fresh] = origins.emplace(name, table.origin); !fresh) {
        refuse(R"({} and {} both have a column "{}". Rename one, as in --range i=1..10 or --lines file=list.txt.)",
               other->second, table.origin, name);
      }
      columns.names.push_back(name);
    }
  }
  return columns;
}

bool holds_numbers(const std::vector<Table>& tables, std::size_t column) {
  auto table = tables.begin();
  for (; column >= table->columns.size(); ++table) column -= table->columns.size();
  for (std::size_t row = 0; row < table->rows(); ++row) {
    if (!is_plain_integer(table->cell(row, column))) return false;
  }
  return true;
}

pb::Template make_template(const SweepInput& input, const std::vector<Table>& tables, const Columns& columns) {
  // A file without even a header has no columns to check the command against, and no rows to run it for.
  const bool literal = tables.empty() || std::ranges::any_of(tables, [](auto& t) { return t.columns.empty(); });
  pb::Template command;
  command.set_shell(input.shell);
  for (const std::string& word : input.command) {
    *command.add_words() = literal ? literal_word(word) : parse_word(word, columns);
  }
  if (input.shell) {
    ShellScript(command).check(columns.names, [&](std::uint32_t column) { return holds_numbers(tables, column); });
  }
  return command;
}

std::string job_name(const SweepInput& input) {
  if (input.is_call) return "http";
  std::string_view program = input.command.front();
  if (input.shell) {
    constexpr std::string_view breaks = " \t\n;&|()<>'\"";
    program.remove_prefix(std::min(program.size(), program.find_first_not_of(breaks)));
    program = program.substr(0, program.find_first_of(breaks));
  }
  program.remove_prefix(program.rfind('/') + 1);
  const bool unfit = program.find_first_not_of("0123456789") == std::string_view::npos ||
                     program.find_first_of("{}=$") != std::string_view::npos;
  return unfit ? "sweep" : std::string(program.substr(0, limits::name_bytes));
}

// Refuses a product that is too large before any of it is made.
std::size_t count_rows(const std::vector<Table>& tables) {
  double rows = 1;
  double row_bytes = 0;
  for (const Table& table : tables) {
    if (table.rows() == 0) return 0;
    rows *= static_cast<double>(table.rows());
    row_bytes += static_cast<double>(table.cells.bytes() + table.cells.size()) / static_cast<double>(table.rows());
  }
  check_job_size(rows, rows * row_bytes);
  return static_cast<std::size_t>(rows);
}

std::vector<pb::Tasks> cross_product(const std::vector<Table>& tables, const CommandBytes& size) {
  PartWriter writer;
  std::vector<std::size_t> rows(tables.size());
  for (std::size_t task = 0, count = count_rows(tables); task < count; ++task) {
    pb::Strings& cells = *writer.part().mutable_cells();
    std::size_t bytes = 0;
    std::size_t command_bytes = size.text;
    auto uses = size.uses.begin();
    for (std::size_t t = 0; t < tables.size(); ++t) {
      for (std::size_t column = 0; column < tables[t].columns.size(); ++column) {
        const std::string_view cell = tables[t].cell(rows[t], column);
        bytes += append(cells, cell);
        command_bytes += *uses++ * cell.size();
      }
    }
    if (!PartWriter::can_hold(bytes, command_bytes)) refuse_large_task(fmt::format("Row {}", task + 1), command_bytes);
    writer.end_task(bytes);
    for (std::size_t t = tables.size(); t-- > 0 && ++rows[t] == tables[t].rows();) rows[t] = 0;
  }
  return writer.finish();
}

std::vector<pb::Tasks> as_calls(const pb::JobSpec& spec, const std::vector<pb::Tasks>& parts) {
  PartWriter writer;
  std::size_t number = 0;
  for (const pb::Tasks& part : parts) {
    std::string_view data = part.cells().data();
    const std::uint32_t* size = part.cells().sizes().data();
    for (std::uint32_t task = 0; task < part.count(); ++task) {
      pb::Step step;
      step.set_id(std::to_string(++number));
      std::vector<std::string_view> cells;
      for (const std::string& column : spec.columns()) {
        pb::Parameter& param = *step.add_params();
        param.set_name(column);
        param.mutable_value()->assign(cells.emplace_back(data.substr(0, *size)));
        data.remove_prefix(*size++);
      }
      *step.mutable_command()->mutable_http() = expand_call(spec.sweep(), as_values(cells));
      check_call_of(step);
      writer.end_task(append(*writer.part().mutable_steps(), step.SerializeAsString()));
    }
  }
  return writer.finish();
}

void warn_of_unused_values(const SweepInput& input, const Columns& columns, const CommandBytes& size, Draft& draft) {
  const auto is_unused = [](std::size_t uses) { return uses == 0; };
  const bool only_counts =
      input.line_files.empty() && input.csv_files.empty() && input.params.empty() && input.tables.empty();
  if (!only_counts && !draft.parts.empty() && std::ranges::all_of(size.uses, is_unused)) {
    draft.warnings.push_back(
        fmt::format("The command has no placeholder, so every task is the same. Write {{{}}} "
                    "where the value belongs.",
                    columns.names.size() == 1 ? "" : columns.names.front()));
  }
  for (const std::string& name : columns.names) {
    const std::string variable = fmt::format("${{{}}}", name);
    if (std::ranges::any_of(input.command, [&](auto& word) { return word.find(variable) != std::string::npos; })) {
      draft.warnings.push_back(fmt::format("{} is left for the shell. Write {{{}}} for the column.", variable, name));
    }
  }
}

void warn_of_quoted_script(const SweepInput& input, Draft& draft) {
  const std::string& program = input.command.front();
  std::error_code ignored;
  if (input.shell || input.command.size() > 1 || program.find(' ') == std::string::npos) return;
  if (std::filesystem::exists(program, ignored)) return;
  draft.warnings.emplace_back("The command is one word, so all of it is the program's name. A script needs --shell.");
}

}  // namespace

Draft draft_sweep(const SweepInput& input) {
  if (!input.is_call && (input.command.empty() || trim(input.command.front()).empty())) {
    refuse("There is no program to run. Put it after --, as in: taskbag run --range 1..3 -- echo {{}}");
  }
  const std::vector<Table> tables = read_tables(input);
  const Columns columns = gather_columns(tables);

  Draft draft;
  draft.spec.set_name(job_name(input));
  *draft.spec.mutable_sweep() = make_template(input, tables, columns);
  for (const std::string& name : columns.names) draft.spec.add_columns(name);
  const CommandBytes size(draft.spec.sweep(), columns.names.size());
  draft.parts = cross_product(tables, size);

  for (const Table& table : tables) {
    draft.warnings.insert(draft.warnings.end(), table.warnings.begin(), table.warnings.end());
    if (table.rows() == 0) draft.warnings.push_back(table.origin + " has no rows, so the job has no tasks.");
  }
  warn_of_unused_values(input, columns, size, draft);
  if (input.origin == Origin::here) warn_of_quoted_script(input, draft);
  if (input.is_call) {
    draft.parts = as_calls(draft.spec, draft.parts);
    draft.spec.clear_sweep();
  }
  return draft;
}

}  // namespace taskbag::workflow
