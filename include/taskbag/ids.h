#pragma once

#include <cstdint>
#include <type_traits>

namespace taskbag {

enum class JobId : std::uint64_t {};

// One incarnation of a client or a worker, drawn at random when it starts. Leases and receipts belong to it.
enum class ClientId : std::uint64_t {};

// A job's tasks are numbered from 0, in input order.
using TaskIndex = std::uint32_t;

// Rises with each task that is put on a queue.
using QueueTaskId = std::uint64_t;

template <class Id>
  requires std::is_enum_v<Id>
constexpr auto number(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

}  // namespace taskbag
