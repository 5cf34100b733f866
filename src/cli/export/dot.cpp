#include "cli/export/dot.h"

#include <boost/nowide/utf/convert.hpp>

namespace taskbag::cli {

namespace {

// In a label, Graphviz expands backslashes and HTML entities, and it refuses a string of more than 16K.
std::string label_text(std::string_view text) {
  constexpr std::size_t longest = 500;
  const std::string_view shown = text.substr(0, longest);
  std::string escaped;
  for (const char c : boost::nowide::utf::convert_string<char>(shown.begin(), shown.end())) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    if (c == '&') escaped += "amp;";
  }
  return text.size() > longest ? escaped + "..." : escaped;
}

}  // namespace

std::string dot_drawing(const workflow::Graph& graph) {
  std::string dot = fmt::format("digraph \"{}\" {{\n  node [shape=box, style=rounded];\n", label_text(graph.name));
  for (std::size_t index = 0; index < graph.tasks.size(); ++index) {
    const workflow::Task& task = graph.tasks[index];
    const workflow::Recipe& recipe = graph.recipe(task);
    std::string label = label_text(task.id);
    if (!task.id.starts_with(recipe.name)) label += "\\n" + label_text(recipe.name);
    if (task.runtime) label += fmt::format("\\n{:g}s", *task.runtime);
    dot += fmt::format("  t{} [label=\"{}\"{}];\n", index, label, recipe.sub_workflow ? ", peripheries=2" : "");
  }
  for (const workflow::Edge& edge : graph.edges) dot += fmt::format("  t{} -> t{};\n", edge.parent, edge.child);
  return dot + "}\n";
}

}  // namespace taskbag::cli
