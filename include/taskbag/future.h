#pragma once

#include <atomic>
#include <condition_variable>
#include <coroutine>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "taskbag/units.h"

namespace taskbag {

namespace client {
class Courier;
}

// Encoded bytes, or an exception, that will be there later. Safe across threads.
class Promise {
 public:
  // Without a courier, callbacks run on the thread that settles it.
  explicit Promise(std::shared_ptr<client::Courier> courier = {}) : courier_(std::move(courier)) {}

  // Only the first of these counts.
  void fulfil(std::string bytes) { settle(std::move(bytes), nullptr); }
  void fail(const std::exception_ptr& error) { settle({}, error); }

  bool is_settled() const { return is_settled_.load(std::memory_order_acquire); }
  bool wait(Duration timeout = forever) const;
  // These two wait. bytes() throws the error, if there is one.
  const std::string& bytes() const;
  std::exception_ptr error() const;
  // Runs the callback once it is settled, or here and now if it is. A callback must not throw.
  void then(std::function<void()> callback);
  // The same, but false, with nothing run, if it is settled.
  bool defer(std::function<void()>& callback);

 private:
  void settle(std::string&& bytes, const std::exception_ptr& error);

  mutable std::mutex mutex_;
  mutable std::condition_variable settled_;
  std::atomic<bool> is_settled_ = false;
  std::string bytes_;
  std::exception_ptr error_;
  mutable bool has_sleepers_ = false;
  std::vector<std::function<void()>> callbacks_;
  const std::shared_ptr<client::Courier> courier_;
};

// A value, or the exception that stands in its place.
template <class T>
class Outcome {
 public:
  template <class Make>
  static Outcome of(const Make& make) noexcept {
    Outcome outcome;
    try {
      if constexpr (std::is_void_v<T>) {
        make();
      } else {
        outcome.value_.emplace(make());
      }
    } catch (...) {
      outcome.error_ = std::current_exception();
    }
    return outcome;
  }

  explicit operator bool() const noexcept { return !error_; }
  // Throws the error, if there is one.
  std::add_lvalue_reference_t<T> value() {
    if (error_) std::rethrow_exception(error_);
    if constexpr (!std::is_void_v<T>) return *value_;
  }
  // Null unless the error is of that kind.
  template <class Kind = std::exception>
  const Kind* error() const noexcept {
    try {
      if (error_) std::rethrow_exception(error_);
    } catch (const Kind& error) {
      return &error;
    } catch (...) {
    }
    return nullptr;
  }

 private:
  Outcome() = default;

  std::optional<std::conditional_t<std::is_void_v<T>, std::monostate, T>> value_;
  std::exception_ptr error_;
};

// A result that is on its way: wait for it, give it a callback, or co_await it. Its copies share the result.
// Callbacks and coroutines go on, one at a time, on a thread that does nothing else. So they may block, and make calls.
template <class T>
class Future {
 public:
  using Decoder = std::function<T(const std::string& bytes)>;

  Future(std::shared_ptr<Promise> promise, Decoder decoder)
      : promise_(std::move(promise)), decoder_(std::move(decoder)) {}

  T get() const { return decoder_(promise_->bytes()); }
  Outcome<T> outcome() const noexcept {
    return Outcome<T>::of([this] { return get(); });
  }
  // False if the time ran out.
  bool wait(Duration timeout = forever) const { return promise_->wait(timeout); }
  // If the result is there already, the callback runs here and now. It must not throw.
  void then(std::function<void(Outcome<T>)> callback) const {
    promise_->then([future = *this, callback = std::move(callback)] { callback(future.outcome()); });
  }

  bool await_ready() const { return promise_->is_settled(); }
  bool await_suspend(std::coroutine_handle<> coroutine) const {
    std::function<void()> resume = coroutine;
    return std::shared_ptr(promise_)->defer(resume);  // The coroutine may end, and this with it, before that returns.
  }
  T await_resume() const { return get(); }

 private:
  std::shared_ptr<Promise> promise_;
  Decoder decoder_;
};

}  // namespace taskbag
