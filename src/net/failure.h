#pragma once

#include "proto/wire.pb.h"
#include "taskbag/error.h"

namespace taskbag::net {

inline pb::Reply failure_reply(std::uint64_t id, const Error& error) {
  pb::Reply reply;
  reply.set_id(id);
  reply.mutable_failure()->set_code(static_cast<std::uint32_t>(error.code()));
  reply.mutable_failure()->set_message(error.what());
  return reply;
}

}  // namespace taskbag::net
