#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "workflow/pegasus/catalog.h"
#include "workflow/reader.h"

namespace taskbag::workflow::pegasus {

// Reads a Pegasus workflow and its sub-workflows, each of which may be DAX or YAML.
class Hierarchy {
 public:
  using Paths = std::vector<std::filesystem::path>;

  explicit Hierarchy(ReadOptions options) : options_(std::move(options)) {}

  const ReadOptions& options() const { return options_; }
  // `text` is the content of `file`. `catalogs` are YAML files that the outer workflow hands to this one.
  Graph read(const std::filesystem::path& file, std::string text, const Paths& catalogs = {}, Catalog outer = {});
  // Reads each file once, however often it is used.
  std::shared_ptr<const Graph> read_inner(const std::filesystem::path& file, const Paths& catalogs,
                                          const Catalog& outer);

 private:
  ReadOptions options_;
  Paths open_files_;
  std::map<std::pair<std::filesystem::path, Paths>, std::shared_ptr<const Graph>> graphs_;
};

}  // namespace taskbag::workflow::pegasus
