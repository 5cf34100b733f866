#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "os/file.h"
#include "scratch.h"
#include "taskbag/error.h"
#include "workflow/draft.h"

// Looks into drafts, and runs their commands.
namespace taskbag::workflow {

using Words = std::vector<std::string>;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

inline Words split(const pb::Strings& strings) {
  Words words;
  std::size_t offset = 0;
  for (const std::uint32_t size : strings.sizes()) {
    words.push_back(strings.data().substr(offset, size));
    offset += size;
  }
  return words;
}

inline Words words(const google::protobuf::RepeatedPtrField<std::string>& list) { return {list.begin(), list.end()}; }

inline std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::bad_input) << error.what();
    return error.what();
  }
  return "(accepted)";
}

// Each test runs in an empty directory.
class InScratch : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::current_path(scratch_.path()); }
  void TearDown() override { std::filesystem::current_path(original_); }

  static std::string write(const std::filesystem::path& file, std::string_view content) {
    std::filesystem::create_directories(std::filesystem::absolute(file).parent_path());
    std::ofstream(file, std::ios::binary) << content;
    return file;
  }

  // What the command prints, and then its exit status unless that is 0.
  std::string run(const pb::Command& command, const std::string& directory = ".") const {
    const std::filesystem::path log = scratch_.path() / "log";
    Words arguments = words(command.argv());
    std::vector<char*> argv;
    for (std::string& argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);
    for (const std::string& output : command.outputs()) {
      std::filesystem::create_directories((std::filesystem::path(directory) / output).parent_path());
    }
    write(log, "");
    std::fflush(stdout);
    const pid_t child = ::fork();
    if (child == 0) {
      const char* out = command.stdout_file().empty() ? log.c_str() : command.stdout_file().c_str();
      if (::chdir(directory.c_str()) == 0 && std::freopen(out, "w", stdout) != nullptr) ::execvp(argv[0], argv.data());
      ::_exit(127);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    return os::read_file(log) + (status == 0 ? "" : "exit " + std::to_string(WEXITSTATUS(status)));
  }

 private:
  std::filesystem::path original_ = std::filesystem::current_path();
  Scratch scratch_;
};

}  // namespace taskbag::workflow
