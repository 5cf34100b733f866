#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

// A codec turns a stream of tokens into bytes, and back. values.h turns C++ values into tokens.
namespace taskbag::codec {

struct Null {
  bool operator==(const Null&) const = default;
};
// That many values follow.
struct List {
  std::size_t size = 0;
  bool operator==(const List&) const = default;
};
// That many pairs follow, each a string and a value.
struct Map {
  std::size_t size = 0;
  bool operator==(const Map&) const = default;
};
// A whole number is signed only if it is negative.
using Token = std::variant<Null, bool, std::int64_t, std::uint64_t, double, std::string_view, List, Map>;

// Both throw `bad_input`: for what the format cannot hold, and for bytes that are not one well-formed value.
class Writer {
 public:
  virtual ~Writer() = default;
  virtual void put(const Token& token) = 0;
};

class Reader {
 public:
  virtual ~Reader() = default;
  // A string is valid for as long as the reader and its bytes are.
  virtual Token next() = 0;
  virtual bool is_at_end() const = 0;
};

// Safe across threads.
class Codec {
 public:
  virtual ~Codec() = default;
  // It travels with each remote call, so that the server answers in kind.
  virtual std::string_view name() const = 0;
  // It appends to `bytes`.
  virtual std::unique_ptr<Writer> writer(std::string& bytes) const = 0;
  virtual std::unique_ptr<Reader> reader(std::string_view bytes) const = 0;
};

// The default: compact and quick, and a string may hold any bytes.
const Codec& msgpack();
// Readable, also to `taskbag put` and `take`. It refuses strings that are not UTF-8, infinities and NaN.
const Codec& json();

}  // namespace taskbag::codec
