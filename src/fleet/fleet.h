#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "client/session.h"
#include "fleet/provider.h"

// A fleet as the bag's key-value table has it. These are stored as lists of their fields, so any change to them, or to
// Source, needs a new version. Times and durations are microseconds, and 0 means "none".
namespace taskbag::fleet {

// With these a fleet fits in one value.
inline constexpr std::int64_t most_workers = 500;
inline constexpr std::int64_t most_strays = 20;
inline constexpr std::size_t most_too_large = 16;
inline constexpr std::size_t settings_bytes = 16 * KiB;

struct Size {
  std::int64_t cores = 0;
  std::int64_t memory = 0;
  std::int64_t gpus = 0;

  static Size of(const bag::Resources& resources);
  bag::Resources resources() const;
  bool covers(const Size& other) const;
};

struct Allocation {
  enum class State : std::uint8_t {
    submitting,  // It is written down first, so it may not exist.
    queued,
    booting,
    running,   // Its worker has joined.
    draining,  // It finishes its tasks, to make way for a larger one.
    stopping,
  };

  std::uint64_t serial = 0;
  State state = State::submitting;
  Size size;
  Size task;  // What it was started for.
  std::int64_t submitted = 0;
  std::int64_t since = 0;  // In this state.
  std::int64_t unwanted_since = 0;

  bool has_worker() const { return state == State::running || state == State::draining; }
  void enter(State next, Time now);
};

std::string_view state_name(Allocation::State state);

struct Fleet {
  std::string name;
  std::uint64_t id = 0;  // Random, so that labels differ between bags.
  Source source;
  std::string type;
  std::int64_t max_workers = 0;
  Size largest;
  std::map<std::string, std::int64_t> provides;  // The named resources of each worker.
  std::int64_t time_limit = 0;
  std::int64_t idle_timeout = 0;
  std::int64_t boot_timeout = 0;
  bool is_removed = false;

  std::uint64_t last_serial = 0;
  std::vector<Allocation> allocations;
  std::int64_t lifetime = 0;    // The most time that a worker had left when it joined.
  std::vector<Size> too_large;  // As the provider has said.
  std::int64_t too_large_at = 0;
  std::uint32_t failures = 0;  // In a row.
  std::int64_t failed_at = 0;
  std::int64_t retry_at = 0;
  std::string failure;
  std::string tool_trouble;  // Why allocations cannot be listed or stopped.
  std::string queue_reason;
  std::string refusal;  // Why it starts nothing for some tasks that wait.

  std::string prefix() const;
  std::string label(const Allocation& allocation) const { return prefix() + std::to_string(allocation.serial); }
  Order order(const Allocation& allocation) const;
  std::size_t count(Allocation::State state) const;
  // What keeps it from giving tasks a worker, in sentences. Empty if nothing does.
  std::string note() const;
};

struct Stored {
  Fleet fleet;
  std::uint64_t version = 0;  // Of its key.
};

std::string encode(const Fleet& fleet);

// These block. A fleet that cannot be read goes to `on_unreadable` by name and reason.
std::vector<Stored> read_fleets(client::Session& session, const std::function<void(const std::string&)>& on_unreadable);
// These two are false, and change nothing, if the fleet has changed since it was read.
bool store(client::Session& session, Stored& stored);
bool erase(client::Session& session, const Stored& stored);
// For `why` and `status`. Empty text removes it.
void post_note(client::Session& session, const std::string& name, const std::string& text);

}  // namespace taskbag::fleet
