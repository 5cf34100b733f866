#pragma once

#include <boost/nowide/utf/utf.hpp>

#include <algorithm>
#include <string_view>

namespace taskbag::codec {

inline bool is_utf8(std::string_view text) {
  namespace utf = boost::nowide::utf;
  // Most text is all ASCII, which this passes over many times as fast as the decoder.
  const char* next = std::ranges::find_if(text, [](unsigned char byte) { return byte >= 0x80; });
  while (next != text.end()) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(next, text.end()))) return false;
  }
  return true;
}

}  // namespace taskbag::codec
