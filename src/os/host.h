#pragma once

#include <cstdint>
#include <string>

namespace taskbag::os {

std::string host_name();
std::uint64_t physical_memory();
// False only if this host surely has no such process.
bool may_be_alive(std::uint32_t pid);
std::uint64_t random_id();
// Gives the system the pages that the allocator holds but does not use.
void return_free_memory();

}  // namespace taskbag::os
