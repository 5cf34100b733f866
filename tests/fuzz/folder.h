#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "scratch.h"

namespace taskbag::fuzz {

// An empty working directory for one input. While it lasts, the readers of users' files find nothing outside it.
class Folder {
 public:
  Folder();
  ~Folder();

  const std::filesystem::path& path() const { return scratch_.path(); }
  // Returns the file's path.
  std::string write(const std::string& name, std::string_view bytes) const;

 private:
  Scratch scratch_;
  std::filesystem::path outside_ = std::filesystem::current_path();
};

}  // namespace taskbag::fuzz
