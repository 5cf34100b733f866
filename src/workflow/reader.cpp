#include "workflow/reader.h"

#include "workflow/dax_reader.h"
#include "workflow/input_file.h"
#include "workflow/spelling.h"
#include "workflow/yaml_reader.h"

namespace taskbag::workflow {

namespace {

// Looks at the text, because Pegasus's files need not be valid YAML until their variables are filled in.
bool has_top_level_key(std::string_view text, std::string_view key) {
  return text.starts_with(key) || text.find(fmt::format("\n{}", key)) != std::string_view::npos;
}

[[noreturn]] void refuse_format(const std::filesystem::path& file, std::string_view format) {
  refuse("{} is {}, which this version cannot read. It reads Pegasus DAX and taskbag's own YAML.", file.native(),
         format);
}

Graph read_by_content(const std::filesystem::path& file, const ReadOptions& options) {
  std::string content = read_text(file);
  const std::string_view text = trim(content);
  if (text.starts_with('<')) return read_dax(file, std::move(content), options);
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (text.starts_with('{') && has(R"("workflow")") && !has(R"("steps")")) refuse_format(file, "WfFormat JSON");
  if (has_top_level_key(text, "pegasus:") && !has_top_level_key(text, "steps:")) refuse_format(file, "Pegasus YAML");
  const YamlTree tree(content, file);
  if (tree.root().find("steps") == nullptr &&
      (tree.root().find("pegasus") != nullptr || tree.root().find("jobDependencies") != nullptr)) {
    refuse_format(file, "Pegasus YAML");
  }
  return read_yaml(file, tree.root());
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
