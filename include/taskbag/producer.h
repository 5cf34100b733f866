#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "taskbag/client.h"

namespace taskbag {

// Puts a stream of tasks on one queue, in order, without waiting for each. Batches grow by themselves under load.
// Safe across threads. After an error, every call throws that error, and no later task is stored.
class Producer {
 public:
  static constexpr std::uint64_t default_window = 16'000;

  // `window` is how many tasks may be on their way at once.
  Producer(Client& client, std::string_view queue, const PutOptions& options = {},
           std::uint64_t window = default_window);
  // Waits like flush(), but cannot report an error.
  ~Producer();

  // Waits only while the window is full.
  void put(std::string_view payload);
  // Returns once every task so far is durable.
  void flush();
  // The first so many tasks are known to be durable.
  std::uint64_t durable() const;

 private:
  std::shared_ptr<client::Broker> broker_;
  std::unique_ptr<client::Feed> feed_;
};

}  // namespace taskbag
