#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "bag/bag.h"

// Runs a bag beside a model of it. RapidCheck prints its seed, and RC_PARAMS="seed=N" repeats a run.
namespace taskbag::bag {

inline constexpr std::int64_t start_of_time = 1'000'000;
inline constexpr std::uint64_t holder_count = 3;

// The choices within one step.
class Dice {
 public:
  explicit Dice(std::uint32_t seed) : random_(seed) {}
  std::uint32_t below(std::size_t bound) { return static_cast<std::uint32_t>(random_() % bound); }
  bool one_in(std::size_t chances) { return below(chances) == 0; }

 private:
  std::mt19937 random_;
};

// One seed for each step, so that a failure shrinks to the steps that matter.
inline std::vector<std::uint32_t> some_steps() {
  const auto seed = rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint32_t>()));
  return *rc::gen::scale(2.0, rc::gen::container<std::vector<std::uint32_t>>(seed));
}

inline pb::Record time_record(std::int64_t micros) {
  pb::Record record;
  record.set_time(micros);
  return record;
}

inline Bag restored(const Snapshot& snapshot) {
  Bag bag;
  for (const auto& encode : snapshot) {
    pb::Piece piece;
    encode(piece);
    bag.restore(std::move(piece));
  }
  return bag;
}

// A model has step(dice, bag), which changes it and returns the record that should do the same to the bag, and
// describe() for itself and for a bag.
template <class Model>
void check_against() {
  const std::vector<std::uint32_t> steps = some_steps();
  const auto snapshot_at = *rc::gen::inRange<std::size_t>(0, steps.size() + 1);
  Model model;
  Bag bag;
  bag.apply(time_record(start_of_time));
  for (std::uint64_t holder = 1; holder <= holder_count; ++holder) {
    pb::Record record;
    record.mutable_joined()->set_id(holder);
    bag.apply(record);
  }
  const auto with_bookkeeping = [](const Bag& any) {
    return Model::describe(any) + std::to_string(any.stored_bytes()) + " bytes, timer " +
           std::to_string(to_micros(any.next_timer().value_or(Time{})));
  };

  Snapshot snapshot = bag.snapshot();
  std::vector<std::pair<pb::Record, std::string>> since;
  for (std::size_t step = 0; step < steps.size(); ++step) {
    Dice dice(steps[step]);
    const pb::Record record = model.step(dice, bag);
    bag.apply(record);
    RC_ASSERT(Model::describe(bag) == model.describe());
    if (step >= snapshot_at) since.emplace_back(record, with_bookkeeping(bag));
    if (step + 1 == snapshot_at) snapshot = bag.snapshot();
  }

  // The snapshot is encoded only now, so it must not have moved on with the bag.
  Bag twin = restored(snapshot);
  for (const auto& [record, state] : since) {
    twin.apply(record);
    RC_ASSERT(with_bookkeeping(twin) == state);
  }
  RC_ASSERT(with_bookkeeping(twin) == with_bookkeeping(bag));

  // As a backup, it shows in a new bag all at once.
  Bag heir;
  heir.apply(time_record(to_micros(bag.now())));
  pb::Record record;
  for (const auto& encode : bag.snapshot()) {
    record.Clear();
    encode(*record.mutable_restore()->add_pieces());
    heir.apply(record);
    RC_ASSERT(heir.is_new() && heir.is_restoring());
  }
  record.Clear();
  record.mutable_restore()->set_step(pb::Record::Restore::COMMIT);
  heir.apply(record);
  RC_ASSERT(!heir.is_restoring());
  RC_ASSERT(with_bookkeeping(heir) == with_bookkeeping(bag));
}

}  // namespace taskbag::bag
