#pragma once

#include <climits>
#include <exception>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "taskbag/values.h"

// How a method's types are named, and how its arguments and exceptions travel. Only the library uses these.
namespace taskbag::rpc::signature {

std::string qualified_name(const std::type_info& type);

// What a server holds for a parameter.
template <class T>
using Held =
    std::conditional_t<std::same_as<std::remove_cvref_t<T>, std::string_view>, std::string, std::remove_cvref_t<T>>;

// Spells types so that two programs agree on the text only if they agree on what travels.
class Speller {
 public:
  template <class Result, class... Parameters>
  static std::string spell() {
    Speller speller;
    speller.list<Parameters...>("(", ")->");
    speller.add<Result>();
    return speller.text_;
  }

 private:
  template <class... Types>
  void list(std::string_view open, std::string_view close) {
    text_ += open;
    ((add<std::remove_cvref_t<Types>>(), text_ += ','), ...);
    end_list(close);
  }
  template <template <class...> class List, class... Types>
  void list_in(const List<Types...>* /*list*/, std::string_view open, std::string_view close) {
    list<Types...>(open, close);
  }

  template <class T>
  void add() {
    namespace shape = codec::shape;
    if constexpr (std::is_void_v<T>) {
      text_ += "void";
    } else if constexpr (std::same_as<T, bool> || std::is_floating_point_v<T> || std::is_enum_v<T>) {
      text_ += qualified_name(typeid(T));
    } else if constexpr (std::integral<T>) {
      text_ += (std::is_signed_v<T> ? "int" : "uint") + std::to_string(sizeof(T) * CHAR_BIT);
    } else if constexpr (std::same_as<T, std::string>) {
      text_ += "string";
    } else if constexpr (shape::is_a<T, std::optional>) {
      list<typename T::value_type>("optional<", ">");
    } else if constexpr (shape::is_a<T, std::variant>) {
      list_in(static_cast<T*>(nullptr), "variant<", ">");
    } else if constexpr (shape::Mapping<T>) {
      list<typename T::key_type, typename T::mapped_type>("map<", ">");
    } else if constexpr (shape::Container<T>) {
      list<typename T::value_type>("list<", ">");
    } else if constexpr (shape::Array<T>) {
      list<typename T::value_type>("array<", ',' + std::to_string(std::tuple_size_v<T>) + '>');
    } else if constexpr (shape::Tuple<T>) {
      list_in(static_cast<T*>(nullptr), "tuple<", ">");
    } else if (begin_struct(typeid(T))) {
      add_fields<T>();
    }
  }

  template <class T>
  void add_fields() {
    if constexpr (codec::shape::Described<T>) {
      text_ += '{';
      boost::mp11::mp_for_each<codec::shape::Members<T>>([&](auto member) {
        using Field = std::remove_cvref_t<decltype(std::declval<T&>().*member.pointer)>;
        if constexpr (!codec::shape::is_a<Field, std::optional>) list<Field>(member.name + std::string(":"), ",");
      });
      end_list("}");
    } else {
      codec::shape::check_struct<T>();
      list_in(static_cast<decltype(boost::pfr::structure_tie(std::declval<T&>()))*>(nullptr), "{", "}");
    }
  }

  // Adds the name. True the first time, when the fields follow: a struct can contain itself.
  bool begin_struct(const std::type_info& type);
  void end_list(std::string_view close);

  std::string text_;
  std::vector<const std::type_info*> structs_;
};

template <class... Arguments>
void write_arguments(codec::Writer& out, const Arguments&... arguments) {
  [[maybe_unused]] const auto write = [&]<class T>(const T& argument) {
    if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      out.put(std::string_view(argument));
    } else {
      codec::write(out, argument);
    }
  };
  out.put(codec::List{sizeof...(Arguments)});
  (write(arguments), ...);
}

// An exception that a method declares.
struct Exception {
  const std::type_info* type;
  // Its encoded fields, or empty if `error` is not of this type.
  std::optional<std::string> (*pack)(const std::exception& error, const codec::Codec& codec);
  std::exception_ptr (*unpack)(const std::string& message, std::string_view fields, const codec::Codec& codec);

  template <class E>
  static Exception of() {
    constexpr bool has_fields = codec::shape::Described<E>;
    constexpr bool has_message = std::constructible_from<E, std::string>;
    static_assert(std::derived_from<E, std::exception> && (has_fields || has_message),
                  "What a method throws must be a std::exception that is made from its message, or is described.");
    return {&typeid(E),
            [](const std::exception& error, [[maybe_unused]] const codec::Codec& codec) -> std::optional<std::string> {
              const auto* known = dynamic_cast<const E*>(&error);
              if (known == nullptr) return std::nullopt;
              if constexpr (has_fields) return codec::encode(*known, codec);
              return "";
            },
            []([[maybe_unused]] const std::string& message, [[maybe_unused]] std::string_view fields,
               [[maybe_unused]] const codec::Codec& codec) {
              E error = [&] {
                if constexpr (has_message) {
                  return E(message);
                } else {
                  return E();
                }
              }();
              if constexpr (has_fields) codec::decode_into(error, fields, codec);
              return std::make_exception_ptr(error);
            }};
  }
};

}  // namespace taskbag::rpc::signature
