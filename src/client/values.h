#pragma once

#include <cstdint>
#include <string>

#include "proto/wire.pb.h"

// Requests to the bag's table of values.
namespace taskbag::client {

// It fails with `conflict` unless the key has that version, which is 0 for one that is absent. An empty value erases.
inline pb::Request swap_value(const std::string& key, std::uint64_t version, const std::string& value = {}) {
  pb::Request request;
  request.mutable_swap_value()->set_key(key);
  request.mutable_swap_value()->set_version(version);
  if (!value.empty()) request.mutable_swap_value()->set_value(value);
  return request;
}

}  // namespace taskbag::client
