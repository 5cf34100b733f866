#include "workflow/pegasus/hierarchy.h"

#include <algorithm>

#include "workflow/input_file.h"
#include "workflow/pegasus/builder.h"
#include "workflow/spelling.h"

namespace taskbag::workflow::pegasus {

namespace fs = std::filesystem;

Graph Hierarchy::read(const fs::path& file, std::string text, const Paths& catalogs, Catalog outer) {
  Builder builder(file, *this);
  if (trim(text).starts_with('<')) {
    read_dax(text, builder);
  } else {
    read_yaml(text, builder);
  }
  std::string().swap(text);  // It may be as large as the graph.
  return builder.finish(catalogs, std::move(outer));
}

std::shared_ptr<const Graph> Hierarchy::read_inner(const fs::path& file, const Paths& catalogs, const Catalog& outer) {
  constexpr std::size_t deepest = 32;
  if (std::ranges::count(open_files_, file) > 0) {
    refuse("{} is a sub-workflow of itself. Remove this node.", file.native());
  }
  std::shared_ptr<const Graph>& graph = graphs_[{file, catalogs}];
  if (graph) return graph;
  if (open_files_.size() == deepest) {
    refuse("sub-workflows nest more than {} deep, which is the limit. Merge some.", deepest);
  }
  open_files_.push_back(file);
  graph = std::make_shared<Graph>(read(file, read_text(file), catalogs, outer));
  open_files_.pop_back();
  return graph;
}

}  // namespace taskbag::workflow::pegasus
