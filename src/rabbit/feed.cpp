#include "rabbit/feed.h"

#include <condition_variable>
#include <deque>

namespace taskbag::rabbit {

namespace {

constexpr std::size_t window_bytes = 64 * MiB;

class Feed : public client::Feed {
 public:
  Feed(std::mutex& mutex, Publisher& publisher, std::string_view queue, const PutOptions& options, std::uint64_t window)
      : mutex_(mutex),
        publisher_(publisher),
        queue_(queue),
        options_(options),
        window_(std::max<std::uint64_t>(window, 1)) {}

  ~Feed() override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return sent_.empty(); });
  }

  void put(std::string_view payload) override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return error_ || (sent_.size() < window_ && bytes_ < window_bytes); });
    if (error_) throw Error(*error_);
    const std::uint64_t index = ended_ + sent_.size();
    publisher_.put(queue_, payload, options_, [this, index](const Error* error) { confirm(index, error); });
    sent_.push_back({payload.size()});
    bytes_ += payload.size();
  }

  void flush() override {
    std::unique_lock lock(mutex_);
    const std::uint64_t count = ended_ + sent_.size();
    changed_.wait(lock, [&] { return ended_ >= count; });
    if (error_) throw Error(*error_);
  }

  std::uint64_t durable() const override {
    const std::scoped_lock lock(mutex_);
    return std::min(ended_, first_failure_);
  }

  // It has no listener.
  void follow(std::span<const QueueTaskId>) override {}
  void forget(QueueTaskId) override {}

 private:
  struct Sent {
    std::size_t bytes = 0;
    bool has_ended = false;
  };

  void confirm(std::uint64_t index, const Error* error) {
    if (error != nullptr && index < first_failure_) {
      first_failure_ = index;
      error_ = *error;
    }
    sent_[index - ended_].has_ended = true;
    for (; !sent_.empty() && sent_.front().has_ended; sent_.pop_front(), ++ended_) bytes_ -= sent_.front().bytes;
    changed_.notify_all();
  }

  std::mutex& mutex_;
  Publisher& publisher_;
  const std::string queue_;
  const PutOptions options_;
  const std::uint64_t window_;
  std::deque<Sent> sent_;  // From the first that has not ended.
  std::size_t bytes_ = 0;
  std::uint64_t ended_ = 0;
  std::uint64_t first_failure_ = UINT64_MAX;
  std::optional<Error> error_;
  std::condition_variable changed_;
};

}  // namespace

std::unique_ptr<client::Feed> feed(std::mutex& mutex, Publisher& publisher, std::string_view queue,
                                   const PutOptions& options, std::uint64_t window) {
  check_put(queue, options);
  return std::make_unique<Feed>(mutex, publisher, queue, options, window);
}

}  // namespace taskbag::rabbit
