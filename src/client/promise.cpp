#include "client/courier.h"
#include "client/patience.h"
#include "taskbag/future.h"

namespace taskbag {

void Promise::settle(std::string bytes, const std::exception_ptr& error) {
  std::unique_lock lock(mutex_);
  if (std::exchange(is_settled_, true)) return;
  bytes_ = std::move(bytes);
  error_ = error;
  std::vector<std::function<void()>> callbacks = std::move(callbacks_);
  const std::shared_ptr<client::Courier> courier = std::move(courier_);
  lock.unlock();
  settled_.notify_all();
  for (std::function<void()>& callback : callbacks) courier ? courier->post(std::move(callback)) : callback();
}

bool Promise::wait(Duration timeout) const {
  std::unique_lock lock(mutex_);
  return client::wait_for(settled_, lock, timeout, [&] { return is_settled_; });
}

const std::string& Promise::bytes() const {
  if (const std::exception_ptr failure = error()) std::rethrow_exception(failure);
  return bytes_;
}

std::exception_ptr Promise::error() const {
  wait();
  return error_;
}

void Promise::then(std::function<void()> callback) {
  if (!defer(callback)) callback();
}

bool Promise::defer(std::function<void()>& callback) {
  const std::scoped_lock lock(mutex_);
  if (!is_settled_) callbacks_.push_back(std::move(callback));
  return !is_settled_;
}

}  // namespace taskbag
