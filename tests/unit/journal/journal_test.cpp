#include <gmock/gmock.h>

#include "faults.h"
#include "os/sqlite.h"
#include "scratch.h"
#include "small_disk.h"
#include "taskbag/units.h"
#include "writer.h"

namespace taskbag::journal {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;

class JournalTest : public testing::Test {
 protected:
  Scratch scratch;
  fs::path directory = scratch.path();
  fs::path database = directory / "journal.db";
  fs::path wal = directory / "journal.db-wal";
};

TEST_F(JournalTest, GivesBackBatchesOfAnySizeWholeAndInOrder) {
  const Strings batches{"first", "", noise(3 * MiB + 7, 1), noise(1 * MiB + 64 * KiB, 2), "last"};
  for (Writer writer(directory); const std::string& batch : batches) writer.append(batch);
  const Writer reader(directory);
  EXPECT_TRUE(reader.batches == batches);
  EXPECT_EQ(reader.position.sequence, 5);
}

TEST_F(JournalTest, KeepsItsFilesPrivate) {
  const Writer writer(directory);
  for (const char* name : {"journal.db", "journal.db-wal", "journal.mark", "journal.ballast"}) {
    EXPECT_EQ(fs::status(directory / name).permissions(), fs::perms::owner_read | fs::perms::owner_write) << name;
  }
}

TEST_F(JournalTest, RefusesAnOldEpochAGapAndARepeat) {
  const Epoch old = Writer(directory).position.epoch;
  Writer writer(directory);
  writer.append("one");
  const Epoch epoch = writer.position.epoch;
  EXPECT_GT(epoch, old);
  for (const Position position : {Position{old, 2}, Position{epoch, 3}, Position{epoch, 1}}) {
    EXPECT_THAT([&] { writer.journal->append(position, "no"); }, fails(ErrorCode::conflict, database));
  }
  for (const Position position : {Position{old, 1}, Position{epoch, 2}}) {
    EXPECT_THAT([&] { writer.journal->snapshot(position, 0, "no", true); }, fails(ErrorCode::conflict, database));
  }
  writer.append("two");
  writer.journal.reset();
  EXPECT_THAT(Writer(directory).batches, ElementsAre("one", "two"));
}

TEST_F(JournalTest, RefusesASecondOpening) {
  const Writer writer(directory);
  EXPECT_THAT([&] { Writer{directory}; }, fails(ErrorCode::conflict, database));
}

TEST_F(JournalTest, RefusesANewerFormatByName) {
  Writer(directory).append("one");
  os::Database(database, "").run_script("PRAGMA journal_mode = DELETE; PRAGMA user_version = 2");
  const std::string before = os::read_file(database);
  EXPECT_THAT([&] { Writer{directory}; }, fails(ErrorCode::system, database.string() + " has format 2"));
  EXPECT_TRUE(os::read_file(database) == before);
}

TEST_F(JournalTest, MayBeALinkToAnotherDirectory) {
  Writer(directory).append("first");
  std::filesystem::create_directory(directory / "elsewhere");
  std::filesystem::rename(database, directory / "elsewhere/moved.db");
  std::filesystem::create_symlink("elsewhere/moved.db", database);
  {
    Writer writer(directory);
    for (int batch = 0; batch < 20; ++batch) writer.append("more");
    writer.tidy_up();  // That writes to the WAL past SQLite.
  }
  EXPECT_EQ(Writer(directory).batches.size(), 21U);
}

TEST_F(JournalTest, ASnapshotReplacesOnlyTheBatchesUpToItsPosition) {
  const std::string large = noise(2 * MiB, 1);
  {
    Writer writer(directory);
    writer.append(large);
    const Position position = writer.position;
    writer.append("before");
    writer.journal->snapshot(position, 0, "a", false);
    writer.append("during");
    writer.journal->snapshot(position, 1, large, true);
    writer.append("after");
    writer.tidy_up();
  }
  const Writer reader(directory);
  EXPECT_TRUE(reader.chunks == Strings({"a", large}));
  EXPECT_THAT(reader.batches, ElementsAre("before", "during", "after"));
}

TEST_F(JournalTest, NumbersGoOnAfterEveryBatchWasTrimmed) {
  for (const char* state : {"old", "new"}) {
    Writer writer(directory);
    writer.append("batch");
    writer.snapshot({"replaced at once"});
    writer.snapshot({state});
    writer.tidy_up();
  }
  const Writer reader(directory);
  EXPECT_THAT(reader.chunks, ElementsAre("new"));
  EXPECT_THAT(reader.batches, IsEmpty());
  EXPECT_EQ(reader.position.sequence, 2);
}

TEST_F(JournalTest, AnUnfinishedSnapshotCountsForNothing) {
  {
    Writer writer(directory);
    writer.snapshot({"published"});
    writer.append("one");
    writer.journal->snapshot(writer.position, 0, "unfinished", false);
  }
  {
    Writer writer(directory);
    EXPECT_THAT(writer.chunks, ElementsAre("published"));
    EXPECT_THAT(writer.batches, ElementsAre("one"));
    EXPECT_THAT([&] { writer.journal->snapshot(writer.position, 1, "", true); }, fails(ErrorCode::conflict, "chunk 1"));
    writer.journal->snapshot(writer.position, 0, "abandoned", false);
    writer.journal->snapshot(writer.position, 0, "a", false);
    writer.tidy_up();
    writer.journal->snapshot(writer.position, 1, "b", true);
  }
  EXPECT_THAT(Writer(directory).chunks, ElementsAre("a", "b"));
}

TEST_F(JournalTest, StaysBoundedUnderLoadWithoutTidy) {
  Writer writer(directory);
  const std::string batch = noise(256 * KiB, 1);
  for (int round = 0; round < 24; ++round) {
    for (int i = 0; i < 12; ++i) writer.append(batch);
    writer.snapshot({batch, batch, batch, batch});
  }
  EXPECT_LT(fs::file_size(database), 8 * MiB);
  EXPECT_LT(fs::file_size(wal), 80 * MiB);
}

TEST_F(JournalTest, ShrinksAfterABacklogHasGone) {
  Writer writer(directory);
  const std::string batch = noise(8 * MiB, 1);
  for (int i = 0; i < 6; ++i) writer.append(batch);
  writer.snapshot({"nothing left"});
  writer.tidy_up();
  writer.journal.reset();
  EXPECT_LT(fs::file_size(database), 34 * MiB);
  EXPECT_THAT(Writer(directory).chunks, ElementsAre("nothing left"));
}

TEST_F(JournalTest, TidyingSparesSmallAppendsFromGrowingTheWal) {
  Writer writer(directory);
  const auto append_and_tidy = [&](int count) {
    int grew = 0;
    for (int i = 0; i < count; ++i) {
      const auto size = fs::file_size(wal);
      writer.append("small");
      if (fs::file_size(wal) != size) ++grew;
      writer.tidy_up();
    }
    return grew;
  };
  append_and_tidy(20);
  EXPECT_EQ(append_and_tidy(700), 0);
  EXPECT_LT(fs::file_size(wal), 10 * MiB);
}

// Appends until the journal is full, and returns how many batches it took.
std::size_t append_until_full(Writer& writer, const std::string& batch) {
  std::size_t count = 0;
  const auto append_many = [&] {
    for (; count < 1000; ++count) writer.append(batch);
  };
  try {
    append_many();
    ADD_FAILURE() << "The journal never filled.";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::full);
    EXPECT_THAT(error.what(), testing::HasSubstr("journal.db"));
  }
  return count;
}

