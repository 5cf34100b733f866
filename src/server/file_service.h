#pragma once

#include <list>
#include <memory>

#include "server/context.h"
#include "server/worker_service.h"

namespace taskbag::sandbox {
struct KnownFiles;
}

namespace taskbag::server {

// Serves the connections on which sandboxed workers move files. The loop checks each request's lease, and a thread of
// the connection's own does what touches the disk.
class FileService {
 public:
  FileService(Context& context, WorkerService& workers);
  ~FileService();

  void admit(const Caller& caller, std::unique_ptr<net::Link> link);
  // Stops the transfers of attempts that have lost their leases.
  void review();

 private:
  struct Connection;

  void receive(Connection& connection, std::string_view frame);
  bool is_held(ClientId worker, const pb::Attempt& attempt) const;
  void close(Connection& connection);

  Context& context_;
  WorkerService& workers_;
  std::unique_ptr<sandbox::KnownFiles> known_;
  std::list<std::shared_ptr<Connection>> connections_;
};

}  // namespace taskbag::server
