#include <fmt/core.h>

#include <map>

#include "model.h"

namespace taskbag::bag {
namespace {

using namespace std::chrono_literals;

class KeyModel {
 public:
  pb::Record step(Dice& dice, const Bag& /*bag*/) {
    const std::uint64_t key = dice.below(key_count);
    if (keys_.contains(key)) {
      now_ += 1h * dice.below(9);
      std::erase_if(keys_, [&](const auto& entry) { return entry.second.time + limits::key_lifetime <= now_; });
      return time_record(to_micros(now_));
    }
    const Keys::Entry& entry = keys_[key] = {.body = dice.below(100), .answer = dice.below(100), .time = now_};
    pb::Record record;
    record.mutable_keyed()->set_high(~key);
    record.mutable_keyed()->set_low(key);
    record.mutable_keyed()->set_body(entry.body);
    record.mutable_keyed()->set_answer(entry.answer);
    return record;
  }

  std::string describe() const {
    std::string text = std::to_string(keys_.size());
    for (const auto& [key, entry] : keys_) text += line(key, entry);
    return text;
  }

  static std::string describe(const Bag& bag) {
    std::string text = std::to_string(bag.keys().size());
    for (std::uint64_t key = 0; key < key_count; ++key) {
      if (const Keys::Entry* entry = bag.keys().find(~key, key, bag.now())) text += line(key, *entry);
    }
    return text;
  }

 private:
  static constexpr std::uint64_t key_count = 12;

  static std::string line(std::uint64_t key, const Keys::Entry& entry) {
    return fmt::format("\n{}: {} {} {}", key, entry.body, entry.answer, to_micros(entry.time));
  }

  Time now_ = from_micros(start_of_time);
  std::map<std::uint64_t, Keys::Entry> keys_;
};

RC_GTEST_PROP(Keys, AgreeWithTheirModel, ()) { check_against<KeyModel>(); }

std::vector<std::string> encoded(const Keys& keys) {
  Snapshot snapshot;
  keys.save(snapshot);
  std::vector<std::string> pieces;
  for (const auto& encode : snapshot) {
    pb::Piece piece;
    encode(piece);
    pieces.push_back(piece.SerializeAsString());
  }
  return pieces;
}

TEST(Keys, TheOldestMakeRoomAndReplicasStillAgree) {
  constexpr std::uint64_t most = 9000;
  Keys keys(most);
  for (std::uint64_t key = 0; key < 15'000; ++key) keys.add({.low = key, .answer = key});
  EXPECT_EQ(keys.size(), most);
  EXPECT_EQ(keys.find(0, 5999, {}), nullptr);
  EXPECT_EQ(keys.find(1, 6000, {}), nullptr);
  EXPECT_EQ(keys.find(0, 6000, Time(limits::key_lifetime)), nullptr);
  EXPECT_EQ(keys.find(0, 6000, {})->answer, 6000U);

  Keys twin(most);
  for (const std::string& bytes : encoded(keys)) {
    pb::Piece piece;
    ASSERT_TRUE(piece.ParseFromString(bytes));
    twin.restore(piece.keys());
  }
  EXPECT_EQ(encoded(twin), encoded(keys));
}

}  // namespace
}  // namespace taskbag::bag
