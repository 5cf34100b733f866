#include "net/frame.h"

#include <boost/endian/conversion.hpp>
#include <google/protobuf/message_lite.h>

namespace taskbag::net {

void append_frame(std::string& out, const Message& message) {
  const std::size_t start = out.size();
  const std::size_t length = message.ByteSizeLong();
  out.resize(start + frame_header_bytes + length);
  auto* frame = reinterpret_cast<std::uint8_t*>(out.data() + start);
  boost::endian::store_little_u32(frame, static_cast<std::uint32_t>(length));
  message.SerializeWithCachedSizesToArray(frame + frame_header_bytes);
}

std::size_t frame_length(std::string_view bytes) {
  return boost::endian::load_little_u32(reinterpret_cast<const std::uint8_t*>(bytes.data()));
}

bool decode(std::string_view bytes, Message& message) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace taskbag::net
