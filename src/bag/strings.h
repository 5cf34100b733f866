#pragma once

#include <cstdint>
#include <numeric>
#include <string_view>

#include "proto/model.pb.h"

namespace taskbag::bag {

inline void append(pb::Strings& column, std::string_view text) {
  column.add_sizes(static_cast<std::uint32_t>(text.size()));
  column.mutable_data()->append(text);
}

inline bool well_formed(const pb::Strings& column) {
  return std::accumulate(column.sizes().begin(), column.sizes().end(), std::uint64_t{0}) == column.data().size();
}

// Walks along a well-formed column.
class StringReader {
 public:
  explicit StringReader(const pb::Strings& column, std::size_t index = 0, std::size_t offset = 0)
      : size_(column.sizes().data() + index), data_(column.data().data() + offset) {}

  std::string_view next() {
    const std::string_view text(data_, *size_++);
    data_ += text.size();
    return text;
  }

 private:
  const std::uint32_t* size_;
  const char* data_;
};

}  // namespace taskbag::bag
