#include "store/logs.h"

#include <gmock/gmock.h>

#include <iterator>
#include <optional>

#include "journal/faults.h"
#include "journal/small_disk.h"
#include "scratch.h"
#include "taskbag/units.h"

namespace taskbag::store {
namespace {

namespace fs = std::filesystem;

constexpr JobId job{7};

pb::Output output(TaskIndex task, std::uint32_t attempt, std::uint64_t position, const std::string& data) {
  pb::Output made;
  made.set_task(task);
  made.set_attempt(attempt);
  made.set_position(position);
  made.set_data(data);
  return made;
}

std::string text_of(Logs& logs, TaskIndex task, std::uint32_t attempt = 0, JobId of = job) {
  std::string text;
  logs.read(of, task, attempt, 0, [&](pb::Output& chunk) {
    text += chunk.data();
    return true;
  });
  return text;
}

class LogsTest : public testing::Test {
 protected:
  void restart() { logs.emplace(scratch.path()); }

  // Reads one chunk of task 0.
  std::string next_page() {
    std::string page;
    progress = logs->read(job, 0, 0, progress.cursor, [&](pb::Output& chunk) {
      page += chunk.data();
      return false;
    });
    return page;
  }

  Scratch scratch;
  fs::path file = scratch.path() / "logs" / "7.log";
  std::optional<Logs> logs{std::in_place, scratch.path()};
  Logs::Progress progress;
};

TEST_F(LogsTest, CreatesNothingUntilThereIsOutput) {
  EXPECT_EQ(text_of(*logs, 3), "");
  logs->append(job, output(3, 1, 0, ""));
  logs->remove(job);
  EXPECT_TRUE(fs::is_empty(scratch.path()));
  logs->append(job, output(3, 1, 0, "x"));
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(LogsTest, KeepsTheStretchesOfAnAttemptThatOtherNodesHaveTheRestOf) {
  logs->append(job, output(0, 1, 100, "second"));
  logs->append(job, output(0, 1, 500, "fourth"));
  const std::uint64_t end = logs->size(job);
  logs->append(job, output(0, 1, 506, "too late"));
  restart();
  std::vector<std::pair<std::uint64_t, std::string>> found;
  pb::Output chunk;
  for (std::uint64_t cursor = 0; (cursor = logs->scan(job, cursor, end, chunk)) != 0;) {
    found.emplace_back(chunk.position(), chunk.data());
  }
  EXPECT_THAT(found, testing::ElementsAre(testing::Pair(100, "second"), testing::Pair(500, "fourth")));
  EXPECT_THAT(logs->jobs(), testing::ElementsAre(job));
}

TEST_F(LogsTest, GivesBackEveryField) {
  pb::Output written = output(4'000'000'000, 3, 5 * GiB, noise(300 * KiB, 1));
  written.set_is_stderr(true);
  logs->append(job, written);
  restart();
  std::vector<std::string> read;
  logs->read(job, written.task(), 0, 0, [&](pb::Output& chunk) {
    read.push_back(chunk.SerializeAsString());
    return true;
  });
  EXPECT_TRUE(read == std::vector{written.SerializeAsString()});
}

TEST_F(LogsTest, KeepsTasksAndAttemptsApart) {
  for (std::uint32_t attempt = 1; attempt <= 3; ++attempt) {
    for (const std::uint64_t position : {0, 2}) {
      logs->append(job, output(0, attempt, position, "a" + std::to_string(attempt)));
      logs->append(job, output(1, attempt, position, "b" + std::to_string(attempt)));
    }
    restart();
  }
  EXPECT_EQ(text_of(*logs, 0), "a1a1a2a2a3a3");
  EXPECT_EQ(text_of(*logs, 1, 2), "b2b2");
  EXPECT_EQ(text_of(*logs, 1, 4), "");
  EXPECT_EQ(text_of(*logs, 2), "");
}

TEST_F(LogsTest, IgnoresWhatItHasAlready) {
  logs->append(job, output(0, 1, 0, "abc"));
  restart();
  logs->append(job, output(0, 1, 0, "abc"));
  logs->append(job, output(0, 1, 1, "bcde"));
  logs->append(job, output(0, 2, 0, "XY"));
  logs->append(job, output(0, 1, 3, "def"));
  logs->append(job, output(0, 2, 0, "XYZ"));
  EXPECT_EQ(text_of(*logs, 0, 1), "abcdef");
  EXPECT_EQ(text_of(*logs, 0, 2), "XYZ");
}

TEST_F(LogsTest, ACursorFollowsALiveTaskAcrossARestart) {
  EXPECT_EQ(next_page(), "");
  logs->append(job, output(0, 1, 0, "a"));
  logs->append(job, output(1, 1, 0, "other"));
  logs->append(job, output(0, 1, 1, "b"));
  EXPECT_EQ(next_page(), "a");
  EXPECT_FALSE(progress.at_end);
  restart();
  EXPECT_EQ(next_page(), "b");
  EXPECT_TRUE(progress.at_end);
  EXPECT_EQ(next_page(), "");
  logs->append(job, output(0, 2, 0, "c"));
  EXPECT_EQ(next_page(), "c");
}

TEST_F(LogsTest, RefusesACursorThatItNeverGave) {
  logs->append(job, output(0, 1, 0, "a"));
  logs->append(job, output(0, 1, 1, "b"));
  progress.cursor = 20;
  EXPECT_THAT([&] { next_page(); }, fails(ErrorCode::bad_input, file));
}

TEST_F(LogsTest, ATailTornAtAnyByteIsCutOff) {
  logs->append(job, output(0, 1, 0, "one "));
  const std::size_t first_end = fs::file_size(file);
  logs->append(job, output(0, 1, 4, "two"));
  const std::string whole = os::read_file(file);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    // A power cut can leave the file at its full length, with zeros at the end.
    for (const bool zeros : {false, true}) {
      SCOPED_TRACE(size);
      restart();
      overwrite(file, 0, whole);
      fs::resize_file(file, size);
      if (zeros) fs::resize_file(file, whole.size());
      EXPECT_EQ(text_of(*logs, 0), size < first_end ? "" : "one ");
      logs->append(job, output(0, 1, 0, "one two"));
      restart();
      EXPECT_EQ(text_of(*logs, 0), "one two");
    }
  }
}

TEST_F(LogsTest, AFlippedByteFurtherBackIsReportedUnlessItIsInTheHint) {
  logs->append(job, output(0, 1, 0, "one "));
  const std::size_t first_end = fs::file_size(file);
  logs->append(job, output(1, 1, 0, "other"));
  logs->append(job, output(0, 1, 4, "two"));
  const std::string whole = os::read_file(file);
  const std::size_t hint = whole.find('\n') + 1;
  for (std::size_t offset = 0; offset < first_end; ++offset) {
    SCOPED_TRACE(offset);
    restart();
    flip(file, offset);
    if (offset >= hint && offset < hint + 8) {
      EXPECT_EQ(text_of(*logs, 0), "one two");
    } else {
      EXPECT_THAT([&] { text_of(*logs, 0); }, fails(ErrorCode::system, file));
    }
    flip(file, offset);
    ASSERT_EQ(os::read_file(file), whole);
  }
}

TEST_F(LogsTest, RefusesANewerFormatByName) {
  logs->append(job, output(0, 1, 0, "a"));
  restart();
  overwrite(file, 0, "taskbag log 2\n");
  EXPECT_THAT([&] { logs->append(job, output(0, 1, 1, "b")); }, fails(ErrorCode::system, "newer taskbag"));
}

TEST_F(LogsTest, ReadsEachOfManyTasksAfterARestart) {
  constexpr TaskIndex tasks = 5000;
  const auto line = [](TaskIndex task) {
    return std::to_string(task) + std::string(task % 997 == 0 ? 70 * KiB : 1, '.');
  };
  for (TaskIndex task = tasks; task-- > 0;) logs->append(job, output(task, 1, 0, line(task)));
  restart();
  for (TaskIndex task = 0; task < tasks; ++task) ASSERT_TRUE(text_of(*logs, task) == line(task)) << task;
}

TEST_F(LogsTest, ThousandsOfJobsKeepFewFilesOpen) {
  const auto open_files = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto before = open_files();
  for (std::uint64_t id = 1; id <= 4200; ++id) logs->append(JobId{id}, output(0, 1, 0, "a"));
  EXPECT_LE(open_files(), before + 16);
  for (const JobId id : {JobId{1}, JobId{4000}}) {
    logs->append(id, output(0, 1, 0, "ab"));
    EXPECT_EQ(text_of(*logs, 0, 0, id), "ab");
  }
}

TEST_F(LogsTest, RemovingALogLeavesNothingOfIt) {
  logs->append(job, output(0, 1, 0, "a"));
  logs->remove(job);
  EXPECT_FALSE(fs::exists(file));
  EXPECT_EQ(text_of(*logs, 0), "");
}

TEST_F(LogsTest, AFileSizeLimitCountsAsFull) {
  const FileSizeLimit limit(1 * MiB);
  EXPECT_THAT([&] { logs->append(job, output(0, 1, 0, noise(2 * MiB, 1))); }, fails(ErrorCode::full, file));
}

TEST(FullLogs, StayAsTheyWereAndGoOnWhenThereIsRoom) {
  on_small_disk(1 * MiB, [](const fs::path& directory) {
    const fs::path file = directory / "logs" / "7.log";
    const pb::Output large = output(0, 1, 1, noise(100 * KiB, 1));
    Logs logs(directory);
    logs.append(job, output(0, 1, 0, "a"));
    const std::string before = os::read_file(file);
    const fs::path filler = fill_disk(directory);
    EXPECT_THAT([&] { logs.append(job, large); }, fails(ErrorCode::full, file));
    EXPECT_EQ(os::read_file(file), before);
    fs::remove(filler);
    logs.append(job, large);
    EXPECT_TRUE(text_of(logs, 0) == "a" + large.data());
  });
}

}  // namespace
}  // namespace taskbag::store
