#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace taskbag::inline view {

// A JSON value as text, built from the inside out. It keeps Boost.JSON in one source file.
class Json {
 public:
  Json() = default;             // null
  Json(std::string_view text);  // Bytes that are not UTF-8 become U+FFFD.
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(bool truth) : text_(truth ? "true" : "false") {}
  Json(double number);
  template <std::integral Number>
  Json(Number number) : text_(std::to_string(number)) {}

  // `text` must be JSON already.
  static Json literal(std::string text);
  static Json object() { return literal("{}"); }
  static Json array() { return literal("[]"); }
  template <class Range>
  static Json array_of(const Range& items) {
    Json all = array();
    for (const auto& item : items) all.add(item);
    return all;
  }
  // Loses nothing: a string if the bytes are UTF-8, and else {"hex": "..."}.
  static Json payload(std::string_view bytes);
  // Seconds since the epoch, or null for 0.
  static Json time(std::int64_t micros);

  Json& set(std::string_view key, const Json& value);
  Json& add(const Json& item);

  const std::string& text() const { return text_; }
  std::string line() const { return text_ + '\n'; }

 private:
  void insert(std::string_view member);

  std::string text_ = "null";
};

}  // namespace taskbag::inline view
