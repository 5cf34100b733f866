#include <boost/describe/class.hpp>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <list>
#include <map>
#include <random>
#include <set>
#include <unordered_map>
#include <vector>

#include "taskbag/error.h"
#include "taskbag/values.h"

namespace taskbag::codec {
namespace {

using namespace std::string_view_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

enum class Colour : std::int8_t { red = -1, green = 7 };

struct Point {
  int x = 0;
  std::string label;
  bool operator==(const Point&) const = default;
};

struct Repository {
  std::string name;
  std::optional<unsigned> stars;
  bool operator==(const Repository&) const = default;
};
BOOST_DESCRIBE_STRUCT(Repository, (), (name, stars))

struct Tree {
  std::vector<Tree> children;
};

using Everything = std::tuple<bool, char, Colour, float, std::optional<Point>, std::variant<int, std::string, Point>,
                              std::vector<bool>, std::list<double>, std::set<int>, std::array<Repository, 2>,
                              std::map<int, std::string>, std::unordered_map<std::string, std::vector<int>>>;

Everything everything() {
  return {true,
          'x',
          Colour::red,
          0.1F,
          Point{-3, "a \"b\"\né"},
          Point{},
          {true, false},
          {1e300, -0.5, 3},
          {3, 1},
          {Repository{"one", 5}, Repository{"two", {}}},
          {{1, "x"}},
          {{"", {}}, {"k", {1}}}};
}

// What every codec must do.
class AnyCodec : public testing::TestWithParam<const Codec*> {
 protected:
  template <class Wanted, class Given>
  static Wanted pass(const Given& value) {
    return decode<Wanted>(encode(value, *GetParam()), *GetParam());
  }
  template <class Wanted, class Given>
  static void expect_refusal(const Given& value, const std::string& words) {
    EXPECT_THAT([&] { pass<Wanted>(value); }, ThrowsMessage<Error>(HasSubstr(words)));
  }
};
INSTANTIATE_TEST_SUITE_P(Codecs, AnyCodec, testing::Values(&msgpack(), &json()));

TEST_P(AnyCodec, EveryKindOfValueComesBack) { EXPECT_TRUE(pass<Everything>(everything()) == everything()); }

TEST_P(AnyCodec, NumbersAreExact) {
  EXPECT_EQ(pass<std::int64_t>(INT64_MIN), INT64_MIN);
  EXPECT_EQ(pass<std::uint64_t>(UINT64_MAX), UINT64_MAX);
  EXPECT_TRUE(std::signbit(pass<double>(-0.0)));
  std::mt19937_64 random(1);
  for (int tries = 0; tries < 2000; ++tries) {
    const auto number = std::bit_cast<double>(random());
    ASSERT_TRUE(!std::isfinite(number) || pass<double>(number) == number) << number;
  }
}

TEST_P(AnyCodec, AValueOfAnotherTypeIsRefusedWithTheReason) {
  expect_refusal<int>(std::string("7"), "a string in place of a whole number");
  expect_refusal<int>(1.5, "a fraction");
  expect_refusal<std::uint8_t>(256, "256 is out of range");
  expect_refusal<unsigned>(-1, "-1 is out of range");
  expect_refusal<Point>(std::tuple(1), "a list of 1 in place of one of 2");
  expect_refusal<std::variant<int>>(std::variant<bool, int>(5), "no alternative 1");
  expect_refusal<Repository>(std::map<std::string, int>{{"stars", 1}}, "lacks \"name\"");
}

TEST_P(AnyCodec, ADescribedStructMayGainAndLoseOptionalFields) {
  const std::map<std::string, std::optional<std::string>> newer{{"name", "x"}, {"licence", {}}, {"owner", "y"}};
  EXPECT_TRUE(pass<Repository>(newer) == Repository{"x"});
}

TEST_P(AnyCodec, DeepNestingIsRefused) {
  Tree tree;
  for (int depth = 0; depth < 200; ++depth) tree = Tree{{std::move(tree)}};
  expect_refusal<Tree>(tree, "deep");
}

TEST_P(AnyCodec, BytesThatAreCutShortOrGoOnAreRefusedAndDamagedOnesDoNoHarm) {
  const std::string bytes = encode(everything(), *GetParam());
  EXPECT_THROW(decode<Everything>(bytes + bytes, *GetParam()), Error);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    const std::vector<char> cut(bytes.data(), bytes.data() + size);  // With nothing after it, for the sanitizer.
    EXPECT_THROW(decode<Everything>({cut.data(), size}, *GetParam()), Error);
    for (const char damage : "\x00\xc1\xc7\xdb\xdd\xdf[\""sv) {
      std::string damaged = bytes;
      damaged[size] = damage;
      try {
        decode<Everything>(damaged, *GetParam());
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::bad_input);
      }
    }
  }
}

TEST(Formats, OtherLanguagesCanReadThem) {
  const std::pair value(Point{-2, "é"}, Repository{"r", {}});
  EXPECT_EQ(encode(value, json()), R"([[-2,"é"],{"name":"r","stars":null}])");
  EXPECT_EQ(encode(value), "\x92\x92\xfe\xa2é\x82\xa4name\xa1r\xa5stars\xc0");
  EXPECT_EQ(decode<Repository>(R"( {"more": [{"a": [1]}, []], "name": "\u00e9"} )", json()).name, "é");
}

TEST(Formats, OnlyMessagePackHoldsAnyBytesAndInfinity) {
  const std::pair value(std::string("\xff\0"sv), double{INFINITY});
  EXPECT_EQ((decode<std::pair<std::string, double>>(encode(value))), value);
  EXPECT_THROW(encode(value.first, json()), Error);
  EXPECT_THROW(encode(value.second, json()), Error);
}

}  // namespace
}  // namespace taskbag::codec
