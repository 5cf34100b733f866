#include "dispatch/shortlist.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace taskbag::dispatch {
namespace {

constexpr Shortlist::Place last(1e9, {});

bag::Resources resources(std::uint64_t cores, std::uint64_t memory) {
  bag::Resources amounts;
  amounts.set(bag::Resources::cores, static_cast<std::int64_t>(cores));
  if (memory > 0) amounts.set(bag::Resources::memory, static_cast<std::int64_t>(memory));
  return amounts;
}

TEST(Shortlist, FindsWhomAScanOfAllWouldFind) {
  std::mt19937_64 random(testing::UnitTest::GetInstance()->random_seed());
  Shortlist list;
  std::map<ClientId, std::pair<double, bag::Resources>> all;
  for (int step = 0; step < 3000; ++step) {
    const ClientId id{1 + (random() % 70)};
    if (random() % 3 == 0) {
      all.erase(id);
      list.erase(id);
    } else {
      all[id] = {static_cast<double>(random() % 5), resources(random() % 9, random() % 9)};
      list.set(id, all[id].first, all[id].second);
    }
    const bag::Resources needs = resources(random() % 9, random() % 9);
    const auto accepts = [divisor = 2 + (random() % 4)](ClientId other) { return number(other) % divisor != 0; };
    const Shortlist::Place limit(static_cast<double>(random() % 7), {});
    Shortlist::Place best = limit;
    for (const auto& [other, entry] : all) {
      if (entry.second.covers(needs) && accepts(other)) best = std::min(best, {entry.first, other});
    }
    ASSERT_EQ(list.first(needs, limit, accepts).value_or(ClientId{}), best.second)
        << "seed " << testing::UnitTest::GetInstance()->random_seed();
  }
}

TEST(Shortlist, AsksOnlyAboutTheFirstWhoHasEnough) {
  Shortlist list;
  for (std::uint64_t id = 1; id <= 1000; ++id) list.set(ClientId{id}, 0, resources(4, id));
  int asked = 0;
  EXPECT_EQ(list.first(resources(1, 900), last, [&](ClientId) { return ++asked > 0; }), ClientId{900});
  EXPECT_EQ(asked, 1);
}

}  // namespace
}  // namespace taskbag::dispatch
