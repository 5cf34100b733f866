#include <algorithm>

#include "cli/bag_client.h"
#include "cli/command.h"
#include "view/job_view.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

using Columns = google::protobuf::RepeatedPtrField<std::string>;

Row csv_header(const Columns& columns) {
  Row header{"task", "state", "exit", "attempts", "started", "ended", "seconds", "peak_memory", "worker", "cause"};
  Row names;
  for (std::string name : columns) {
    const auto is_taken = [&] { return std::ranges::count(columns, name) + std::ranges::count(names, name) > 0; };
    if (std::ranges::count(header, name) > 0) {
      while (is_taken()) name.insert(0, "param_");
    }
    names.push_back(std::move(name));
  }
  header.insert(header.begin() + 1, names.begin(), names.end());
  return header;
}

Row csv_row(const Columns& columns, const pb::ResultPage::Row& row) {
  const pb::Result& result = row.result();
  const auto time = [](std::int64_t micros) { return micros == 0 ? "" : Json::time(micros).text(); };
  Row cells{row.step().id()};
  const auto& params = row.step().params();
  for (int column = 0; column < columns.size(); ++column) {
    const bool is_in_place = column < params.size() && params[column].name() == columns[column];
    const auto param =
        is_in_place ? params.begin() + column : std::ranges::find(params, columns[column], &pb::Parameter::name);
    cells.push_back(param == params.end() ? "" : param->value());
  }
  cells.insert(
      cells.end(),
      {std::string(state_name(result.state())), result.has_exit() ? std::to_string(result.exit()) : "",
       std::to_string(result.attempt()), time(result.started()), time(result.ended()),
       result.ended() == 0 ? "" : fmt::format("{:.6f}", to_seconds(Duration(result.ended() - result.started()))),
       result.peak_memory() == 0 ? "" : std::to_string(result.peak_memory()), result.worker(), cause_in_words(result)});
  return cells;
}

std::uint32_t chosen_states(const Arguments& arguments) {
  std::vector<std::string> names;
  names.reserve(pb::State_ARRAYSIZE);
  for (int state = 0; state < pb::State_ARRAYSIZE; ++state)
    names.emplace_back(state_name(static_cast<pb::State>(state)));
  std::uint32_t states = 0;
  for (const std::string& typed : arguments.list("--state")) {
    const std::string name = workflow::Options{.values = {{"--state", {typed}}}}.choice("--state", names);
    states |= 1U << static_cast<unsigned>(std::ranges::find(names, name) - names.begin());
  }
  return states;
}

Exit run(const Arguments& arguments, Console& console) {
  const bool is_csv = arguments.choice("--format", {"csv", "jsonl"}) == "csv";
  if (arguments.json() && arguments.has("--format")) refuse("--json is a format of its own. Leave out --format.");
  const std::uint32_t states = chosen_states(arguments);
  BagClient bag(with_bag(arguments), console);
  pb::ListResults request = results_of(bag.find_job(arguments.text("JOB")));
  request.set_states(states);

  bool is_first = true;
  if (arguments.json()) console.out(R"({"results": [)");
  bag.for_each_page(std::move(request), [&](const pb::ResultPage& page) {
    if (!arguments.json() && is_csv && std::exchange(is_first, false))
      console.out(csv_line(csv_header(page.columns())));
    for (const pb::ResultPage::Row& row : page.rows()) {
      if (arguments.json()) {
        console.out((std::exchange(is_first, false) ? "" : ", ") + task_json(row).text());
      } else {
        console.out(is_csv ? csv_line(csv_row(page.columns(), row)) : task_json(row).line());
      }
    }
  });
  if (arguments.json()) console.out("]}\n");
  return Exit::ok;
}

}  // namespace

Command results_command() {
  return {
      "results",
      "Print a row for each task: its parameters, state, exit status, time, memory and worker",
      {{"JOB", "", "A name or an id"},
       {"--format", "csv|jsonl", "(default: csv, which is safe to open in a spreadsheet)"},
       {"--state...", "waiting|running|ok|failed|timed_out|lost|blocked|cancelled", "Only the tasks in this state"}},
      R"(
  taskbag results fits > fits.csv
  taskbag results fits --format jsonl --state failed)",
      run};
}

}  // namespace taskbag::cli
