#pragma once

#include "taskbag/rpc/client.h"

namespace taskbag::rpc {

// How the proxies are put together. Users need only what follows this namespace.
namespace stubs {

enum class Style { blocking, future, outcome, durable };

template <Style style, class Result>
using Return = std::tuple_element_t<
    static_cast<std::size_t>(style),
    std::tuple<Result, Future<std::remove_const_t<Result>>, Outcome<std::remove_const_t<Result>>, std::string>>;

struct Table {
  template <class Declaration, class... Declared>
  Table(Declaration /*declaration*/, boost::mp11::mp_list<Declared...> /*methods*/, Client client, ProxyOptions options)
      : stub(std::move(client), signature::qualified_name(typeid(typename Declaration::TaskbagClass)),
             std::move(options)),
        targets{stub.target(declaration::describe<Declared>())...} {}

  template <Style style, class Result, class... Arguments>
  Return<style, Result> call(std::size_t method, std::optional<Duration> timeout, const Arguments&... arguments) const {
    const auto write = [&](codec::Writer& out) { signature::write_arguments(out, arguments...); };
    if constexpr (style == Style::durable) {
      return stub.submit(*targets[method], std::ref(write), timeout);
    } else if constexpr (style == Style::future) {
      return stub.call<Result>(targets[method], std::ref(write), timeout, false);
    } else if constexpr (style == Style::outcome) {
      return Outcome<Result>::of([&] { return call<Style::blocking, Result>(method, timeout, arguments...); });
    } else {
      return stub.call<Result>(targets[method], std::ref(write), timeout, true).get();
    }
  }

  Stub stub;
  std::vector<std::shared_ptr<const Target>> targets;
};

// Its names are odd because they stand among those of the user's methods.
template <class Names, Style style>
class TaskbagRoot : public Names {
 public:
  template <class Result>
  using TaskbagReturn = Return<style, Result>;

  TaskbagRoot(std::shared_ptr<const Table> table, std::optional<Duration> timeout)
      : taskbag_table_(std::move(table)), taskbag_timeout_(timeout) {}

  const std::shared_ptr<const Table>& taskbag_table() const { return taskbag_table_; }

 protected:
  template <class Result, class... Arguments>
  Return<style, Result> taskbag_call(std::size_t method, const Arguments&... arguments) const {
    return taskbag_table_->call<style, std::remove_const_t<Result>>(method, taskbag_timeout_, arguments...);
  }

 private:
  std::shared_ptr<const Table> taskbag_table_;
  std::optional<Duration> taskbag_timeout_;
};

template <class Base, class Declared>
using WithMethod = typename Declared::template TaskbagStub<Base, typename declaration::PartsOf<Declared>::Type>;

// Each method is one class in a line of descent.
template <class Interface, Style style, class Names = typename declaration::Of<Interface>::TaskbagNames>
using Chain =
    boost::mp11::mp_fold<typename declaration::Of<Interface>::TaskbagMethods, TaskbagRoot<Names, style>, WithMethod>;

}  // namespace stubs

// Implements the interface by calling whoever serves it. Its methods block, and throw what errors.h describes.
// Safe across threads. If it is abstract, TASKBAG_INTERFACE has left a method out.
template <class Interface>
class Proxy final : public stubs::Chain<Interface, stubs::Style::blocking, Interface> {
  using Declaration = declaration::Of<Interface>;
  static_assert(std::same_as<typename Declaration::TaskbagClass, Interface>, "It has no TASKBAG_INTERFACE of its own.");

 public:
  explicit Proxy(Client client = {}, ProxyOptions options = {})
      : stubs::Chain<Interface, stubs::Style::blocking, Interface>(
            std::make_shared<const stubs::Table>(Declaration(), typename Declaration::TaskbagMethods(),
                                                 std::move(client), std::move(options)),
            std::nullopt) {}
};

// Each of these has the proxy's methods, called in another way, as in async(shop).buy("tea"). Without a timeout, the
// proxy's holds.

// They block, but no longer than this.
template <class Interface>
stubs::Chain<Interface, stubs::Style::blocking> within(const Proxy<Interface>& proxy, Duration timeout) {
  return {proxy.taskbag_table(), timeout};
}

// They return a Future at once, which can also be awaited.
template <class Interface>
stubs::Chain<Interface, stubs::Style::future> async(const Proxy<Interface>& proxy,
                                                    std::optional<Duration> timeout = {}) {
  return {proxy.taskbag_table(), timeout};
}

// They block, and return an Outcome in place of throwing.
template <class Interface>
stubs::Chain<Interface, stubs::Style::outcome> nothrow(const Proxy<Interface>& proxy,
                                                       std::optional<Duration> timeout = {}) {
  return {proxy.taskbag_table(), timeout};
}

// They store the call as a task, which runs at least once, and return an id for Client::collect(). The timeout is for
// storing it. Interceptors do not see it.
template <class Interface>
stubs::Chain<Interface, stubs::Style::durable> durable(const Proxy<Interface>& proxy,
                                                       std::optional<Duration> timeout = {}) {
  return {proxy.taskbag_table(), timeout};
}

}  // namespace taskbag::rpc
