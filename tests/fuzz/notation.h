#pragma once

#include <string>
#include <string_view>

namespace taskbag::fuzz {

// Encodes Protocol Buffers from a notation that has no lengths. So a small change to the text is a small change to the
// message, and people can read and write seeds. Any text is accepted.
//
//   1:5  1:-5  1:63^   a varint; ^ gives the largest number of that many bits
//   2#5  3%5           64 and 32 fixed bits
//   4"text"  5{...}    bytes, and a message
//   6<"text" {...}>    a pb::Strings of these
//   [...]  "bytes"     a frame, and bytes as they are
std::string encode(std::string_view notation);

}  // namespace taskbag::fuzz
