#pragma once

#include <deque>
#include <map>
#include <string>

#include "server/context.h"
#include "server/shelf.h"

namespace taskbag::server {

// Hands out backups block by block. Each shows the bag as it was when its first block was asked for.
class BackupService {
 public:
  BackupService(Context& context, Shelf& shelf, store::Logs& logs, store::Archive& archive);

  pb::BackupBlock next(ClientId client, std::uint64_t offset);
  void disconnect(ClientId client) { backups_.erase(client); }

 private:
  // The stretch of a job's log that is still to go.
  struct Log {
    JobId job{};
    std::uint64_t cursor = 0;
    std::uint64_t end = 0;
  };

  struct Archived {
    bag::Snapshot pieces;
    pb::JobSummary summary;
  };

  struct Backup {
    bag::Snapshot live;
    std::deque<Archived> archived;
    std::deque<Log> logs;
    bag::IdSet taken;   // The jobs that are, or have been, among the above.
    bag::IdSet logged;  // Those of them that have a log here.
    JobId before{};     // The archive has been listed down to this.
    std::deque<JobId> listed;
    std::string unsent;
    pb::BackupBlock totals;
    std::uint64_t offset = 0;
  };

  Backup begin();
  void take(Backup& backup, const bag::Job& job);
  void take_archived(Backup& backup, const bag::Job& job);
  bool encode_some(Backup& backup);
  void encode_log(Backup& backup);
  bool take_next_archived(Backup& backup);

  Context& context_;
  Shelf& shelf_;
  store::Logs& logs_;
  store::Archive& archive_;
  std::map<ClientId, Backup> backups_;
};

}  // namespace taskbag::server
