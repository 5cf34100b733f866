#include "worker/fingerprint.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>

#include "os/file.h"
#include "scratch.h"
#include "workflow/command.h"

namespace taskbag::worker {
namespace {

class Fingerprint : public testing::Test {
 protected:
  Fingerprint() { *env.Add() = "PATH=bin:/usr/bin:/bin"; }

  static pb::Command command(const std::vector<std::string>& argv) {
    pb::Command command;
    for (const std::string& word : argv) command.add_argv(word);
    return command;
  }

  // What --shell makes of `before`{}`after`.
  static pb::Command shell(const std::string& before, std::string_view cell, const std::string& after) {
    pb::Template sweep;
    sweep.set_shell(true);
    pb::Template::Word& word = *sweep.add_words();
    word.add_pieces()->set_text(before);
    word.add_pieces()->set_column(0);
    word.add_pieces()->set_text(after);
    return workflow::expand(sweep, {&cell, 1});
  }

  void write(const std::string& name, std::string_view text) const {
    const std::filesystem::path path = scratch.path() / name;
    std::filesystem::create_directories(path.parent_path());
    os::write_all(os::open_file(path, O_WRONLY | O_CREAT | O_TRUNC).get(), text, name);
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  }

  std::uint64_t of(const pb::Command& command) { return fingerprints.of(scratch.path(), env, command); }

  bool notices_edit(const pb::Command& command, const std::string& file) {
    write(file, "one");
    const std::uint64_t before = of(command);
    write(file, "two");
    return of(command) != before;
  }

  std::uint64_t after_rewrite(const pb::Command& command, const std::string& file, std::string_view text) {
    write(file, "old");
    const Fingerprints::Start start = fingerprints.start(scratch.path(), env, command);
    write(file, text);
    return fingerprints.finish(start);
  }

