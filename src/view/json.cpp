#include "view/json.h"

#include <boost/algorithm/hex.hpp>
#include <boost/json/serialize.hpp>
#include <boost/nowide/utf/convert.hpp>
#include <fmt/core.h>

#include <algorithm>

namespace taskbag::inline view {

namespace {

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

std::string as_utf8(std::string_view text) {
  return boost::nowide::utf::convert_string<char>(text.begin(), text.end());
}

// Most text is ASCII that needs no escape, and setting up the converter and the serializer costs more than it does.
std::string in_quotes(std::string_view text) {
  if (!is_ascii(text)) return boost::json::serialize(boost::json::string_view(as_utf8(text)));
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte < 0x20 || byte == '"' || byte == '\\'; })) {
    return boost::json::serialize(boost::json::string_view(text));
  }
  std::string literal(text.size() + 2, '"');
  text.copy(literal.data() + 1, text.size());
  return literal;
}

}  // namespace

Json::Json(std::string_view text) : text_(in_quotes(text)) {}

Json::Json(double number) : text_(fmt::format("{}", number)) {}

Json Json::payload(std::string_view bytes) {
  if (is_ascii(bytes) || as_utf8(bytes) == bytes) return bytes;
  return object().set("hex", boost::algorithm::hex_lower(std::string(bytes)));
}

Json Json::time(std::int64_t micros) {
  constexpr std::int64_t per_second = 1'000'000;
  return micros == 0 ? Json() : literal(fmt::format("{}.{:06}", micros / per_second, micros % per_second));
}

Json& Json::set(std::string_view key, const Json& value) {
  insert(in_quotes(key));
  text_.pop_back();
  text_.append(": ").append(value.text_).push_back('}');
  return *this;
}

Json& Json::add(const Json& item) {
  insert(item.text_);
  return *this;
}

Json Json::literal(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

void Json::insert(std::string_view member) {
  const char bracket = text_.back();
  text_.pop_back();
  if (text_.size() > 1) text_ += ", ";
  text_.append(member).push_back(bracket);
}

}  // namespace taskbag::inline view
