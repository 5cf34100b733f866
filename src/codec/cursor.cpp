#include <fmt/core.h>

#include <array>

#include "codec/nesting.h"
#include "taskbag/error.h"
#include "taskbag/values.h"

namespace taskbag::codec {

namespace {

std::size_t parts_of(const Token& token) {
  if (const auto* map = std::get_if<Map>(&token)) return 2 * map->size;
  const auto* list = std::get_if<List>(&token);
  return list != nullptr ? list->size : 0;
}

}  // namespace

void Cursor::refuse(std::string_view fault) {
  throw Error(ErrorCode::bad_input, fmt::format("A value is not of the type that was asked for: {}.", fault));
}

void Cursor::refuse_kind(const Token& expected) {
  constexpr std::array<std::string_view, std::variant_size_v<Token>> names{
      "null", "a boolean", "a whole number", "a whole number", "a fraction", "a string", "a list", "a map"};
  refuse(fmt::format("it has {} in place of {}", names.at(peek().index()), names.at(expected.index())));
}

void Cursor::take_list_of(std::size_t size) {
  const std::size_t found = take<List>().size;
  if (found != size) refuse(fmt::format("it has a list of {} in place of one of {}", found, size));
}

double Cursor::take_real() {
  if (!std::holds_alternative<double>(peek())) ++conversions_;
  if (std::holds_alternative<std::int64_t>(peek())) return static_cast<double>(take<std::int64_t>());
  return std::holds_alternative<std::uint64_t>(peek()) ? static_cast<double>(take<std::uint64_t>()) : take<double>();
}

void Cursor::skip_value() {
  for (std::size_t left = 1; left > 0; --left) {
    left += parts_of(peek());
    ahead_.reset();
  }
}

void Cursor::descend() {
  if (++depth_ > deepest_value) refuse(fmt::format("it nests more than {} deep, which is the limit", deepest_value));
}

void copy(Reader& in, Writer& out) {
  for (std::size_t left = 1; left > 0; --left) {
    const Token token = in.next();
    left += parts_of(token);
    out.put(token);
  }
}

std::string transcode(std::string_view bytes, const Codec& from, const Codec& to) {
  std::string result;
  copy(*from.reader(bytes), *to.writer(result));
  return result;
}

}  // namespace taskbag::codec
