#pragma once

#include <set>
#include <string>
#include <vector>

#include "proto/model.pb.h"
#include "worker/environment.h"

namespace taskbag::worker {

struct NamedFile {
  // Where a file is named twice, the later kind of these counts.
  enum class Use {
    unknown,
    likely_output,  // It follows an option such as -o or --output.
    output,         // It follows `>`.
    program,
  };

  std::string path;
  Use use = Use::unknown;
};

// Every path that a command may mean, whether or not it exists: its program, its arguments, what follows = in them,
// the words of a script for `sh -c`, the program that a wrapper such as `timeout` starts, and the programs and scripts
// that a shell script's file runs in turn. Each is listed once.
// `variables` gets those that its scripts take from the environment, as NAME=VALUE.
std::vector<NamedFile> named_files(const std::string& directory, const Environment& environment,
                                   const pb::Command& command, std::set<std::string>* variables = nullptr);

// The names, without directories, of the commands in a script for `sh -c`, or else that of the program.
std::set<std::string> command_names(const Environment& environment, const pb::Command& command);

}  // namespace taskbag::worker
