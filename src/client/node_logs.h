#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "client/node_link.h"

namespace taskbag::client {

// How far one task's output has been read.
struct LogCursor {
  std::map<std::string, std::uint64_t> by_node;  // A single server has no name.
  std::uint32_t attempt = 0;
  std::uint64_t position = 0;
};

using OutputVisitor = std::function<void(const pb::Output&)>;

// Puts output back in order, from the nodes that led while it was written. It holds at most a page from each.
class LogMerge {
 public:
  // The sources must be in the order of their tasks. `cursor` is within the first.
  LogMerge(const google::protobuf::RepeatedPtrField<pb::LogSource>& sources, LogCursor cursor);

  // Visits what can be put in order now. False if NodeLogs::fill() must fetch more. Throws what a node has refused.
  bool drain(const OutputVisitor& visit);
  // Within the last task.
  LogCursor cursor() const;
  // The nodes that could not give their parts, each with the rest of a sentence on why.
  const std::map<std::string, std::string_view>& gaps() const { return gaps_; }

 private:
  friend class NodeLogs;

  // One node's share.
  struct Stream {
    bool needs_page() const { return chunks.empty() && !request.sources().empty(); }

    pb::ReadLog request;
    std::deque<pb::Output> chunks;
  };

  // Null stands for no reply.
  void receive(const std::string& node, pb::Reply* reply);
  void give_up(const std::string& node, std::string_view cause);

  std::map<std::string, Stream> streams_;
  LogCursor cursor_;
  std::uint32_t task_;
  std::map<std::string, std::string_view> gaps_;
  std::optional<Error> refusal_;
};

// The connections over which merges get their pages.
class NodeLogs {
 public:
  // `welcome` is a session's, which keeps its list of nodes up to date.
  NodeLogs(net::Loop& loop, const pb::Welcome& welcome, net::Access access)
      : loop_(loop), welcome_(welcome), access_(std::move(access)) {}

  // Calls `done`, perhaps at once, when the merge can go on.
  void fill(const std::shared_ptr<LogMerge>& merge, const std::function<void()>& done);

 private:
  using Callback = std::function<void(pb::Reply*)>;
  struct Peer {
    std::optional<NodeLink> link;
    std::optional<net::Timer> patience;
    bool was_heard = false;
    bool is_silent = false;  // It is not waited for until it is heard from again.
    std::map<std::uint64_t, Callback> waiting;
  };

  Peer& peer_at(const std::string& address);
  void ask(Peer& peer, const pb::ReadLog& request, Callback callback);

  net::Loop& loop_;
  const pb::Welcome& welcome_;
  net::Access access_;
  std::map<std::string, Peer> peers_;
  std::uint64_t next_question_ = 0;
};

}  // namespace taskbag::client
