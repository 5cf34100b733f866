#pragma once

#include <fmt/core.h>

#include <vector>

#include "taskbag/codec.h"
#include "taskbag/error.h"

namespace taskbag::rpc {

// One of the user's own codecs, or else of ours. Throws `bad_input`.
inline const codec::Codec& find_codec(std::string_view name, const std::vector<const codec::Codec*>& own) {
  for (const codec::Codec* codec : own) {
    if (codec->name() == name) return *codec;
  }
  for (const codec::Codec* codec : {&codec::msgpack(), &codec::json()}) {
    if (codec->name() == name) return *codec;
  }
  throw Error(ErrorCode::bad_input, fmt::format(R"(There is no codec "{:.64}". Use msgpack or json.)", name));
}

}  // namespace taskbag::rpc
