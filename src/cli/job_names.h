#pragma once

#include <set>
#include <string>

namespace taskbag::cli {

// Names the jobs of one command's workflows: "stem", and for a repeat "stem-2". A number would pass for a job's
// id, so it becomes "job-2024".
class JobNames {
 public:
  std::string claim(std::string stem) {
    if (stem.find_first_not_of("0123456789") == std::string::npos) stem.insert(0, "job-");
    std::string name = stem;
    for (int repeat = 2; !taken_.insert(name).second; ++repeat) name = stem + "-" + std::to_string(repeat);
    return name;
  }

 private:
  std::set<std::string> taken_;
};

}  // namespace taskbag::cli
