#include "client/node_logs.h"

#include <algorithm>

#include "client/line.h"

namespace taskbag::client {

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

LogMerge::LogMerge(const google::protobuf::RepeatedPtrField<pb::LogSource>& sources, LogCursor cursor)
    : cursor_(std::move(cursor)), task_(sources.begin()->task()) {
  for (const pb::LogSource& source : sources) {
    for (const std::string& node : source.nodes()) {
      *streams_[node].request.add_sources() = source;
      if (source.task() == task_) streams_[node].request.set_cursor(cursor_.by_node[node]);
    }
  }
}

bool LogMerge::drain(const OutputVisitor& visit) {
  if (refusal_) throw Error(*refusal_);
  for (;;) {
    Stream* first = nullptr;
    for (auto& [node, stream] : streams_) {
      if (stream.needs_page()) return false;
      if (stream.chunks.empty()) continue;
      if (first == nullptr || place_of(stream.chunks.front()) < place_of(first->chunks.front())) first = &stream;
    }
    if (first == nullptr) return true;
    pb::Output& chunk = first->chunks.front();
    if (std::exchange(task_, chunk.task()) != chunk.task()) cursor_ = {};
    if (trim_to_news(chunk, cursor_)) visit(chunk);
    first->chunks.pop_front();
  }
}

LogCursor LogMerge::cursor() const {
  LogCursor cursor = cursor_;
  for (const auto& [node, stream] : streams_) cursor.by_node[node] = stream.request.cursor();
  return cursor;
}

void LogMerge::receive(const std::string& node, pb::Reply* reply) {
  if (reply == nullptr || reply->has_failure()) {
    if (reply != nullptr && error_in(*reply).code() != ErrorCode::unreachable) refusal_ = error_in(*reply);
    return give_up(node, "is down");
  }
  pb::LogPage& page = *reply->mutable_log();
  Stream& stream = streams_.at(node);
  if (page.has_gaps()) gaps_.emplace(node, "has lost its log file");
  std::ranges::move(*page.mutable_chunks(), std::back_inserter(stream.chunks));
  auto& sources = *stream.request.mutable_sources();
  sources.erase(sources.begin(), sources.begin() + page.complete());
  stream.request.set_cursor(page.cursor());
}

void LogMerge::give_up(const std::string& node, std::string_view cause) {
  gaps_.emplace(node, cause);
  streams_.at(node).request.clear_sources();
}

void NodeLogs::fill(const std::shared_ptr<LogMerge>& merge, const std::function<void()>& done) {
  const auto& nodes = welcome_.nodes();
  std::erase_if(peers_, [&](const auto& entry) {
    return entry.second.waiting.empty() && std::ranges::count(nodes, entry.first, &pb::Node::address) == 0;
  });
  for (const auto& [node, stream] : merge->streams_) {
    if (!stream.needs_page()) continue;
    const auto known = std::ranges::find(nodes, node, &pb::Node::name);
    if (known == nodes.end()) {
      merge->give_up(node, "has left the cluster");
    } else if (Peer& peer = peer_at(known->address()); peer.is_silent) {
      merge->receive(node, nullptr);
    } else {
      return ask(peer, stream.request, [this, merge, done, name = node](pb::Reply* reply) {
        merge->receive(name, reply);
        fill(merge, done);
      });
    }
  }
  done();
}

NodeLogs::Peer& NodeLogs::peer_at(const std::string& address) {
  Peer& peer = peers_[address];
  if (peer.link) return peer;
  const auto hear = [&peer](const pb::NodeStatus&) {
    peer.is_silent = false;
    peer.was_heard = true;
  };
  peer.link.emplace(loop_, address, access_, NodeLink::Handlers{.on_status = hear});
  peer.patience.emplace(loop_, [&peer] {
    if (peer.waiting.empty()) return;
    if (std::exchange(peer.was_heard, false)) return peer.patience->after(longest_silence);
    peer.is_silent = true;
    for (const auto& [question, callback] : std::exchange(peer.waiting, {})) callback(nullptr);
  });
  return peer;
}

void NodeLogs::ask(Peer& peer, const pb::ReadLog& request, Callback callback) {
  if (peer.waiting.empty()) {
    peer.was_heard = false;
    peer.patience->after(longest_silence);
  }
  const std::uint64_t number = next_question_++;
  peer.waiting.emplace(number, std::move(callback));
  pb::Request question;
  *question.mutable_read_log() = request;
  peer.link->request(std::move(question), [&peer, number](pb::Reply& reply) {
    if (const auto entry = peer.waiting.extract(number)) entry.mapped()(&reply);
  });
}

}  // namespace taskbag::client
