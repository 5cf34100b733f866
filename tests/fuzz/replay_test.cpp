#include <gtest/gtest.h>

#include <filesystem>
#include <map>

#include "os/file.h"
#include "targets.h"

namespace taskbag::fuzz {
namespace {

namespace fs = std::filesystem;

// The inputs in seeds/ and findings/, as "findings/codecs/NAME".
std::vector<std::string> kept_inputs() {
  const fs::path here = TASKBAG_FUZZ_DIR;
  std::vector<std::string> names;
  for (const char* folder : {"seeds", "findings"}) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(here / folder)) {
      if (entry.is_regular_file()) names.push_back(entry.path().lexically_relative(here));
    }
  }
  std::ranges::sort(names);
  return names;
}

class Replay : public testing::TestWithParam<std::string> {};

TEST_P(Replay, IsUsedOrRefused) {
  const std::map<fs::path, void (*)(std::string_view)> targets{
      {"codecs", codecs},       {"frames", frames},       {"journal", journal},    {"routes", routes},
      {"snapshots", snapshots}, {"templates", templates}, {"workflows", workflows}};
  const fs::path file = fs::path(TASKBAG_FUZZ_DIR) / GetParam();
  EXPECT_NO_THROW(targets.at(file.parent_path().filename())(os::read_file(file)));
}

INSTANTIATE_TEST_SUITE_P(Kept, Replay, testing::ValuesIn(kept_inputs()));

}  // namespace
}  // namespace taskbag::fuzz