  Scratch scratch;
  Words env;
  Fingerprints fingerprints;
};

TEST_F(Fingerprint, DependsOnArgumentsDirectoryAndVariables) {
  const std::uint64_t plain = of(command({"echo", "ab", "c"}));
  EXPECT_NE(plain, 0U);
  EXPECT_EQ(plain, of(command({"echo", "ab", "c"})));
  EXPECT_NE(plain, of(command({"echo", "a", "bc"})));
  EXPECT_NE(plain, fingerprints.of(Scratch().path(), env, command({"echo", "ab", "c"})));
  *env.Add() = "SEED=2";
  EXPECT_NE(plain, of(command({"echo", "ab", "c"})));
}

TEST_F(Fingerprint, FollowsTheProgramAndTheFilesThatArgumentsName) {
  EXPECT_TRUE(notices_edit(command({"tool"}), "bin/tool"));
  EXPECT_TRUE(notices_edit(command({"cat", "a"}), "a"));
  EXPECT_TRUE(notices_edit(command({"cat", "--config=a"}), "a"));
  EXPECT_TRUE(notices_edit(command({"dd", "if=a"}), "a"));
  EXPECT_TRUE(notices_edit(command({"nice", "bash", "-o", "pipefail", "-ec", "cat <$1.txt", "sh", "a"}), "a.txt"));
  EXPECT_FALSE(notices_edit(command({"cat", "a"}), "b"));
}

TEST_F(Fingerprint, FollowsTheFilesOfAShellTemplate) {
  EXPECT_TRUE(notices_edit(shell("wc -l data/", "7", ".txt"), "data/7.txt"));
  EXPECT_FALSE(notices_edit(shell("wc -l data/", "7", ".txt"), "data/8.txt"));
  EXPECT_TRUE(notices_edit(shell("wc 'my data/", "it's $x", ".txt'|sort"), "my data/it's $x.txt"));
  EXPECT_TRUE(notices_edit(shell("echo \"lines: $(wc <\"data/", "a b", "\")\""), "data/a b"));
  EXPECT_TRUE(notices_edit(shell("f=", "7.csv", "; cat ${f%.csv}.json"), "7.json"));
  EXPECT_TRUE(notices_edit(shell("true && X=1 tool ", "7", ""), "bin/tool"));
  EXPECT_TRUE(notices_edit(shell("cd runs/", "7", " && ./go"), "runs/7/go"));
  EXPECT_TRUE(notices_edit(shell("cat runs/", "7", "/*.csv"), "runs/7/part.csv"));
  EXPECT_TRUE(notices_edit(shell("date >> out/", "7", ""), "out/7"));
}

TEST_F(Fingerprint, IgnoresALogThatEveryTaskAppendsTo) {
  EXPECT_FALSE(notices_edit(shell("echo ", "7", " >> ran.log"), "ran.log"));
  EXPECT_TRUE(notices_edit(shell("grep ", "7", " ran.log >> ran.log"), "ran.log"));
}

TEST_F(Fingerprint, SurvivesAnyPrefixOfAScriptAndDeepNesting) {
  const std::string script =
      R"x(a=${1:-$(b "`c \` $((1+(2)))`" 'd')} e 2>&1 >|f <<g \; shift 9; case $ in *) ~/h;; # i)x";
  for (std::size_t length = 0; length <= script.size(); ++length) {
    EXPECT_NE(of(command({"sh", "-c", script.substr(0, length)})), 0U) << length;
  }
  EXPECT_NE(of(command({"sh", "-c", std::string(100'000, '(')})), 0U);
}

TEST_F(Fingerprint, GoesByContentsAndNotByTimes) {
  const pb::Command cat = command({"cat", "a"});
  const std::uint64_t absent = of(cat);
  write("a", "");
  const std::uint64_t empty = of(cat);
  EXPECT_NE(empty, absent);
  std::filesystem::last_write_time(scratch.path() / "a", {});
  EXPECT_EQ(of(cat), empty);
}

TEST_F(Fingerprint, SeesOnlyThePresenceOfDirectoriesAndFifos) {
  const pb::Command list = command({"ls", "folder", "fifo", "/dev/zero"});
  const std::uint64_t absent = of(list);
  ::mkfifo((scratch.path() / "fifo").c_str(), 0600);
  EXPECT_NE(of(list), absent);
  EXPECT_FALSE(notices_edit(list, "folder/file"));
}

TEST_F(Fingerprint, IsUnknownIfAFileChangedUnderTheTask) {
  EXPECT_EQ(after_rewrite(command({"./tool"}), "tool", "new"), 0U);
  EXPECT_EQ(after_rewrite(command({"sh", "script"}), "script", "new"), 0U);
  EXPECT_EQ(after_rewrite(shell("wc data/", "7", ""), "data/7", "new"), 0U);
  EXPECT_NE(after_rewrite(command({"sh", "script"}), "script", "old"), 0U);
}

TEST_F(Fingerprint, TakesAMarkedOutputAsTheTaskLeftIt) {
  for (const pb::Command& writer :
       {shell("date >", "out", ""), command({"cc", "-o", "out"}), command({"dd", "of=out"})}) {
    const std::uint64_t finished = after_rewrite(writer, "out", "new");
    EXPECT_EQ(finished, of(writer));
  }
}

TEST_F(Fingerprint, LetsATaskUseUpItsInput) {
  const pb::Command gzip = command({"gzip", "a"});
  write("a", "text");
  const Fingerprints::Start start = fingerprints.start(scratch.path(), env, gzip);
  std::filesystem::remove(scratch.path() / "a");
  EXPECT_EQ(fingerprints.finish(start), of(gzip));
}

TEST_F(Fingerprint, LeavesALargeFileToTheSlowPath) {
  const pb::Command cat = command({"cat", "large"});
  write("large", std::string(1'000'000, 'x'));
  const Fingerprints::Start start = fingerprints.start(scratch.path(), env, cat);
  EXPECT_EQ(fingerprints.finish_if_quick(start), std::nullopt);
  const std::uint64_t finished = fingerprints.finish(start);
  EXPECT_EQ(finished, of(cat));
  write("large", std::string(999'999, 'x') + "y");
  EXPECT_NE(finished, of(cat));
}

TEST_F(Fingerprint, RemembersOnlyFilesThatAreTooOldToChangeUnseen) {
  FileHashes hashes;
  const auto remembers = [&](const std::string& path) {
    const Stamp stamp = Stamp::of(path);
    const auto hash = hashes.read(path, stamp);
    return hashes.remembered(stamp) == hash;
  };
  write("fresh", "text");
  EXPECT_FALSE(remembers(scratch.path() / "fresh"));
  EXPECT_TRUE(remembers("/bin/sh"));
}

}  // namespace
}  // namespace taskbag::worker
