#include <boost/describe/class.hpp>

#include <map>
#include <set>
#include <vector>

#include "targets.h"
#include "taskbag/values.h"

namespace taskbag::fuzz {

namespace {

enum class Colour : std::uint8_t { red, green };

struct Point {
  std::int16_t x = 0;
  float y = 0;
};

// Every shape that values.h knows, in a type that contains itself.
struct Tree {
  std::optional<std::string> name;
  std::optional<Colour> colour;
  std::optional<std::array<Point, 2>> corners;
  std::optional<std::variant<bool, std::int64_t, std::pair<double, char>>> either;
  std::optional<std::map<std::string, std::uint32_t>> counts;
  std::optional<std::map<int, std::set<std::string>>> groups;
  std::vector<Tree> children;
};
BOOST_DESCRIBE_STRUCT(Tree, (), (name, colour, corners, either, counts, groups, children))

void read_untyped(std::string_view bytes, const codec::Codec& from) {
  std::string packed;
  std::string text;
  if (!is_accepted([&] { packed = codec::transcode(bytes, from, codec::msgpack()); })) return;
  expect(codec::transcode(packed, codec::msgpack(), codec::msgpack()) == packed, "MessagePack reads what it wrote");
  if (!is_accepted([&] { text = codec::transcode(packed, codec::msgpack(), codec::json()); })) return;
  expect(codec::transcode(text, codec::json(), codec::msgpack()) == packed, "JSON keeps the value that it was given");
}

void read_typed(std::string_view bytes, const codec::Codec& from) {
  Tree tree;
  if (!is_accepted([&] { tree = codec::decode<Tree>(bytes, from); })) return;
  const std::string packed = codec::encode(tree);
  expect(codec::encode(codec::decode<Tree>(packed)) == packed, "a typed value survives a round trip");
}

}  // namespace

void codecs(std::string_view input) {
  const codec::Codec& from = take_choice(input, 2) == 0 ? codec::msgpack() : codec::json();
  read_untyped(input, from);
  read_typed(input, from);
}

}  // namespace taskbag::fuzz
