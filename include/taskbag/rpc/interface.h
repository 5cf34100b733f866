#pragma once

#include <boost/preprocessor/cat.hpp>
#include <boost/preprocessor/punctuation/remove_parens.hpp>
#include <boost/preprocessor/seq/for_each_i.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>

#include "taskbag/rpc/signature.h"

// Makes an abstract class a remote interface. It stands after the class, in the same namespace, and lists up to 64
// methods: each by name, or in parentheses with its type (which picks an overload), `idempotent` or `throws<...>`.
//
//   TASKBAG_INTERFACE(Shop, buy, (stock, idempotent), (price, int(Item) const, throws<std::out_of_range>))
#define TASKBAG_INTERFACE(Class, ...)                                                                                \
  template <class>                                                                                                   \
  struct TaskbagInterface;                                                                                           \
  template <>                                                                                                        \
  struct TaskbagInterface<Class> : ::taskbag::rpc::declaration::Words {                                              \
    using TaskbagClass = Class;                                                                                      \
    TASKBAG_FOR_METHODS(TASKBAG_METHOD, __VA_ARGS__)                                                                 \
    struct TaskbagNames {                                                                                            \
      TASKBAG_FOR_METHODS(TASKBAG_METHOD_NAME, __VA_ARGS__)                                                          \
    };                                                                                                               \
    using TaskbagMethods =                                                                                           \
        ::boost::mp11::mp_rest<::boost::mp11::mp_list<void TASKBAG_FOR_METHODS(TASKBAG_METHOD_ENTRY, __VA_ARGS__)>>; \
  };                                                                                                                 \
  [[maybe_unused]] inline TaskbagInterface<Class> taskbag_interface(const Class*) { return {}; }

// The rest is for the library. Its names are odd where they meet those of the user's methods.

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TASKBAG_FOR_METHODS(each, ...) \
  BOOST_PP_SEQ_FOR_EACH_I(TASKBAG_UNPACK, each, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__))
#define TASKBAG_UNPACK(r, each, i, method) TASKBAG_APPLY(each, i, BOOST_PP_REMOVE_PARENS(method))
#define TASKBAG_APPLY(each, ...) each(__VA_ARGS__)

#define TASKBAG_METHOD_NAME(i, name, ...) void name(::taskbag::rpc::declaration::Unused<i>&);
#define TASKBAG_METHOD_ENTRY(i, name, ...) , TaskbagMethod##i
#define TASKBAG_METHOD(i, name, ...)                                                 \
  struct TaskbagMethod##i {                                                          \
    using TaskbagMarks = ::taskbag::rpc::declaration::Marks<__VA_ARGS__>;            \
    static constexpr const char* taskbag_name = #name;                               \
    static constexpr auto taskbag_pointer = TaskbagMarks::pick(&TaskbagClass::name); \
    template <class, class>                                                          \
    struct TaskbagStub;                                                              \
    TASKBAG_STUB(i, name, )                                                          \
    TASKBAG_STUB(i, name, const)                                                     \
  };
// It overrides the method if the interface is at the root of TaskbagBase.
#define TASKBAG_STUB(i, name, qualifier)                                                         \
  template <class TaskbagBase, class TaskbagResult, class... TaskbagParameters>                  \
  struct TaskbagStub<TaskbagBase, TaskbagResult(TaskbagParameters...) qualifier> : TaskbagBase { \
    using TaskbagBase::TaskbagBase;                                                              \
    using TaskbagBase::name;                                                                     \
    auto name(TaskbagParameters... arguments) qualifier /* NOLINT */                             \
        -> typename TaskbagBase::template TaskbagReturn<TaskbagResult> {                         \
      return this->template taskbag_call<TaskbagResult>(i, arguments...);                        \
    }                                                                                            \
  };
// NOLINTEND(bugprone-macro-parentheses)

namespace taskbag::rpc {

struct Method {
  std::string name;
  std::string types;  // As in "(int32,string)->bool". Empty where a caller does not know them.
  bool is_idempotent = false;
  std::vector<signature::Exception> exceptions;
};

namespace declaration {

namespace mp = boost::mp11;

// Never defined, so that no argument fits it, not even {}.
template <int>
struct Unused;

struct Words {
  struct idempotent {};  // NOLINT(readability-identifier-naming)
  template <class... Exceptions>
  struct throws {};  // NOLINT(readability-identifier-naming)
};

template <class... Given>
struct Marks {
  using Types = mp::mp_copy_if<mp::mp_list<Given...>, std::is_function>;
  using Type = mp::mp_front<mp::mp_push_back<Types, Unused<0>>>;

  template <class Deduced, class Class>
    requires(!std::is_function_v<Type>)
  static constexpr auto pick(Deduced Class::* method) {
    return method;
  }
  template <class Class>
  static constexpr auto pick(Type Class::* overload) {
    return overload;
  }

  static void apply([[maybe_unused]] Method& method) { (mark(method, std::type_identity<Given>()), ...); }

 private:
  static void mark(Method& method, std::type_identity<Words::idempotent> /*mark*/) { method.is_idempotent = true; }
  template <class... Exceptions>
  static void mark(Method& method, std::type_identity<Words::throws<Exceptions...>> /*mark*/) {
    (method.exceptions.push_back(signature::Exception::of<Exceptions>()), ...);
  }
  template <class Function>
    requires std::is_function_v<Function>
  static void mark(Method& /*method*/, std::type_identity<Function> /*type*/) {}
};

template <class Pointer>
struct Parts {
  static_assert(sizeof(Pointer) == 0,
                "A remote method can fail, so it cannot be noexcept. Nor can it be static, or end in & or &&.");
};
template <class Class, class R, class... Parameters>
struct Parts<R (Class::*)(Parameters...)> {
  static_assert(!std::is_reference_v<R>, "A remote method must return a value, not a reference.");
  static_assert(((!std::is_lvalue_reference_v<Parameters> || std::is_const_v<std::remove_reference_t<Parameters>>) &&
                 ...),
                "A remote method cannot change its arguments. Return what it changes.");
  using Type = R(Parameters...);
  using Result = std::remove_const_t<R>;
  using Arguments = std::tuple<signature::Held<Parameters>...>;
  static std::string types() { return signature::Speller::spell<Result, signature::Held<Parameters>...>(); }
};
template <class Class, class R, class... Parameters>
struct Parts<R (Class::*)(Parameters...) const> : Parts<R (Class::*)(Parameters...)> {
  using Type = R(Parameters...) const;
};

template <class Declared>
using PartsOf = Parts<std::remove_const_t<decltype(Declared::taskbag_pointer)>>;

// The declaration of an interface, or of the one that a class implements.
template <class Class>
using Of = decltype(taskbag_interface(static_cast<const Class*>(nullptr)));

template <class Declared>
Method describe() {
  Method method{Declared::taskbag_name, PartsOf<Declared>::types(), false, {}};
  Declared::TaskbagMarks::apply(method);
  return method;
}

}  // namespace declaration
}  // namespace taskbag::rpc
