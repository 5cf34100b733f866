#pragma once

#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>
#include <boost/mp11/tuple.hpp>
#include <boost/pfr/core.hpp>

#include <array>
#include <concepts>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "taskbag/codec.h"

// Which C++ values can travel, and as what. Any other type fails to compile.
//
//   bool, numbers, std::string   themselves            std::optional          the value, or null
//   enums                        their number          std::variant           [index, value]
//   containers, pairs, tuples    a list                maps with string keys  a map; others are lists of pairs
//   plain structs                a list of the fields  BOOST_DESCRIBE_STRUCT  a map, which may gain or lose optionals
namespace taskbag::codec {

// Reads tokens, and refuses those that are not what a type needs.
class Cursor {
 public:
  explicit Cursor(Reader& reader) : reader_(reader) {}

  const Token& peek() { return ahead_ ? *ahead_ : ahead_.emplace(reader_.next()); }
  template <class Kind>
  Kind take() {
    const Kind* found = std::get_if<Kind>(&peek());
    if (found == nullptr) refuse_kind(Kind());
    const Kind token = *found;
    ahead_.reset();
    return token;
  }
  void take_list_of(std::size_t size);
  double take_real();
  void skip_value();
  // Bounds the recursion into types that contain themselves.
  void descend();
  void ascend() { --depth_; }
  std::size_t conversions() const { return conversions_; }

  [[noreturn]] static void refuse(std::string_view fault);

 private:
  [[noreturn]] void refuse_kind(const Token& expected);

