#include "cli/command.h"
#include "cli/export/dot.h"
#include "os/text.h"
#include "view/json.h"
#include "workflow/reader.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& arguments, Console& console) {
  if (arguments.json()) arguments.refuse_any({"--dot"}, "is a format of its own. Leave out --json.");
  const workflow::Graph graph = workflow::read_workflow(arguments.text("WORKFLOW"));
  for (const std::string& warning : graph.warnings) console.notice(warning);
  if (arguments.has("--dot")) {
    console.out(dot_drawing(graph));
    return Exit::ok;
  }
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
          "Check a workflow file, and print its size or draw it",
          {{"WORKFLOW", "", "The file"}, {"--dot", "", "Print the graph for Graphviz"}},
          R"(
  taskbag inspect montage.dax --json
  taskbag inspect montage.dax --dot | dot -Tsvg > montage.svg)",
          run};
}

}  // namespace taskbag::cli
