#include "workflow/reader.h"

#include "workflow/input_file.h"
#include "workflow/pegasus/hierarchy.h"
#include "workflow/spelling.h"
#include "workflow/wfformat_reader.h"
#include "workflow/yaml_reader.h"

namespace taskbag::workflow {

namespace {

// Looks at the text, because Pegasus's files need not be valid YAML until their variables are filled in.
bool starts_as_pegasus_yaml(std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    if (line.starts_with("steps:")) return false;
    if (line.starts_with("pegasus:") || line.starts_with("jobDependencies:")) return true;
  }
  return false;
}

bool is_pegasus_yaml(const YamlNode& root) {
  const YamlNode* jobs = root.find("jobs");
  return root.find("steps") == nullptr &&
         (root.find("pegasus") != nullptr || (jobs != nullptr && jobs->kind == YamlNode::Kind::list));
}

Graph read_by_content(const std::filesystem::path& file, const ReadOptions& options) {
  std::string text = read_text(file);
  if (trim(text).starts_with('{')) {
    if (std::optional<Graph> trace = read_wfformat(file, text)) return std::move(*trace);
  }
  if (!trim(text).starts_with('<') && !starts_as_pegasus_yaml(text)) {
    const YamlTree tree(text, file);
    if (!is_pegasus_yaml(tree.root())) return read_yaml(file, tree.root());
  }
  return pegasus::Hierarchy(options).read(file, std::move(text));
}

}  // namespace

Graph read_workflow(const std::filesystem::path& file, const ReadOptions& options) {
  ReadOptions settled = options;
  if (options.input_directory) {
    settled.input_directory = std::filesystem::absolute(*options.input_directory);
    if (std::error_code error; !std::filesystem::is_directory(*settled.input_directory, error)) {
      refuse("The input directory {} does not exist. Name a directory.", options.input_directory->native());
    }
  }
  Graph graph = read_by_content(file, settled);
  graph.sources.input_directory = settled.input_directory;
  return graph;
}

}  // namespace taskbag::workflow
