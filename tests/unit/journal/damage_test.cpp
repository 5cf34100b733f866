#include <gmock/gmock.h>

#include <fstream>

#include "faults.h"
#include "os/sqlite.h"
#include "scratch.h"
#include "taskbag/units.h"
#include "writer.h"

namespace taskbag::journal {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr std::size_t page_bytes = 4 * KiB;

// `live` has a snapshot and batches 2 to 4 in its database, and 5 to 7 in its WAL. `copy` is there to be damaged.
class DamagedJournal : public testing::Test {
 protected:
  DamagedJournal() {
    fs::create_directory(live);
    writer = std::make_unique<Writer>(live);
    writer->append(noise(40 * KiB, 100));
    writer->snapshot(chunks);
    for (int i = 0; i < 3; ++i) append(20 * KiB);
    writer->tidy_up();
    writer.reset();
    writer = std::make_unique<Writer>(live);
    for (int i = 0; i < 3; ++i) append(200);
    copy_files(live, copy);
  }

  void append(std::size_t size) { writer->append(batches.emplace_back(noise(size, batches.size()))); }

  std::string evidence() const {
    return (fs::exists(database) ? os::read_file(database) : "") + (fs::exists(wal) ? os::read_file(wal) : "");
  }

  // Empty if it opens, in which case nothing may be missing.
  std::string complaint() const {
    try {
      const Writer reader(copy);
      EXPECT_TRUE(reader.chunks == chunks && reader.batches == batches);
      return "";
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::system);
      return error.what();
    }
  }

  void expect_refusal_naming(const fs::path& file) const {
    const std::string before = evidence();
    const std::string first = complaint();
    EXPECT_THAT(first, HasSubstr(file.string() + " "));
    EXPECT_EQ(complaint(), first);
    EXPECT_TRUE(evidence() == before);
  }

  Scratch scratch;
  fs::path live = scratch.path() / "live";
  fs::path copy = scratch.path() / "copy";
  fs::path database = copy / "journal.db";
  fs::path wal = copy / "journal.db-wal";
  fs::path mark = copy / "journal.mark";
  Strings chunks{noise(20 * KiB, 101), noise(200, 102)};
  Strings batches;
  std::unique_ptr<Writer> writer;
};

TEST_F(DamagedJournal, ALastWriteCutShortLeavesAllThatCameBefore) {
  const std::size_t start = fs::file_size(wal);
  const std::string old_mark = os::read_file(mark);
  writer->append(noise(40 * KiB, 200));
  const std::size_t end = fs::file_size(live / "journal.db-wal");
  ASSERT_GT(end, start + 2 * page_bytes);
  for (std::size_t frame = start; frame < end; frame += page_bytes + 24) {
    for (const std::size_t written : {0, 1, 23, 24, 25, 2048, int{page_bytes} + 23}) {
      SCOPED_TRACE(frame + written);
      copy_files(live, copy);
      overwrite(mark, 0, old_mark);
      fs::resize_file(wal, frame + written);
      EXPECT_EQ(complaint(), "");
    }
  }
}

TEST_F(DamagedJournal, BytesAfterTheLastWriteAreIgnored) {
  std::ofstream(wal, std::ios::app) << noise(50 * KiB, 200);
  EXPECT_EQ(complaint(), "");
}

TEST_F(DamagedJournal, ALostTailIsReportedUntilTheMarkIsDeleted) {
  fs::resize_file(wal, fs::file_size(wal) - 1);
  expect_refusal_naming(wal);
  EXPECT_THAT(complaint(), HasSubstr("delete " + mark.string()));
  fs::remove(mark);
  batches.pop_back();
  EXPECT_EQ(complaint(), "");
}

TEST_F(DamagedJournal, AFlippedByteAnywhereInTheWalIsReported) {
  for (std::size_t offset = 0, size = fs::file_size(wal); offset < size; offset += 4099) {
    SCOPED_TRACE(offset);
    copy_files(live, copy);
    flip(wal, offset);
    expect_refusal_naming(wal);
  }
}

TEST_F(DamagedJournal, AFlippedByteInABatchOrAChunkIsReported) {
  writer.reset();
  for (const std::string& content : {chunks.front(), chunks.back(), batches.front(), batches.back()}) {
    copy_files(live, copy);
    const std::string bytes = os::read_file(database);
    // Moving rows between pages leaves stale copies behind.
    const std::string start = content.substr(0, 64);
    for (auto at = bytes.find(start); at != std::string::npos; at = bytes.find(start, at + 1)) flip(database, at);
    expect_refusal_naming(database);
  }
}

TEST_F(DamagedJournal, AFlippedByteInAPageHeaderIsReportedOrHarmless) {
  writer.reset();
  int reported = 0;
  for (std::size_t page = 0; page < 12; ++page) {
    for (const std::size_t offset : {0, 3, 4, 7, 9, 11, 16, 31, 35, 39}) {
      SCOPED_TRACE(page * page_bytes + offset);
      copy_files(live, copy);
      flip(database, page * page_bytes + offset);
      if (complaint().empty()) continue;
      expect_refusal_naming(database);
      ++reported;
    }
  }
  EXPECT_GT(reported, 30);
}

TEST_F(DamagedJournal, MissingRowsAreReported) {
  for (const char* change : {"DELETE FROM entries WHERE sequence = 2", "DELETE FROM entries WHERE sequence = 4",
                             "DELETE FROM entries WHERE sequence = 7", "DELETE FROM chunks WHERE id = 2",
                             "DELETE FROM head", "UPDATE head SET replaced_entry = 2"}) {
    SCOPED_TRACE(change);
    copy_files(live, copy);
    os::Database(database, "").run(change);
    expect_refusal_naming(database);
  }
}

TEST_F(DamagedJournal, AMissingWalIsReported) {
  fs::remove(wal);
  expect_refusal_naming(wal);
}

TEST_F(DamagedJournal, AMissingOrShortenedDatabaseIsReported) {
  for (const bool stopped : {false, true}) {
    if (stopped) writer.reset();
    for (const std::size_t size : {5 * page_bytes, page_bytes, std::size_t{100}, std::size_t{1}, std::size_t{0}}) {
      SCOPED_TRACE(size);
      copy_files(live, copy);
      fs::resize_file(database, size);
      expect_refusal_naming(database);
    }
    fs::remove(database);
    expect_refusal_naming(database);
  }
}

TEST_F(DamagedJournal, ADamagedMarkIsReported) {
  flip(mark, 19);
  expect_refusal_naming(mark);
}

TEST_F(DamagedJournal, AMarkThatNeverReachedTheDiskIsHarmless) {
  overwrite(mark, 0, std::string(fs::file_size(mark), '\0'));
  EXPECT_EQ(complaint(), "");
}

}  // namespace
}  // namespace taskbag::journal
