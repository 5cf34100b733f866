#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/serialize.hpp>
#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <deque>
#include <vector>

#include "codec/nesting.h"
#include "codec/utf8.h"
#include "taskbag/codec.h"
#include "taskbag/error.h"

namespace taskbag::codec {

namespace {

namespace bj = boost::json;

class JsonWriter final : public Writer {
 public:
  explicit JsonWriter(std::string& bytes) : bytes_(bytes) {}

  void put(const Token& token) override {
    if (!open_.empty()) {
      Open& inner = open_.back();
      if (inner.end == '}' && inner.written % 2 == 0 && !std::holds_alternative<std::string_view>(token)) {
        throw Error(ErrorCode::bad_input, "JSON cannot hold a map with a key that is not a string.");
      }
      if (inner.written > 0) bytes_ += inner.end == '}' && inner.written % 2 == 1 ? ':' : ',';
      ++inner.written;
    }
    std::visit([&](auto value) { add(value); }, token);
    for (; !open_.empty() && open_.back().written == open_.back().size; open_.pop_back()) bytes_ += open_.back().end;
  }

 private:
  struct Open {
    std::size_t size = 0;
    char end = 0;
    std::size_t written = 0;
  };

  void add(auto plain) { fmt::format_to(std::back_inserter(bytes_), "{}", plain); }
  void add(Null /*null*/) { bytes_ += "null"; }
  void add(double number) {
    if (!std::isfinite(number)) throw Error(ErrorCode::bad_input, fmt::format("JSON cannot hold {}.", number));
    const std::string text = fmt::format("{}", number);
    bytes_.append(text).append(text.find_first_of(".e") == std::string::npos ? ".0" : "");
  }
  void add(std::string_view text) {
    if (!is_utf8(text)) {
      throw Error(ErrorCode::bad_input, "JSON cannot hold a string that is not UTF-8.");
    }
    bytes_ += bj::serialize(bj::string_view(text));
  }
  void add(List list) { open('[', {list.size, ']'}); }
  void add(Map map) { open('{', {2 * map.size, '}'}); }

  void open(char start, Open container) {
    if (open_.size() == deepest_value) {
      throw Error(ErrorCode::bad_input,
                  fmt::format("A value nests more than {} deep, which is the limit.", deepest_value));
    }
    bytes_ += start;
    open_.push_back(container);
  }

  std::string& bytes_;
  std::vector<Open> open_;
};

// The parser's handler. Fractions are read from their text, since Boost 1.81's own reading is not exact.
struct Tokens {
  static constexpr std::size_t max_array_size = SIZE_MAX;
  static constexpr std::size_t max_object_size = SIZE_MAX;
  static constexpr std::size_t max_string_size = SIZE_MAX;
  static constexpr std::size_t max_key_size = SIZE_MAX;

  bool add(const Token& token) {
    all.push_back(token);
    part.clear();
    return true;
  }
  bool add_part(bj::string_view text) {
    part += text;
    return true;
  }
  bool open() {
    opened.push_back(all.size());
    return add(Null());
  }
  bool close(const Token& token) {
    all[opened.back()] = token;
    opened.pop_back();
    return true;
  }

  static bool on_document_begin(bj::error_code&) { return true; }
  static bool on_document_end(bj::error_code&) { return true; }
  static bool on_comment_part(bj::string_view, bj::error_code&) { return true; }
  static bool on_comment(bj::string_view, bj::error_code&) { return true; }
  bool on_array_begin(bj::error_code&) { return open(); }
  bool on_object_begin(bj::error_code&) { return open(); }
  bool on_array_end(std::size_t size, bj::error_code&) { return close(List{size}); }
  bool on_object_end(std::size_t size, bj::error_code&) { return close(Map{size}); }
  bool on_string_part(bj::string_view text, std::size_t, bj::error_code&) { return add_part(text); }
  bool on_key_part(bj::string_view text, std::size_t, bj::error_code&) { return add_part(text); }
  bool on_number_part(bj::string_view text, bj::error_code&) { return add_part(text); }
  bool on_key(bj::string_view text, std::size_t size, bj::error_code& error) { return on_string(text, size, error); }
  bool on_string(bj::string_view text, std::size_t, bj::error_code&) {
    return add_part(text) && add(std::string_view(strings.emplace_back(std::move(part))));
  }
  bool on_int64(std::int64_t number, bj::string_view, bj::error_code&) {
    return add(number < 0 ? Token(number) : Token(static_cast<std::uint64_t>(number)));
  }
  bool on_uint64(std::uint64_t number, bj::string_view, bj::error_code&) { return add(number); }
  bool on_double(double number, bj::string_view text, bj::error_code&) {
    add_part(text);
    std::from_chars(part.data(), part.data() + part.size(), number);
    return add(number);
  }
  bool on_bool(bool truth, bj::error_code&) { return add(truth); }
  bool on_null(bj::error_code&) { return add(Null()); }

  std::vector<Token> all;
  std::deque<std::string> strings;
  std::vector<std::size_t> opened;
  std::string part;
};

class JsonReader final : public Reader {
 public:
  explicit JsonReader(std::string_view bytes) : parser_(options()) {
    bj::error_code error;
    const std::size_t used = parser_.write_some(false, bytes.data(), bytes.size(), error);
    if (!error && used < bytes.size()) error = bj::error::extra_data;
    if (error) throw Error(ErrorCode::bad_input, fmt::format("A value cannot be read as JSON: {}.", error.message()));
  }

  Token next() override { return parser_.handler().all.at(next_++); }
  bool is_at_end() const override { return next_ == parser_.handler().all.size(); }

 private:
  static bj::parse_options options() {
    bj::parse_options options;
    options.max_depth = deepest_value;
    return options;
  }

  bj::basic_parser<Tokens> parser_;
  std::size_t next_ = 0;
};

class Json final : public Codec {
 public:
  std::string_view name() const override { return "json"; }
  std::unique_ptr<Writer> writer(std::string& bytes) const override { return std::make_unique<JsonWriter>(bytes); }
  std::unique_ptr<Reader> reader(std::string_view bytes) const override { return std::make_unique<JsonReader>(bytes); }
};

}  // namespace

const Codec& json() {
  static const Json codec;
  return codec;
}

}  // namespace taskbag::codec
