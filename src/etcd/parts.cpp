#include "etcd/parts.h"

#include <fmt/core.h>
#include <zstd.h>

#include <memory>
#include <optional>

#include "os/hash.h"
#include "proto/cluster.pb.h"
#include "taskbag/error.h"

namespace taskbag::etcd {

namespace {

constexpr std::size_t part_bytes = 56 * KiB;  // With its keys and headers, an entry of etcd's stays under 64K.
constexpr std::size_t parts_in_flight = 16;
constexpr std::int64_t parts_per_read = 128;

std::string part_key(std::string_view folder, std::uint64_t number, std::size_t part) {
  return fmt::format("{}{:06}", numbered(folder, number), part);
}

std::string compress(std::string_view block) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), &ZSTD_freeCCtx);
  std::string packed(ZSTD_compressBound(block.size()), '\0');
  packed.resize(ZSTD_compressCCtx(context.get(), packed.data(), packed.size(), block.data(), block.size(), 1));
  return packed;
}

// Only for what has passed its checksum.
std::string decompress(std::string_view packed) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), &ZSTD_freeDCtx);
  std::string block(ZSTD_getFrameContentSize(packed.data(), packed.size()), '\0');
  if (ZSTD_decompressDCtx(context.get(), block.data(), block.size(), packed.data(), packed.size()) != block.size()) {
    throw_damaged("a block cannot be unpacked");
  }
  return block;
}

}  // namespace

void throw_damaged(std::string_view what) {
  throw Error(ErrorCode::system, fmt::format("The bag in etcd is damaged: {}. Restore a backup.", what));
}

void throw_deposed() { throw Error(ErrorCode::conflict, "Another server has taken over."); }

std::string numbered(std::string_view folder, std::uint64_t number) {
  return fmt::format("{}{:016x}/", folder, number);
}

api::TxnResponse commit_fenced(Client& client, const Fence& fence, Txn& txn) {
  api::TxnResponse response = client.commit(txn.if_equal(fence.key, fence.value));
  if (!response.succeeded()) throw_deposed();
  return response;
}

Staged stage_block(Client& client, const Fence& fence, std::string_view folder, std::uint64_t number,
                   std::string_view block, std::uint64_t seed) {
  const std::string packed = compress(block);
  pb::Part part;
  part.set_parts(static_cast<std::uint32_t>((packed.size() + part_bytes - 1) / part_bytes));
  part.set_checksum(os::hash(packed, seed + number));
  std::vector<std::string> group;
  for (std::size_t index = 0;; ++index) {
    part.mutable_data()->assign(packed, index * part_bytes, part_bytes);
    Txn txn(client);
    txn.put(part_key(folder, number, index), part.SerializeAsString());
    if (index + 1 == part.parts()) return {std::move(txn), part.checksum()};
    group.push_back(static_cast<const api::Txn&>(txn.if_equal(fence.key, fence.value)).SerializeAsString());
    // etcd syncs the parts that arrive together only once.
    const bool is_due = group.size() == parts_in_flight || index + 2 == part.parts();
    if (is_due && !client.commit_all(std::exchange(group, {}))) throw_deposed();
  }
}

void read_blocks(Client& client, std::string_view folder, std::uint64_t first, std::uint64_t last, std::uint64_t seed,
                 const BlockVisitor& visit) {
  std::string packed;
  std::size_t index = 0;
  std::size_t members_tried = 0;
  for (std::uint64_t number = first; number <= last;) {
    const api::TxnResponse page =
        client.commit(Txn(client).get(part_key(folder, number, index), numbered(folder, last + 1), parts_per_read));
    const auto is_next = [&](const api::KeyValue& entry) {
      return entry.key().ends_with(part_key(folder, number, index));
    };
    if (value_at(page, 0).empty() || !is_next(page.responses(0).range().kvs(0))) {
      throw Error(ErrorCode::expired, fmt::format("etcd no longer has {}.", part_key(folder, number, index)));
    }
    for (const api::KeyValue& entry : page.responses(0).range().kvs()) {
      if (!is_next(entry)) break;
      pb::Part part;
      const bool is_readable = part.ParseFromString(entry.value());
      packed += part.data();
      if (is_readable && ++index < part.parts()) continue;
      const std::string whole = std::exchange(packed, {});
      index = 0;
      // etcd does not notice a flipped bit, and the other members may have it right.
      if (!is_readable || os::hash(whole, seed + number) != part.checksum()) {
        if (++members_tried > client.place().urls.size())
          throw_damaged(numbered(folder, number) + " fails its checksum");
        client.move_on();
        break;
      }
      visit(decompress(whole), seed = part.checksum());
      members_tried = 0;
      ++number;
    }
  }
}

}  // namespace taskbag::etcd
