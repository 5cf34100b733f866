#include "notation.h"

#include <charconv>
#include <cstdint>

#include "targets.h"
#include "taskbag/limits.h"

namespace taskbag::fuzz {

namespace {

constexpr int deepest = 12;
enum class Wire : std::uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
  return bytes += static_cast<char>(number);
}

std::string fixed(std::uint64_t number, std::size_t size) {
  std::string bytes;
  for (; bytes.size() < size; number >>= 8U) bytes += static_cast<char>(number);
  return bytes;
}

std::string tag(std::uint64_t field, Wire wire) { return varint((field << 3U) | static_cast<unsigned>(wire)); }

// Field 0 stands for none.
std::string delimited(std::uint64_t field, std::string_view bytes) {
  return (field == 0 ? "" : tag(field, Wire::bytes) + varint(bytes.size())).append(bytes);
}

bool take(std::string_view& text, char mark) {
  if (!text.starts_with(mark)) return false;
  text.remove_prefix(1);
  return true;
}

std::uint64_t take_number(std::string_view& text) {
  const bool is_negative = take(text, '-');
  std::uint64_t number = 0;
  text = {std::from_chars(text.begin(), text.end(), number).ptr, text.end()};
  if (take(text, '^')) number = number < 64 ? (std::uint64_t{1} << number) - 1 : UINT64_MAX;
  return is_negative ? 0 - number : number;
}

// Field 1 of pb::Tasks can ask for a job that is lawful but takes minutes under the sanitizers.
std::uint64_t modest(std::uint64_t field, std::uint64_t number) {
  constexpr std::uint32_t most = 3000;
  const auto count = static_cast<std::uint32_t>(number);
  return field == 1 && count > most && count <= limits::job_tasks ? most : number;
}

std::string take_item(std::string_view& text, int depth);

std::string take_items(std::string_view& text, char end, int depth) {
  std::string bytes;
  while (!text.empty() && !take(text, end)) bytes += take_item(text, depth);
  return bytes;
}

std::string take_strings(std::string_view& text, int depth) {
  std::string sizes;
  std::string data;
  while (!text.empty() && !take(text, '>')) {
    if (take(text, ' ')) continue;
    const std::string item = take_item(text, depth);
    sizes += varint(item.size());
    data += item;
  }
  return delimited(1, sizes) + delimited(2, data);
}

std::string take_item(std::string_view& text, int depth) {
  const std::uint64_t field = take_number(text);
  if (take(text, ':')) return tag(field, Wire::varint) + varint(modest(field, take_number(text)));
  if (take(text, '#')) return tag(field, Wire::fixed64) + fixed(take_number(text), 8);
  if (take(text, '%')) return tag(field, Wire::fixed32) + fixed(take_number(text), 4);
  if (take(text, '"')) return delimited(field, take_field(text, "\""));
  if (depth < deepest && take(text, '{')) return delimited(field, take_items(text, '}', depth + 1));
  if (depth < deepest && take(text, '<')) return delimited(field, take_strings(text, depth + 1));
  if (depth < deepest && take(text, '[')) {
    const std::string message = take_items(text, ']', depth + 1);
    return delimited(field, fixed(message.size(), 4) + message);
  }
  if (!text.empty()) text.remove_prefix(1);
  return {};
}

}  // namespace

std::string encode(std::string_view notation) {
  std::string bytes;
  while (!notation.empty()) bytes += take_item(notation, 0);
  return bytes;
}

}  // namespace taskbag::fuzz
