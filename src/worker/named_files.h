#pragma once

#include <string>
#include <vector>

#include "proto/model.pb.h"
#include "worker/environment.h"

namespace taskbag::worker {

struct NamedFile {
  // Where a file is named twice, the later kind of these counts.
  enum class Use {
    unknown,
    output,  // It follows `>`, or an option such as -o or --output.
    program,
  };

  std::string path;
  Use use = Use::unknown;
};

// Every path that a command may mean, whether or not it exists: its program, its arguments, what follows = in them,
// and the words of a script for `sh -c`. Each is listed once.
std::vector<NamedFile> named_files(const std::string& directory, const Environment& environment,
                                   const pb::Command& command);

}  // namespace taskbag::worker
