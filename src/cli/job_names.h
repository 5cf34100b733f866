#pragma once

#include <set>
#include <string>

namespace taskbag::cli {

// Names the jobs of one command's workflows: "stem", and for a repeat "stem-2".
class JobNames {
 public:
  std::string claim(const std::string& stem) {
    std::string name = stem;
    for (int repeat = 2; !taken_.insert(name).second; ++repeat) name = stem + "-" + std::to_string(repeat);
    return name;
  }

 private:
  std::set<std::string> taken_;
};

}  // namespace taskbag::cli
