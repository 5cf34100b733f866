#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "taskbag/client.h"
#include "taskbag/consumer.h"
#include "taskbag/values.h"

namespace taskbag {

// A value that was taken. Like any Task it is a lease, which ends with finish() or fail().
template <class T>
struct Taken : Task {
  T value;
};

// A queue of values of one type. values.h says which types can travel. All who use a queue must agree on the type and
// the codec. It is safe across threads, and shares its client's connection.
template <class T>
class Queue {
 public:
  Queue(Client client, std::string name, const codec::Codec& codec = codec::msgpack())
      : client_(std::move(client)), name_(std::move(name)), codec_(&codec) {}

  // Returns once the value is durable.
  QueueTaskId put(const T& value, const PutOptions& options = {}, Duration timeout = forever) {
    return client_.put(name_, encode(value), options, timeout);
  }
  // Adds the value to those that are put when a task is finished.
  void put(Results& results, const T& value, const PutOptions& options = {}) const {
    results.put(name_, encode(value), options);
  }

  // These two wait for the next value, and are empty if there was none in time. One of another type throws
  // `bad_input`, and if it was taken counts as a failure of its task.
  std::optional<Taken<T>> take(Duration timeout = forever) {
    std::optional<Task> task = client_.take(name_, timeout);
    if (!task) return std::nullopt;
    try {
      T value = decode(task->payload());
      return Taken<T>{std::move(*task), std::move(value)};
    } catch (const Error& error) {
      task->fail(error.what());
      throw;
    }
  }
  std::optional<T> read(Duration timeout = forever) {
    const std::optional<std::string> payload = client_.read(name_, timeout);
    return payload ? std::optional(decode(*payload)) : std::nullopt;
  }

  // Calls `handler(value)` or `handler(value, results)` for each value, for as long as the consumer lives.
  // If the handler returns a value, that is the task's answer.
  template <class Handler>
    requires std::invocable<const Handler&, T> || std::invocable<const Handler&, T, Results&>
  [[nodiscard]] Consumer consume(Handler handler, ConsumerOptions options = {}) const {
    const auto handle = [handler = std::move(handler), codec = codec_](const Message& task, Results& results) {
      const auto run = [&] {
        if constexpr (std::invocable<const Handler&, T>) {
          return handler(codec::decode<T>(task.payload, *codec));
        } else {
          return handler(codec::decode<T>(task.payload, *codec), results);
        }
      };
      if constexpr (std::is_void_v<decltype(run())>) {
        run();
      } else {
        results.answer(codec::encode(run(), *codec));
      }
    };
    return Consumer(client_.address(), name_, handle, std::move(options));
  }

  // For a Producer.
  const std::string& name() const { return name_; }
  std::string encode(const T& value) const { return codec::encode(value, *codec_); }

 private:
  T decode(std::string_view payload) const { return codec::decode<T>(payload, *codec_); }

  Client client_;
  std::string name_;
  const codec::Codec* codec_;
};

}  // namespace taskbag
