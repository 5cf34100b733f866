#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace taskbag::workflow {

// A value, or the start of one. Its text lasts until the next event.
struct JsonEvent {
  enum class Kind : std::uint8_t { null, scalar, list, object };

  Kind kind = Kind::null;
  std::string_view key;   // Empty in a list.
  std::string_view text;  // A string's content, or a number as it is written.
  std::size_t line = 1;
};

class JsonVisitor {
 public:
  virtual ~JsonVisitor() = default;
  virtual void visit(const JsonEvent& event) = 0;
  // The end of a list or an object.
  virtual void leave() = 0;
};

// Builds no tree. Refuses bad syntax and deep nesting with their line.
void walk_json(std::string_view text, const std::string& file, JsonVisitor& visitor);

}  // namespace taskbag::workflow
