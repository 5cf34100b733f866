#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace google::protobuf {
class MessageLite;
}

// A frame is a 4-byte little-endian length and that many bytes of message.
namespace taskbag::net {

using Message = google::protobuf::MessageLite;

inline constexpr std::uint32_t protocol_version = 1;
inline constexpr std::size_t frame_header_bytes = 4;

void append_frame(std::string& out, const Message& message);

// The length in the header with which `bytes` starts.
std::size_t frame_length(std::string_view bytes);

[[nodiscard]] bool decode(std::string_view bytes, Message& message);

}  // namespace taskbag::net
