#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "etcd/client.h"
#include "etcd/parts.h"
#include "journal/journal.h"
#include "proto/cluster.pb.h"

namespace taskbag::etcd {

inline constexpr std::string_view pulse_key = "pulse";

// The journal that several servers share. An append is one transaction, or several of which the last commits it, and
// each holds only if `head` is still what this writer made it. Calls also throw `unreachable`.
class Journal final : public journal::Journal {
 public:
  // How things stood at the last read().
  struct View {
    pb::Reign reign;
    std::uint64_t pulse = 0;  // A count that the leader keeps raising.
    pb::Nodes nodes;
    std::uint64_t etcd_term = 0;
  };

  Journal(Place place, std::string node);

  void read(const Visitor& on_chunk, const Visitor& on_batch) override;
  // Throws `conflict` if anyone has appended or taken over since the last read().
  journal::Position take_over() override;
  void append(journal::Position position, std::string_view batch) override;
  void snapshot(journal::Position position, std::uint32_t index, std::string_view chunk, bool last) override;
  bool untidy() const override { return false; }
  void tidy() override {}
  bool has_reserve() const override { return *has_room_; }
  void restore_reserve() override {}

  Client& client() { return client_; }
  const View& view() const { return view_; }
  journal::Sequence sequence() const { return head_.sequence(); }
  // Holds for as long as this writer has not been replaced.
  Fence reign() const;
  // For whoever watches etcd's size.
  std::shared_ptr<std::atomic<bool>> has_room() const { return has_room_; }

 private:
  void read_snapshot(const Visitor& on_chunk);

  Client client_;
  std::string node_;
  View view_;
  bool has_begun_ = false;
  pb::Head head_;       // As far as it has read or written.
  std::string stored_;  // The value of `head`.
  pb::Head published_;
  pb::Head unfinished_;  // The snapshot that is being read or written, with the chunks so far.
  std::uint64_t chunk_seed_ = 0;
  std::vector<pb::Head> recent_;  // The last few batches: a snapshot is of one of them.
  std::shared_ptr<std::atomic<bool>> has_room_ = std::make_shared<std::atomic<bool>>(true);
};

}  // namespace taskbag::etcd
