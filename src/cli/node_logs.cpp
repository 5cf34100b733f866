#include "cli/node_logs.h"

#include <fmt/core.h>

#include <algorithm>

namespace taskbag::cli {

namespace {

// Nodes send their status ten times a second.
constexpr Duration longest_silence = std::chrono::seconds(3);

auto place_of(const pb::Output& chunk) { return std::tuple(chunk.task(), chunk.attempt(), chunk.position()); }

// What a leader stored but did not live to acknowledge, the worker sent to the next one too.
bool trim_to_news(pb::Output& chunk, LogCursor& cursor) {
  if (chunk.attempt() < cursor.attempt) return false;
  if (std::exchange(cursor.attempt, chunk.attempt()) != chunk.attempt()) cursor.position = 0;
  const std::uint64_t end = chunk.position() + chunk.data().size();
  if (end <= cursor.position) return false;
  if (chunk.position() < cursor.position) {
    chunk.mutable_data()->erase(0, cursor.position - chunk.position());
    chunk.set_position(cursor.position);
  }
  cursor.position = end;
  return true;
}

}  // namespace

void NodeLogs::read(const google::protobuf::RepeatedPtrField<pb::LogSource>& sources, LogCursor& cursor,
                    const OutputVisitor& visit) {
  std::map<std::string, Stream> streams;
  TaskIndex task = sources.begin()->task();
  for (const pb::LogSource& source : sources) {
    for (const std::string& node : source.nodes()) {
      *streams[node].request.add_sources() = source;
      if (source.task() == task) streams[node].request.set_cursor(cursor.by_node[node]);
    }
  }
  for (;;) {
    Stream* first = nullptr;
    for (auto& [node, stream] : streams) {
      fill(node, stream);
      if (stream.chunks.empty()) continue;
      if (first == nullptr || place_of(stream.chunks.front()) < place_of(first->chunks.front())) first = &stream;
    }
    if (first == nullptr) break;
    pb::Output& chunk = first->chunks.front();
    if (std::exchange(task, chunk.task()) != chunk.task()) cursor = {};
    if (trim_to_news(chunk, cursor)) visit(chunk);
    first->chunks.pop_front();
  }
  for (const auto& [node, stream] : streams) cursor.by_node[node] = stream.request.cursor();
}

void NodeLogs::fill(const std::string& node, Stream& stream) {
  auto& sources = *stream.request.mutable_sources();
  while (stream.chunks.empty() && !sources.empty()) {
    std::optional<pb::LogPage> page = ask(node, stream.request);
    if (!page) return sources.Clear();
    if (page->has_gaps()) name_gap(node, "has lost its log file");
    std::ranges::move(*page->mutable_chunks(), std::back_inserter(stream.chunks));
    sources.erase(sources.begin(), sources.begin() + page->complete());
    stream.request.set_cursor(page->cursor());
  }
}

std::optional<pb::LogPage> NodeLogs::ask(const std::string& node, const pb::ReadLog& request) {
  Peer& peer = peers_[node];
  if (!peer.link) {
    const auto& nodes = session_.welcome().nodes();
    const auto known = std::ranges::find(nodes, node, &pb::Node::name);
    if (known == nodes.end()) {
      name_gap(node, "has left the cluster");
      return std::nullopt;
    }
    peer.link = std::make_unique<client::NodeLink>(loop_, known->address(), access_,
                                                   client::NodeLink::Handlers{.on_status =
                                                                                  [&peer](const pb::NodeStatus&) {
                                                                                    peer.is_silent = false;
                                                                                    ++peer.heartbeats;
                                                                                  },
                                                                              .on_down = [](const Error&) {}});
  }
  if (peer.is_silent) return std::nullopt;

  const auto answer = std::make_shared<std::optional<pb::Reply>>();  // It may come after we have given up.
  pb::Request question;
  *question.mutable_read_log() = request;
  peer.link->request(std::move(question), [answer](pb::Reply& reply) { *answer = std::move(reply); });
  bool is_silent = false;
  std::uint64_t heard = peer.heartbeats;
  net::Timer patience(loop_, [&] {
    is_silent = std::exchange(heard, peer.heartbeats) == peer.heartbeats;
    patience.after(longest_silence);
  });
  patience.after(longest_silence);
  loop_.run_until([&] { return answer->has_value() || is_silent; });
  std::optional<pb::Reply>& reply = *answer;
  if (reply && (!reply->has_failure() || client::error_in(*reply).code() != ErrorCode::unreachable)) {
    return std::move(*client::check(*reply).mutable_log());
  }
  peer.is_silent = !reply;
  name_gap(node, "is down");
  return std::nullopt;
}

void NodeLogs::name_gap(const std::string& node, std::string_view cause) {
  has_gaps_ = true;
  if (std::exchange(peers_[node].was_named, true)) return;
  console_.notice(fmt::format("Some output may be missing: the node {} holds a part of it, and {}.", node, cause));
}

}  // namespace taskbag::cli
