#include "view/json.h"

#include <boost/algorithm/hex.hpp>
#include <boost/json/serialize.hpp>
#include <boost/nowide/utf/convert.hpp>
#include <fmt/core.h>

namespace taskbag::inline view {

Json::Json(std::string_view text)
    : text_(boost::json::serialize(
          boost::json::string_view(boost::nowide::utf::convert_string<char>(text.begin(), text.end())))) {}

Json::Json(double number) : text_(fmt::format("{}", number)) {}

Json Json::payload(std::string_view bytes) {
  if (boost::nowide::utf::convert_string<char>(bytes.begin(), bytes.end()) == bytes) return bytes;
  return object().set("hex", boost::algorithm::hex_lower(std::string(bytes)));
}

Json Json::time(std::int64_t micros) {
  constexpr std::int64_t per_second = 1'000'000;
  return micros == 0 ? Json() : literal(fmt::format("{}.{:06}", micros / per_second, micros % per_second));
}

Json& Json::set(std::string_view key, const Json& value) {
  insert(Json(key).text_ + ": " + value.text_);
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
  if (text_.size() > 2) text_.insert(text_.size() - 1, ", ");
  text_.insert(text_.size() - 1, member);
}

}  // namespace taskbag::inline view
