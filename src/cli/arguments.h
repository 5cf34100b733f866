#pragma once

#include <string>
#include <vector>

#include "workflow/options.h"
#include "workflow/refusal.h"

namespace taskbag::cli {

struct Arguments : workflow::Options {
  std::vector<std::string> program;  // The words after "--".
  std::vector<std::string> words;    // The whole command line.

  bool json() const { return has("--json"); }
};

using workflow::refuse;

}  // namespace taskbag::cli
