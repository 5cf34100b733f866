#include "cluster/node_requests.h"

#include "os/hash.h"
#include "taskbag/error.h"

namespace taskbag::cluster {

namespace {

std::uint64_t hash_of(const bag::Snapshot& snapshot) {
  std::uint64_t hash = 0;
  for (const auto& encode : snapshot) {
    pb::Piece piece;
    encode(piece);
    // A page in which nothing has happened is there or not, depending on the snapshot that a node started from.
    if (!piece.has_task_states() || !piece.task_states().tasks().empty())
      hash = os::hash(piece.SerializeAsString(), hash);
  }
  return hash;
}

}  // namespace

pb::Reply NodeRequests::operator()(pb::Scope scope, const pb::Request& request) const {
  const bool may = scope == pb::ADMIN || (scope == pb::READ && request.has_read_log());
  if (!may) throw Error(ErrorCode::denied, "This client has no right to do that.");
  pb::Reply reply;
  if (request.has_read_log()) {
    *reply.mutable_log() = logs.read(request.read_log());
  } else if (request.has_digest()) {
    const auto [pieces, sequence] = snapshot();
    reply.mutable_digest()->set_sequence(sequence);
    reply.mutable_digest()->set_hash(hash_of(pieces));
  } else if (request.has_step_down()) {
    step_down(request.step_down());
  } else {
    throw Error(ErrorCode::bad_input, "A node does not know that request. Upgrade it.");
  }
  return reply;
}

}  // namespace taskbag::cluster
