#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "etcd/client.h"

// Blocks of any size, as small values: each member of etcd keeps its last 5,000 writes in memory.
// A block is compressed, and its parts are the keys FOLDER/NUMBER/PART.
namespace taskbag::etcd {

[[noreturn]] void throw_damaged(std::string_view what);

template <class Message>
Message decoded(std::string_view bytes) {
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) throw_damaged("a value cannot be decoded");
  return message;
}

// The folder of one block. Such names sort as their numbers do.
std::string numbered(std::string_view folder, std::uint64_t number);

// A write is refused unless this key still has this value.
struct Fence {
  std::string key;
  std::string value;
};

// Throws `conflict` if the fence does not hold.
api::TxnResponse commit_fenced(Client& client, const Fence& fence, Txn& txn);
[[noreturn]] void throw_deposed();

struct Staged {
  Txn last;  // For the caller to add to, and to commit.
  std::uint64_t checksum = 0;
};
// Writes all parts of the block but the last. `seed` goes into its checksum.
Staged stage_block(Client& client, const Fence& fence, std::string_view folder, std::uint64_t number,
                   std::string_view block, std::uint64_t seed);

// Gives blocks `first` to `last`, each with its checksum, which is the seed of the next. Throws `expired` if one is not
// there, and `system` if one is damaged on every member.
using BlockVisitor = std::function<void(std::string_view block, std::uint64_t checksum)>;
void read_blocks(Client& client, std::string_view folder, std::uint64_t first, std::uint64_t last, std::uint64_t seed,
                 const BlockVisitor& visit);

}  // namespace taskbag::etcd
