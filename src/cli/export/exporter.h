#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "proto/wire.pb.h"

namespace taskbag::cli {

// Takes the results of a job that has ended, page by page and in order, and then writes one document.
class Exporter {
 public:
  virtual ~Exporter() = default;

  virtual void add(pb::ResultPage& page) = 0;
  virtual std::string document(const pb::JobSummary& job) = 0;
};

inline bool has_run(const pb::Result& result) { return result.started() != 0 && result.ended() >= result.started(); }

// For a document's outer levels, since nesting Json values would copy its long lists once for each.
inline std::string joined(std::initializer_list<std::string_view> pieces) {
  std::size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  std::string text;
  text.reserve(size);
  for (const std::string_view piece : pieces) text += piece;
  return text;
}

// The tasks must have their commands and parents.
std::unique_ptr<Exporter> wfformat_trace();
// In Chrome's trace event format.
std::unique_ptr<Exporter> perfetto_timeline();

}  // namespace taskbag::cli