  Reader& reader_;
  std::optional<Token> ahead_;
  std::size_t depth_ = 0;
  std::size_t conversions_ = 0;
};

namespace shape {

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <class... Arguments, template <class...> class Template>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T>
concept Container = requires(T& all, typename T::value_type item) { all.insert(all.end(), std::move(item)); };
template <class T>
concept Mapping = Container<T> && requires { typename T::mapped_type; };
template <class T>
concept NamedMapping = Mapping<T> && std::same_as<typename T::key_type, std::string>;
template <class T>
concept Array = std::same_as<T, std::array<typename T::value_type, std::tuple_size<T>::value>>;
template <class T>
concept Tuple = is_a<T, std::tuple> || is_a<T, std::pair>;
template <class T>
concept Described = boost::describe::has_describe_members<T>::value;
template <class T>
using Members = boost::describe::describe_members<T, boost::describe::mod_public | boost::describe::mod_inherited>;
// Of the same size and sign, so that characters count as numbers.
template <class T>
using Whole = std::conditional_t<std::is_signed_v<T>, std::make_signed_t<T>, std::make_unsigned_t<T>>;

template <class T>
constexpr void check_struct() {
  static_assert(std::is_aggregate_v<T> && std::is_class_v<T>,
                "taskbag cannot encode this type. See the list in taskbag/values.h.");
}

}  // namespace shape

template <class T>
void write(Writer& out, const T& value) {
  const auto write_one = [&](const auto& part) { write(out, part); };
  if constexpr (std::same_as<T, bool>) {
    out.put(value);
  } else if constexpr (std::is_enum_v<T>) {
    write(out, static_cast<std::underlying_type_t<T>>(value));
  } else if constexpr (std::integral<T>) {
    const auto whole = static_cast<shape::Whole<T>>(value);
    out.put(std::cmp_less(whole, 0) ? Token(static_cast<std::int64_t>(whole))
                                    : Token(static_cast<std::uint64_t>(whole)));
  } else if constexpr (std::same_as<T, float> || std::same_as<T, double>) {
    out.put(double{value});
  } else if constexpr (std::same_as<T, std::string>) {
    out.put(std::string_view(value));
  } else if constexpr (shape::is_a<T, std::optional>) {
    static_assert(!shape::is_a<typename T::value_type, std::optional>, "An optional in an optional is ambiguous.");
    value ? write(out, *value) : out.put(Null());
  } else if constexpr (shape::is_a<T, std::variant>) {
    out.put(List{2});
    write(out, value.index());
    std::visit(write_one, value);
  } else if constexpr (shape::NamedMapping<T>) {
    out.put(Map{value.size()});
    for (const auto& pair : value) boost::mp11::tuple_for_each(pair, write_one);
  } else if constexpr (shape::Container<T> || shape::Array<T>) {
    out.put(List{value.size()});
    for (const auto& item : value) write<typename T::value_type>(out, item);
  } else if constexpr (shape::Tuple<T>) {
    out.put(List{std::tuple_size_v<T>});
    boost::mp11::tuple_for_each(value, write_one);
  } else if constexpr (shape::Described<T>) {
    out.put(Map{boost::mp11::mp_size<shape::Members<T>>::value});
    boost::mp11::mp_for_each<shape::Members<T>>([&](auto member) {
      out.put(std::string_view(member.name));
      write(out, value.*member.pointer);
    });
  } else {
    shape::check_struct<T>();
    write(out, boost::pfr::structure_tie(value));
  }
}

template <class T>
void read(Cursor& in, T& value);

template <class T>
T read_new(Cursor& in) {
  T value{};
  read(in, value);
  return value;
}

template <class T>
void read_whole(Cursor& in, T& value) {
  const auto assign = [&](auto number) {
    if (!std::in_range<shape::Whole<T>>(number)) Cursor::refuse(std::to_string(number) + " is out of range");
    value = static_cast<T>(number);
  };
  std::holds_alternative<std::int64_t>(in.peek()) ? assign(in.take<std::int64_t>()) : assign(in.take<std::uint64_t>());
}

template <class T>
void read_items(Cursor& in, T& all) {
  all.clear();
  for (std::size_t left = shape::NamedMapping<T> ? in.take<Map>().size : in.take<List>().size; left > 0; --left) {
    if constexpr (shape::Mapping<T>) {
      if (!shape::NamedMapping<T>) in.take_list_of(2);
      auto key = read_new<typename T::key_type>(in);
      all.emplace(std::move(key), read_new<typename T::mapped_type>(in));
    } else {
      all.insert(all.end(), read_new<typename T::value_type>(in));
    }
  }
}

template <class T>
void read_members(Cursor& in, T& value) {
  using Members = shape::Members<T>;
  std::array<bool, boost::mp11::mp_size<Members>::value> was_read{};
  for (std::size_t left = in.take<Map>().size; left > 0; --left) {
    const auto name = in.take<std::string_view>();
    bool is_known = false;
    boost::mp11::mp_for_each<Members>([&](auto member) {
      if (name != member.name) return;
      read(in, value.*member.pointer);
      is_known = was_read[boost::mp11::mp_find<Members, decltype(member)>::value] = true;
    });
    if (!is_known) in.skip_value();
  }
  boost::mp11::mp_for_each<Members>([&](auto member) {
    if (was_read[boost::mp11::mp_find<Members, decltype(member)>::value]) return;
    if (!shape::is_a<std::remove_cvref_t<decltype(value.*member.pointer)>, std::optional>) {
      Cursor::refuse(std::string("it lacks \"") + member.name + '"');
    }
  });
}

template <class T>
void read(Cursor& in, T& value) {
  in.descend();
  if constexpr (std::same_as<T, bool>) {
    value = in.take<bool>();
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(read_new<std::underlying_type_t<T>>(in));
  } else if constexpr (std::integral<T>) {
    read_whole(in, value);
  } else if constexpr (std::same_as<T, float> || std::same_as<T, double>) {
    value = static_cast<T>(in.take_real());
  } else if constexpr (std::same_as<T, std::string>) {
    value = in.take<std::string_view>();
  } else if constexpr (shape::is_a<T, std::optional>) {
    value.reset();
    std::holds_alternative<Null>(in.peek()) ? in.skip_value() : read(in, value.emplace());
  } else if constexpr (shape::is_a<T, std::variant>) {
    in.take_list_of(2);
    const auto index = read_new<std::size_t>(in);
    if (index >= std::variant_size_v<T>) Cursor::refuse("a variant has no alternative " + std::to_string(index));
    boost::mp11::mp_with_index<std::variant_size_v<T>>(index, [&](auto i) { read(in, value.template emplace<i>()); });
  } else if constexpr (shape::Container<T>) {
    read_items(in, value);
  } else if constexpr (shape::Array<T>) {
    in.take_list_of(value.size());
    for (auto& item : value) read(in, item);
  } else if constexpr (shape::Tuple<T>) {
    in.take_list_of(std::tuple_size_v<T>);
    boost::mp11::tuple_for_each(value, [&](auto& part) { read(in, part); });
  } else if constexpr (shape::Described<T>) {
    read_members(in, value);
  } else {
    shape::check_struct<T>();
    auto fields = boost::pfr::structure_tie(value);
    read(in, fields);
  }
  in.ascend();
}

// These throw `bad_input`.
template <class T>
std::string encode(const T& value, const Codec& codec = msgpack()) {
  std::string bytes;
  write(*codec.writer(bytes), value);
  return bytes;
}

// Returns how many whole numbers stood in for fractions.
template <class T>
std::size_t decode_into(T& value, std::string_view bytes, const Codec& codec) {
  const std::unique_ptr<Reader> reader = codec.reader(bytes);
  Cursor in(*reader);
  read(in, value);
  if (!reader->is_at_end()) Cursor::refuse("more follows it");
  return in.conversions();
}

template <class T>
T decode(std::string_view bytes, const Codec& codec = msgpack()) {
  T value{};
  decode_into(value, bytes, codec);
  return value;
}

// One value, whatever its type.
void copy(Reader& in, Writer& out);
std::string transcode(std::string_view bytes, const Codec& from, const Codec& to);

}  // namespace taskbag::codec
