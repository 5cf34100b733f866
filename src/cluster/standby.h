#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "cluster/node.h"
#include "cluster/routine.h"
#include "etcd/journal.h"
#include "server/replica.h"

namespace taskbag::cluster {

// Keeps a replica up to date with the journal in etcd, on a thread of its own, and takes over when it is told to.
class Standby {
 public:
  // These are called on that thread. Nothing follows on_won or on_failure.
  struct Handlers {
    std::function<void(const etcd::Journal::View&, journal::Sequence)> on_view;
    std::function<void(const std::string&)> on_trouble;
    std::function<void()> on_won;
    std::function<void(std::exception_ptr)> on_failure;
  };
  struct Candidacy {
    std::uint64_t epoch = 0;             // It lapses if another has begun,
    std::optional<std::uint64_t> pulse;  // or if this pulse has gone on.
  };

  Standby(const NodeOptions& options, Handlers handlers);

  // Replaces the last one. Empty withdraws it.
  void stand(std::optional<Candidacy> candidacy);
  // Throws `unreachable` if the replica is busy for long.
  std::pair<bag::Snapshot, journal::Sequence> snapshot();
  // Empty while the replica is busy.
  std::optional<bag::IdSet> forgotten_jobs();

  // After on_won. The journal is the replica's.
  etcd::Journal& journal() { return *journal_; }
  server::Replica take_replica();

 private:
  bool step();
  bool follow();
  bool is_to_take_over();
  void start_afresh();

  const NodeOptions& options_;
  Handlers handlers_;
  std::timed_mutex replica_mutex_;
  server::Replica replica_;
  etcd::Journal* journal_ = nullptr;
  bool must_reclaim_ = false;
  std::mutex candidacy_mutex_;
  std::optional<Candidacy> candidacy_;
  Routine routine_;
};

}  // namespace taskbag::cluster
