#include <fmt/core.h>
#include <msgpuck.h>

#include <array>

#include "taskbag/codec.h"
#include "taskbag/error.h"

namespace taskbag::codec {

namespace {

class PackWriter final : public Writer {
 public:
  explicit PackWriter(std::string& bytes) : bytes_(bytes) {}

  void put(const Token& token) override {
    const char* end = std::visit([&](auto value) { return head(value); }, token);
    bytes_.append(std::string_view(head_.data(), end));
    if (const auto* text = std::get_if<std::string_view>(&token)) bytes_ += *text;
  }

 private:
  static std::uint32_t length(std::size_t size) {
    if (size > UINT32_MAX) throw Error(ErrorCode::bad_input, "A string or a container is too large for MessagePack.");
    return static_cast<std::uint32_t>(size);
  }

  char* head(Null /*null*/) { return ::mp_encode_nil(head_.data()); }
  char* head(bool truth) { return ::mp_encode_bool(head_.data(), truth); }
  char* head(std::int64_t negative) { return ::mp_encode_int(head_.data(), negative); }
  char* head(std::uint64_t number) { return ::mp_encode_uint(head_.data(), number); }
  char* head(double number) { return ::mp_encode_double(head_.data(), number); }
  char* head(std::string_view text) { return ::mp_encode_strl(head_.data(), length(text.size())); }
  char* head(List list) { return ::mp_encode_array(head_.data(), length(list.size)); }
  char* head(Map map) { return ::mp_encode_map(head_.data(), length(map.size)); }

  std::string& bytes_;
  std::array<char, 9> head_{};
};

// It checks each token by itself, because mp_check() overflows on a list that claims two billion items.
class PackReader final : public Reader {
 public:
  explicit PackReader(std::string_view bytes) : at_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  bool is_at_end() const override { return at_ == end_; }

  Token next() override {
    if (is_at_end()) refuse("it is cut short");
    switch (::mp_typeof(*at_)) {
      case MP_NIL:
        ::mp_decode_nil(&at_);
        return Null();
      case MP_BOOL:
        return ::mp_decode_bool(&at_);
      case MP_UINT:
        return checked(::mp_check_uint, ::mp_decode_uint);
      case MP_INT: {
        const std::int64_t number = checked(::mp_check_int, ::mp_decode_int);
        return number < 0 ? Token(number) : Token(static_cast<std::uint64_t>(number));
      }
      case MP_FLOAT:
        return double{checked(::mp_check_float, ::mp_decode_float)};
      case MP_DOUBLE:
        return checked(::mp_check_double, ::mp_decode_double);
      case MP_STR:
        return text(checked(::mp_check_strl, ::mp_decode_strl));
      case MP_BIN:
        return text(checked(::mp_check_binl, ::mp_decode_binl));
      case MP_ARRAY:
        return List{checked(::mp_check_array, ::mp_decode_array)};
      case MP_MAP:
        return Map{checked(::mp_check_map, ::mp_decode_map)};
      default:
        refuse("it has an extension type");
    }
  }

 private:
  [[noreturn]] static void refuse(std::string_view fault) {
    throw Error(ErrorCode::bad_input, fmt::format("A value cannot be read as MessagePack: {}.", fault));
  }

  template <class Value>
  Value checked(std::ptrdiff_t (*lacking)(const char*, const char*), Value (*decode)(const char**)) {
    if (lacking(at_, end_) > 0) refuse("it is cut short");
    return decode(&at_);
  }

  std::string_view text(std::uint32_t size) {
    if (size > end_ - at_) refuse("it is cut short");
    at_ += size;
    return {at_ - size, size};
  }

  const char* at_;
  const char* end_;
};

class MessagePack final : public Codec {
 public:
  std::string_view name() const override { return "msgpack"; }
  std::unique_ptr<Writer> writer(std::string& bytes) const override { return std::make_unique<PackWriter>(bytes); }
  std::unique_ptr<Reader> reader(std::string_view bytes) const override { return std::make_unique<PackReader>(bytes); }
};

}  // namespace

const Codec& msgpack() {
  static const MessagePack codec;
  return codec;
}

}  // namespace taskbag::codec
