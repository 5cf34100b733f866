#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "cli/console.h"
#include "client/node_link.h"
#include "client/session.h"

namespace taskbag::cli {

// How far one task's output has been read.
struct LogCursor {
  std::map<std::string, std::uint64_t> by_node;  // A single server has no name.
  std::uint32_t attempt = 0;
  std::uint64_t position = 0;
};

using OutputVisitor = std::function<void(const pb::Output&)>;

// Reads output from the nodes that led while it was written, and puts it back in order. Its methods block.
class NodeLogs {
 public:
  NodeLogs(net::Loop& loop, const client::Session& session, net::Access access, Console& console)
      : loop_(loop), session_(session), access_(std::move(access)), console_(console) {}

  // The sources must be in the order of their tasks. `cursor` is within the first, and comes back within the last.
  void read(const google::protobuf::RepeatedPtrField<pb::LogSource>& sources, LogCursor& cursor,
            const OutputVisitor& visit);

  // Whether some node could not give its part. It has been named on stderr.
  bool has_gaps() const { return has_gaps_; }

 private:
  struct Peer {
    std::unique_ptr<client::NodeLink> link;
    bool is_silent = false;  // It is not waited for until it is heard from again.
    bool was_named = false;
    std::uint64_t heartbeats = 0;
  };

  // One node's share of a read.
  struct Stream {
    pb::ReadLog request;
    std::deque<pb::Output> chunks;
  };

  void fill(const std::string& node, Stream& stream);
  std::optional<pb::LogPage> ask(const std::string& node, const pb::ReadLog& request);
  void name_gap(const std::string& node, std::string_view cause);

  net::Loop& loop_;
  const client::Session& session_;
  net::Access access_;
  Console& console_;
  std::map<std::string, Peer> peers_;
  bool has_gaps_ = false;
};

}  // namespace taskbag::cli
