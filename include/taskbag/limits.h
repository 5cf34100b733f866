#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "taskbag/units.h"

// Every limit that a user can meet. docs/limits.md lists the same.
namespace taskbag::limits {

inline constexpr std::size_t name_bytes = 255;  // Of a queue, a job, a worker, a resource or a key.
inline constexpr std::size_t payload_bytes = 16 * MiB;
inline constexpr std::size_t frame_bytes = 20 * MiB;
inline constexpr std::size_t hello_bytes = 4 * KiB;
inline constexpr std::size_t value_bytes = 64 * KiB;

inline constexpr std::size_t access_bytes = 64 * KiB;
inline constexpr std::size_t addresses = 64;   // In an access file.
inline constexpr std::size_t strangers = 256;  // Connections that have yet to prove a key and say hello.
inline constexpr Duration handshake = std::chrono::seconds(5);

inline constexpr std::size_t job_tasks = 20'000'000;
inline constexpr std::size_t job_bytes = 1 * GiB;
inline constexpr std::size_t command_bytes = 2 * MiB;  // One task's arguments together.
inline constexpr std::size_t added_id_bytes = 1 * KiB;
inline constexpr std::size_t evidence_bytes = 2 * MiB;    // The names and hashes of one step's files.
inline constexpr std::size_t input_file_bytes = 1 * GiB;  // A workflow or a table, once unpacked.
inline constexpr std::size_t tail_bytes = 512;            // The end of stderr, kept with a result that is not ok.

inline constexpr std::size_t method_bytes = 16 * KiB;    // A remote method's name with its types.
inline constexpr std::size_t open_calls = 1'000'000;     // Of one client.
inline constexpr std::size_t open_call_bytes = 1 * GiB;  // Their arguments together.
inline constexpr std::size_t relayed_bytes = 512 * MiB;  // Calls that wait in a bag for busy servers.

inline constexpr std::size_t plan_tasks = 200'000;
inline constexpr std::size_t plan_workflows = 1'000;

inline constexpr std::uint32_t retries = 10'000;
inline constexpr std::uint32_t losses = 5;  // Workers that may die while running one task.

inline constexpr Duration rejoin = std::chrono::milliseconds(1500);
inline constexpr Duration receipt_lifetime = std::chrono::hours(1);
inline constexpr Duration key_lifetime = std::chrono::hours(24);
inline constexpr std::size_t keys = 1'000'000;  // Idempotency keys. Beyond that the oldest go early.
inline constexpr Duration answer_lifetime = std::chrono::hours(24);
inline constexpr Duration restore_silence = std::chrono::minutes(1);

}  // namespace taskbag::limits