TEST(FullJournal, DrawsOnItsReserveAndThenRefusesWithoutLoss) {
  on_small_disk(16 * MiB, [](const fs::path& directory) {
    const std::string batch = noise(100 * KiB, 1);
    Writer writer(directory);
    EXPECT_TRUE(writer.journal->has_reserve());
    const fs::path filler = fill_disk(directory);
    writer.append(batch);
    EXPECT_FALSE(writer.journal->has_reserve());
    const std::size_t count = 1 + append_until_full(writer, batch);
    EXPECT_GT(count, 20);
    writer.journal->restore_reserve();
    EXPECT_FALSE(writer.journal->has_reserve());

    fs::remove(filler);
    writer.journal->restore_reserve();
    EXPECT_TRUE(writer.journal->has_reserve());
    writer.append(batch);
    writer.journal.reset();
    EXPECT_TRUE(Writer(directory).batches == Strings(count + 1, batch));
  });
}

TEST(FullJournal, OpensAndFreesRoomWithASnapshot) {
  on_small_disk(16 * MiB, [](const fs::path& directory) {
    const std::string batch = noise(100 * KiB, 1);
    std::size_t count = 0;
    {
      Writer writer(directory);
      count = append_until_full(writer, batch);
    }
    fill_disk(directory);
    Writer writer(directory);
    EXPECT_EQ(writer.batches.size(), count);
    EXPECT_FALSE(writer.journal->has_reserve());
    writer.snapshot({"small"});
    writer.tidy_up();
    writer.journal->restore_reserve();
    EXPECT_TRUE(writer.journal->has_reserve());
    writer.append(batch);
  });
}

TEST(FullJournal, SmallBatchesThatFillTheDiskCanStillBeTrimmed) {
  on_small_disk(4 * MiB, [](const fs::path& directory) {
    Writer writer(directory);
    append_until_full(writer, noise(7 * KiB, 1));
    fill_disk(directory);
    writer.snapshot({"small"});
    writer.tidy_up();
    EXPECT_GT(fs::space(directory).available, 1 * MiB);
  });
}

TEST(FullJournal, TakesOverWithNoRoomAtAll) {
  on_small_disk(16 * MiB, [](const fs::path& directory) {
    Writer(directory).append("one");
    fs::remove(directory / "journal.ballast");
    const fs::path filler = fill_disk(directory);
    Writer writer(directory);
    EXPECT_THAT(writer.batches, ElementsAre("one"));
    EXPECT_EQ(append_until_full(writer, "two"), 0);
    fs::remove(filler);
    writer.append("two");
    writer.journal.reset();
    EXPECT_GT(Writer(directory).position.epoch, writer.position.epoch);
  });
}

TEST(FullJournal, ASnapshotThatDoesNotFitGivesItsRoomBack) {
  on_small_disk(16 * MiB, [](const fs::path& directory) {
    const std::string bytes = noise(512 * KiB, 1);
    Writer writer(directory);
    EXPECT_THAT([&] { writer.snapshot(Strings(40, bytes)); }, fails(ErrorCode::full, "journal.db"));
    EXPECT_GT(append_until_full(writer, bytes), 20);
  });
}

TEST_F(JournalTest, AFileSizeLimitCountsAsFull) {
  const std::string batch = noise(100 * KiB, 1);
  std::size_t count = 0;
  {
    const FileSizeLimit limit(2 * MiB);
    Writer writer(directory);
    EXPECT_EQ(append_until_full(writer, noise(3 * MiB, 2)), 0);
    count = append_until_full(writer, batch);
  }
  EXPECT_GT(count, 10);
  EXPECT_TRUE(Writer(directory).batches == Strings(count, batch));
}

}  // namespace
}  // namespace taskbag::journal
