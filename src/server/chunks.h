#pragma once

#include <string>
#include <string_view>

#include "bag/snapshot.h"
#include "net/frame.h"
#include "taskbag/error.h"
#include "taskbag/units.h"

// Batches and snapshot chunks are runs of frames.
namespace taskbag::server {

// Encodes and removes pieces from the front of `snapshot`, until they make a chunk.
inline void take_chunk(bag::Snapshot& snapshot, std::string& chunk) {
  constexpr std::size_t chunk_bytes = 512 * KiB;
  chunk.clear();
  for (; !snapshot.empty() && chunk.size() < chunk_bytes; snapshot.pop_front()) {
    pb::Piece piece;
    snapshot.front()(piece);
    net::append_frame(chunk, piece);
  }
}

template <class Message, class Visitor>
void for_each_frame(std::string_view frames, Visitor visit) {
  while (!frames.empty()) {
    const std::size_t length = frames.size() < net::frame_header_bytes ? 0 : net::frame_length(frames);
    Message message;
    if (frames.size() < net::frame_header_bytes + length ||
        !net::decode(frames.substr(net::frame_header_bytes, length), message)) {
      throw Error(ErrorCode::system, "The bag holds a record that cannot be decoded, though its checksum is right.");
    }
    frames.remove_prefix(net::frame_header_bytes + length);
    visit(std::move(message));
  }
}

}  // namespace taskbag::server
