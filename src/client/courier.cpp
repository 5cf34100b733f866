#include "client/courier.h"

#include <condition_variable>
#include <utility>
#include <vector>

namespace taskbag::client {

struct Courier::Round {
  void run() {
    std::vector<std::function<void()>> batch;
    for (;;) {
      {
        std::unique_lock lock(mutex);
        posted.wait(lock, [&] { return is_over || !callbacks.empty(); });
        if (callbacks.empty()) return;
        batch.swap(callbacks);
      }
      for (std::function<void()>& callback : batch) std::exchange(callback, {})();
      batch.clear();
    }
  }

  std::mutex mutex;
  std::condition_variable posted;
  std::vector<std::function<void()>> callbacks;
  bool is_over = false;
};

Courier::Courier() : round_(std::make_shared<Round>()) {}

Courier::~Courier() { finish(); }

void Courier::set_source(Source source) {
  const std::scoped_lock lock(source_mutex_);
  source_ = std::move(source);
}

void Courier::expect(const Promise& promise, Duration timeout) {
  const bool is_alone = ++expecting_ == 1 && timeout > Duration();
  const std::shared_lock lock(source_mutex_);
  if (!source_.hurry) return;
  if (is_alone) source_.attend(promise, timeout);
  if (!is_alone || !promise.is_settled() || expecting_ > 1) source_.hurry();
}

void Courier::post(std::function<void()> callback) {
  std::unique_lock lock(round_->mutex);
  if (round_->is_over) {
    lock.unlock();
    return callback();
  }
  if (!thread_.joinable()) thread_ = std::thread([round = round_] { round->run(); });
  round_->callbacks.push_back(std::move(callback));
  if (round_->callbacks.size() == 1) round_->posted.notify_one();
}

void Courier::finish() {
  std::unique_lock lock(round_->mutex);
  round_->is_over = true;
  round_->posted.notify_one();
  std::thread thread = std::move(thread_);
  lock.unlock();
  if (!thread.joinable()) return;
  thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
}

}  // namespace taskbag::client
