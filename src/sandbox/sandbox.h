#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "net/loop.h"
#include "taskbag/address.h"

namespace taskbag::worker {
class Stage;
}

namespace taskbag::sandbox {

inline constexpr std::uint64_t default_cache_bytes = 10 * GiB;

// Runs each of a worker's tasks in a directory of its own under `directory`, with files from the server.
// Throws if another worker has that directory.
std::shared_ptr<worker::Stage> open_sandbox(net::Loop& loop, const Address& address,
                                            const std::filesystem::path& directory, std::uint64_t cache_bytes);

}  // namespace taskbag::sandbox
