#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bag/audit.h"
#include "server/context.h"
#include "server/roster.h"
#include "store/archive.h"
#include "store/logs.h"

namespace taskbag::server {

// Puts a backup into a new bag. Nothing of it can be seen until its last block is in, and what an interrupted restore
// has left is cleared away.
class RestoreService {
 public:
  RestoreService(Context& context, Roster& roster, store::Logs& logs, store::Archive& archive);

  // An empty block comes first, so that the journal knows of the restore before any other file is touched.
  void receive(ClientId client, const pb::BackupBlock& block);
  void disconnect(ClientId client);

  // Writes must wait while this holds. It does not last.
  bool is_clearing() const { return context_.bag().is_restoring() && !restore_; }
  // Throws `conflict` while a restore is under way.
  void check_idle() const;

 private:
  struct Restore {
    ClientId client{};
    std::uint64_t offset = 0;
    std::string undecoded;
    std::uint64_t live_bytes = 0;
    std::vector<ClientId> holders;
    bag::IdSet logged;  // The jobs of which output has come.
    std::string chunk;  // These two are of the archived job that is coming in.
    std::uint32_t chunks = 0;
    bag::SnapshotAudit audit{bag::SnapshotAudit::Depth::deep};
  };

  void begin(ClientId client);
  void take(const pb::BackupBlock& block);
  void take(pb::BackupEntry entry, pb::Record::Restore& live);
  void add_chunk(JobId job);
  void commit();
  void record(pb::Record::Restore::Step step);
  void abandon();
  void clear_some();

  Context& context_;
  Roster& roster_;
  store::Logs& logs_;
  store::Archive& archive_;
  std::optional<Restore> restore_;
  net::Timer clear_;
  net::Timer silence_;
};

}  // namespace taskbag::server
