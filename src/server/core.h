#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "server/backup_service.h"
#include "server/bag_lock.h"
#include "server/bulletin.h"
#include "server/context.h"
#include "server/file_service.h"
#include "server/job_reader.h"
#include "server/job_service.h"
#include "server/queue_service.h"
#include "server/relay.h"
#include "server/restore_service.h"
#include "server/roster.h"
#include "server/shelf.h"
#include "server/worker_service.h"
#include "store/logs.h"

namespace taskbag::server {

// Everything that a server has in memory, and drops when a write fails. It routes each request to its service, and
// after whatever has arrived takes a turn: dispatch, write the batch, release the replies that are durable.
class Core {
 public:
  Core(net::Loop& loop, const BagLock& lock, const Options& options, Doorway& doorway, Replica replica,
       std::unique_ptr<store::Archive> archive, std::function<void()> on_hand_over);

  // Makes everything durable, and sends the last replies.
  void close();
  const Ledger& ledger() const { return ledger_; }
  // Why tasks' output cannot be stored. Empty if it can.
  const std::string& log_trouble() const { return workers_.log_trouble(); }
  void refuse_new_work(const Error& error) { switchboard_.refuse_new_work(error); }

 private:
  bool handle(const Caller& caller, pb::Request& request);
  bool route(const Caller& caller, pb::Request& request, pb::Reply& reply);
  std::uint64_t write_once(const Caller& caller, pb::Request& request);
  std::uint64_t write_by_key(const Caller& caller, pb::Request& request);
  std::uint64_t write(const Caller& caller, pb::Request& request);
  pb::Values list_values(const std::string& prefix) const;
  std::uint64_t swap_value(const pb::SwapValue& swap);
  void say_goodbye(ClientId client);
  void disconnect(ClientId client);
  void wake();
  void turn();

  const BagLock& lock_;
  journal::Epoch epoch_;
  std::function<void()> on_hand_over_;
  std::shared_ptr<bool> turn_is_due_ = std::make_shared<bool>(false);  // Shared, so that a posted turn sees our end.
  bool has_looked_ = false;                                            // Whether the journal is in place, in this turn.
  net::Timer alarm_;
  Ledger ledger_;
  Switchboard switchboard_;
  Context context_;
  std::optional<store::Logs> own_logs_;
  store::Logs& logs_;
  std::unique_ptr<store::Archive> archive_;
  Bulletin bulletin_;
  Relay relay_;
  QueueService queues_;
  WorkerService workers_;
  FileService files_;
  Roster roster_;
  Shelf shelf_;
  JobService jobs_;
  JobReader reader_;
  BackupService backups_;
  RestoreService restores_;
};

}  // namespace taskbag::server
