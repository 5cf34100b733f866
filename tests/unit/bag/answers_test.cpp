#include "bag/answers.h"

#include <algorithm>
#include <numeric>

#include "model.h"
#include "taskbag/limits.h"

namespace taskbag::bag {
namespace {

using Kept = std::map<QueueTaskId, std::string>;

Kept all_of(const Answers& answers) {
  Kept kept;
  answers.read({0, UINT64_MAX}, [&](QueueTaskId id, std::string_view answer) { kept.emplace(id, answer); });
  return kept;
}

RC_GTEST_PROP(Answers, ComeInAnyOrderAndLeaveByRangeOrByAge, ()) {
  Dice dice(*rc::gen::arbitrary<std::uint32_t>());
  std::vector<QueueTaskId> ids(600);
  std::iota(ids.begin(), ids.end(), 1);
  std::ranges::shuffle(ids, std::mt19937(dice.below(1000)));
  const std::int64_t too_old = dice.below(ids.size());
  Answers answers;
  Kept young;
  for (std::int64_t time = 0; time < std::ssize(ids); ++time) {
    const QueueTaskId id = ids[static_cast<std::size_t>(time)];
    const std::string answer = std::to_string(id) + std::string(dice.one_in(300) ? 70 * KiB : 0, '.');
    answers.add(id, answer, from_micros(time));
    if (time > too_old) young.emplace(id, answer);
  }
  const QueueTaskId first = dice.below(600);
  const Range dropped{first, first + dice.below(400)};
  answers.remove(dropped);
  young.erase(young.lower_bound(dropped.first), young.lower_bound(dropped.end));
  answers.advance(from_micros(too_old) + limits::answer_lifetime);

  RC_ASSERT(all_of(answers) == young);
  RC_ASSERT(answers.size() == young.size());
  const auto next = young.lower_bound(first);
  RC_ASSERT(answers.first_from(first).value_or(0) == (next == young.end() ? 0 : next->first));
  answers.advance(from_micros(600) + limits::answer_lifetime);
  RC_ASSERT(answers.stored_bytes() == 0U && !answers.next_timer());
}

TEST(Answers, AreSavedInSmallPiecesAsTheyWereWhenTheSnapshotBegan) {
  Answers answers;
  for (QueueTaskId id = 1; id <= 20'000; ++id) answers.add(id, std::string(id % 500 == 0 ? 60 * KiB : 8, 'a'), {});
  const Kept before = all_of(answers);
  Snapshot snapshot;
  answers.save("q", snapshot);
  answers.remove({5, 15'000});
  answers.add(20'001, "later", {});

  EXPECT_LT(snapshot.size(), before.size() / 50);
  Answers twin;
  for (const auto& encode : snapshot) {
    pb::Piece piece;
    encode(piece);
    EXPECT_LT(piece.ByteSizeLong(), 70 * KiB);
    twin.restore(piece.answers());
  }
  EXPECT_TRUE(all_of(twin) == before);
}

}  // namespace
}  // namespace taskbag::bag
