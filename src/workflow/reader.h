#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "workflow/graph.h"

namespace taskbag::workflow {

struct ReadOptions {
  std::optional<std::filesystem::path> input_directory;  // Its files come before any replica.
  std::string site;                                      // Whose programs and replicas to prefer.
  bool files_imply_edges = true;                         // Else a Pegasus file has only the edges that it declares.
};

// Recognises the format by content, also through gzip. It fetches nothing and writes nothing. What stops only a run,
// such as a missing program or input, is left to draft_workflow.
Graph read_workflow(const std::filesystem::path& file, const ReadOptions& options = {});

}  // namespace taskbag::workflow
