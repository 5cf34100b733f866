#include "cli/command.h"
#include "cli/json.h"
#include "os/text.h"
#include "workflow/reader.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& arguments, Console& console) {
  const workflow::Graph graph = workflow::read_workflow(arguments.text("WORKFLOW"));
  for (const std::string& warning : graph.warnings) console.notice(warning);
  const double total = workflow::total_runtime(graph);
  const double path = workflow::critical_path(graph);
  if (arguments.json()) {
    Json facts = Json::object();
    facts.set("name", graph.name).set("tasks", graph.tasks.size()).set("edges", graph.edges.size());
    console.out(facts.set("total_runtime_s", total).set("critical_path_s", path).line());
    return Exit::ok;
  }
  console.out(fmt::format("{}: {}, {}\n", graph.name, os::counted(graph.tasks.size(), "task"),
                          os::counted(graph.edges.size(), "edge")));
  console.out(total == 0 ? "It records no runtimes.\n"
                         : fmt::format("Runtime: {:.2f}s in all, and {:.2f}s along the critical path\n", total, path));
  return Exit::ok;
}

}  // namespace

Command inspect_command() {
  return {"inspect",
          "Check a workflow file, and print its size",
          {{"WORKFLOW", "", "The file"}},
          R"(
  taskbag inspect montage.dax --json)",
          run};
}

}  // namespace taskbag::cli
