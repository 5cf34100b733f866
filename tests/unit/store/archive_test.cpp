#include <gmock/gmock.h>

#include <limits>

#include "journal/faults.h"
#include "journal/small_disk.h"
#include "os/sqlite.h"
#include "scratch.h"
#include "store/sqlite_archive.h"

namespace taskbag::store {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;
using Strings = std::vector<std::string>;

constexpr JobId no_bound{std::numeric_limits<std::uint64_t>::max()};

void add(Archive& archive, std::uint64_t id, const Strings& chunks, const std::string& name = "",
         std::int64_t forget_at = 0) {
  for (std::uint32_t index = 0; index < chunks.size(); ++index) archive.add_chunk(JobId{id}, index, chunks[index]);
  pb::JobSummary summary;
  summary.set_id(id);
  summary.set_name(name);
  summary.set_forget_at(forget_at);
  summary.add_notes("not for keeping");
  archive.add_summary(summary);
}

Strings chunks_of(Archive& archive, std::uint64_t id) {
  Strings chunks;
  archive.read(JobId{id}, [&](std::string_view chunk) { chunks.emplace_back(chunk); });
  return chunks;
}

std::vector<std::uint64_t> listed(Archive& archive, JobId before = no_bound, std::size_t limit = 100) {
  std::vector<std::uint64_t> ids;
  for (const pb::JobSummary& summary : archive.list(before, limit)) ids.push_back(summary.id());
  return ids;
}

class ArchiveTest : public testing::Test {
 protected:
  void restart() { archive.emplace(scratch.path()); }

  Scratch scratch;
  fs::path file = scratch.path() / "archive.db";
  std::optional<SqliteArchive> archive{std::in_place, scratch.path()};
};

TEST_F(ArchiveTest, CreatesNothingUntilAJobIsAdded) {
  EXPECT_FALSE(archive->find(JobId{1}));
  EXPECT_FALSE(archive->newest_named(""));
  EXPECT_FALSE(archive->next_to_forget());
  EXPECT_THAT(listed(*archive), IsEmpty());
  EXPECT_THAT(chunks_of(*archive, 1), IsEmpty());
  archive->remove(JobId{1});
  archive->sync();
  EXPECT_TRUE(fs::is_empty(scratch.path()));

  add(*archive, 1, {"a"});
  archive->sync();
  for (const auto& entry : fs::directory_iterator(scratch.path())) {
    EXPECT_EQ(entry.status().permissions(), fs::perms::owner_read | fs::perms::owner_write) << entry;
  }
}

TEST_F(ArchiveTest, WritesShowAtOnceAndLastOnlyAfterSync) {
  add(*archive, 3, {"never synced"});
  restart();
  add(*archive, 1, {"a", "", "c"});
  archive->sync();
  add(*archive, 2, {"d"});
  EXPECT_THAT(listed(*archive), ElementsAre(2, 1));
  restart();
  EXPECT_THAT(listed(*archive), ElementsAre(1));
  EXPECT_THAT(chunks_of(*archive, 1), ElementsAre("a", "", "c"));
  EXPECT_THAT(archive->find(JobId{1}).value().notes(), IsEmpty());
}

TEST_F(ArchiveTest, ChunkZeroReplacesTheWholeJob) {
  add(*archive, 1, {"a", "b"});
  archive->add_chunk(JobId{1}, 0, "new");
  EXPECT_FALSE(archive->find(JobId{1}));
  EXPECT_THAT(chunks_of(*archive, 1), ElementsAre("new"));
}

TEST_F(ArchiveTest, FindsJobsByNameAgeAndLifetime) {
  const std::string odd_name("x\0\xff", 3);
  add(*archive, 4, {}, "x", 300);
  add(*archive, 1, {}, "x");
  add(*archive, 2, {}, "y", 200);
  add(*archive, 7, {}, odd_name);
  EXPECT_EQ(archive->newest_named("x").value().id(), 4);
  EXPECT_EQ(archive->newest_named(odd_name).value().id(), 7);
  EXPECT_FALSE(archive->newest_named("z"));
  EXPECT_THAT(listed(*archive, JobId{7}, 2), ElementsAre(4, 2));
  for (const std::uint64_t id : {2, 4}) {
    EXPECT_EQ(archive->next_to_forget().value().id(), id);
    archive->remove(JobId{id});
  }
  EXPECT_FALSE(archive->next_to_forget());
}

TEST_F(ArchiveTest, RemovingAJobGivesItsRoomBack) {
  add(*archive, 1, Strings(8, noise(1 * MiB, 1)));
  add(*archive, 2, {noise(100 * KiB, 2)});
  archive->sync();
  archive->remove(JobId{1});
  archive->sync();
  EXPECT_LT(fs::file_size(file), 1 * MiB);
  EXPECT_TRUE(chunks_of(*archive, 2) == Strings{noise(100 * KiB, 2)});
}

TEST_F(ArchiveTest, ReportsDamageAndStillGivesTheOtherJobs) {
  add(*archive, 1, {"a", noise(200, 1)});
  add(*archive, 2, {"b"}, "two");
  add(*archive, 3, {"c", "d"});
  add(*archive, 4, {"e"});
  archive->sync();
  restart();
  flip_where(file, noise(200, 1));
  os::Database(file, "").run_script(
      "UPDATE jobs SET summary = substr(summary, 1, 2) WHERE id = 2; DELETE FROM chunks WHERE job = 3 AND part = 1");
  EXPECT_THAT([&] { chunks_of(*archive, 1); }, fails(ErrorCode::system, file));
  EXPECT_THAT([&] { archive->find(JobId{2}); }, fails(ErrorCode::system, file));
  EXPECT_THAT([&] { chunks_of(*archive, 3); }, fails(ErrorCode::system, file));
  EXPECT_THAT(chunks_of(*archive, 4), ElementsAre("e"));
}

TEST_F(ArchiveTest, RefusesANewerFormatByName) {
  os::Database(file, "").run("PRAGMA user_version = 2");
  EXPECT_THAT([&] { listed(*archive); }, fails(ErrorCode::system, file.string() + " has format 2"));
}

TEST(FullArchive, UndoesWhatWasNotSyncedAndCanStillRemove) {
  on_small_disk(16 * MiB, [](const fs::path& directory) {
    const Strings chunks(3, noise(1 * MiB, 1));
    SqliteArchive archive(directory);
    const auto add_and_sync = [&](std::uint64_t id) {
      add(archive, id + 10, {"small"});
      add(archive, id, chunks);
      archive.sync();
    };
    fs::path filler = fill_disk(directory);
    EXPECT_THAT([&] { add_and_sync(1); }, fails(ErrorCode::full, "archive.db"));
    EXPECT_THAT(listed(archive), IsEmpty());
    fs::remove(filler);
    add_and_sync(1);
    add_and_sync(2);

    fill_disk(directory);
    EXPECT_THAT([&] { add_and_sync(3); }, fails(ErrorCode::full, "archive.db"));
    EXPECT_THAT(listed(archive), ElementsAre(12, 11, 2, 1));
    archive.remove(JobId{1});
    archive.sync();
    EXPECT_GT(fs::space(directory).available, 2 * MiB);
    EXPECT_TRUE(chunks_of(archive, 2) == chunks);
  });
}

}  // namespace
}  // namespace taskbag::store
