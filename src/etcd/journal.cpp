#include "etcd/journal.h"

#include <algorithm>
#include <cstdlib>

#include "etcd/registry.h"
#include "os/host.h"
#include "taskbag/error.h"
#include "taskbag/ids.h"

namespace taskbag::etcd {

namespace {

constexpr std::size_t batches_remembered = 8;

constexpr std::string_view head_key = "head";
constexpr std::string_view snapshot_key = "snapshot";
constexpr std::string_view batches = "batches/";
constexpr std::string_view snapshots = "snapshots/";

std::string chunks_of(const pb::Head& snapshot) {
  return numbered(numbered(snapshots, snapshot.epoch()), snapshot.sequence());
}

}  // namespace

Journal::Journal(Place place, std::string node) : client_(std::move(place)), node_(std::move(node)) {}

Fence Journal::reign() const { return {std::string(reign_key), view_.reign.SerializeAsString()}; }

void Journal::read(const Visitor& on_chunk, const Visitor& on_batch) {
  const api::TxnResponse state =
      client_.commit(Txn(client_).get(reign_key).get(head_key).get(snapshot_key).get(pulse_key).get(nodes_key));
  view_ = {checked_reign(client_, value_at(state, 0)),
           std::strtoull(std::string(value_at(state, 3)).c_str(), nullptr, 10), decoded<pb::Nodes>(value_at(state, 4)),
           state.header().raft_term()};
  const auto last = decoded<pb::Head>(value_at(state, 1));
  published_ = decoded<pb::Head>(value_at(state, 2));
  if (!std::exchange(has_begun_, true)) {
    head_ = unfinished_ = published_;
    unfinished_.set_chunks(0);
  }
  try {
    read_snapshot(on_chunk);
    read_blocks(client_, batches, head_.sequence() + 1, last.sequence(), head_.checksum(),
                [&](auto batch, auto checksum) {
                  on_batch(batch);
                  head_.set_sequence(head_.sequence() + 1);
                  head_.set_checksum(checksum);
                });
  } catch (const Error& error) {
    // Only a later snapshot is a reason for anything to be gone.
    const bool was_current = head_.sequence() >= published_.sequence();
    if (error.code() == ErrorCode::expired && was_current &&
        value_at(client_.commit(Txn(client_).get(snapshot_key)), 0) == value_at(state, 2)) {
      throw_damaged(error.what());
    }
    throw;
  }
  if (head_.sequence() != last.sequence() || head_.checksum() != last.checksum()) {
    throw Error(ErrorCode::expired, "The journal in etcd is not the one that this server has read.");
  }
  stored_ = value_at(state, 1);
}

// Goes on where an earlier call was cut short.
void Journal::read_snapshot(const Visitor& on_chunk) {
  if (unfinished_.chunks() == head_.chunks()) return;
  read_blocks(client_, chunks_of(head_), unfinished_.chunks(), head_.chunks() - 1, chunk_seed_,
              [&](auto chunk, auto checksum) {
                on_chunk(chunk);
                unfinished_.set_chunks(unfinished_.chunks() + 1);
                chunk_seed_ = checksum;
              });
}

journal::Position Journal::take_over() {
  pb::Reign reign;
  reign.set_format(format_version);
  reign.set_epoch(view_.reign.epoch() + 1);
  reign.set_node(node_);
  reign.set_token(os::random_id());
  pb::Head head = head_;
  head.set_epoch(reign.epoch());
  head.clear_chunks();
  Txn txn(client_);
  txn.if_equal(head_key, stored_).put(reign_key, reign.SerializeAsString()).put(head_key, head.SerializeAsString());
  // The parts of a batch that was never committed.
  txn.erase(numbered(batches, head.sequence() + 1), end_of(std::string(batches)));
  const api::TxnResponse response = client_.commit(txn.else_get(reign_key));
  if (!response.succeeded() && value_at(response, 0) != reign.SerializeAsString()) throw_deposed();
  view_.reign = reign;
  recent_ = {head_ = head};
  stored_ = head.SerializeAsString();
  return {journal::Epoch{head.epoch()}, head.sequence()};
}

void Journal::append(journal::Position position, std::string_view batch) {
  if (number(position.epoch) != head_.epoch() || position.sequence != head_.sequence() + 1) throw_deposed();
  const Fence fence{std::string(head_key), stored_};
  auto [txn, checksum] = stage_block(client_, fence, batches, position.sequence, batch, head_.checksum());
  pb::Head head = head_;
  head.set_sequence(position.sequence);
  head.set_checksum(checksum);
  std::string value = head.SerializeAsString();
  const api::TxnResponse response =
      client_.commit(txn.if_equal(fence.key, fence.value).put(head_key, value).else_get(head_key));
  // If `head` is what we meant to make it, then an earlier sending of this has got through.
  if (!response.succeeded() && value_at(response, 0) != value) throw_deposed();
  stored_ = std::move(value);
  if (recent_.size() == batches_remembered) recent_.erase(recent_.begin());
  recent_.push_back(head_ = std::move(head));
}

void Journal::snapshot(journal::Position position, std::uint32_t index, std::string_view chunk, bool last) {
  if (index == 0) {
    const auto of = std::ranges::find(recent_, position.sequence, &pb::Head::sequence);
    if (of == recent_.end()) throw Error(ErrorCode::system, "A snapshot was begun too long after its batch.");
    unfinished_ = *of;
    chunk_seed_ = 0;
    if (chunks_of(unfinished_) == chunks_of(published_)) unfinished_.clear_epoch();  // There is nothing new to say.
  }
  if (unfinished_.epoch() == 0) return;
  const std::string folder = chunks_of(unfinished_);
  // The reign would not do: a delayed sending could arrive after the next snapshot, and publish this one again.
  const Fence fence{std::string(head_key), stored_};
  auto [txn, checksum] = stage_block(client_, fence, folder, index, chunk, chunk_seed_);
  unfinished_.set_chunks(index + 1);
  if (last) {
    txn.put(snapshot_key, unfinished_.SerializeAsString()).erase(snapshots, folder);
    // The batches since the snapshot before this one stay, for the standbys that are still reading them.
    txn.erase(batches, numbered(batches, published_.sequence() + 1));
  }
  commit_fenced(client_, fence, txn);
  chunk_seed_ = checksum;
  if (last) published_ = unfinished_;
}

}  // namespace taskbag::etcd
