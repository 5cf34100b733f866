#include "client/courier.h"
#include "client/patience.h"
#include "taskbag/future.h"

namespace taskbag {

void Promise::settle(std::string&& bytes, const std::exception_ptr& error) {
  std::unique_lock lock(mutex_);
  if (is_settled_) return;
  bytes_ = std::move(bytes);
  error_ = error;
  is_settled_.store(true, std::memory_order_release);
  if (!has_sleepers_ && callbacks_.empty()) return;
  std::vector<std::function<void()>> callbacks = std::move(callbacks_);
  lock.unlock();
  settled_.notify_all();
  for (std::function<void()>& callback : callbacks) {
    if (courier_) courier_->end_expecting();
    courier_ ? courier_->post(std::move(callback)) : callback();
  }
}

bool Promise::wait(Duration timeout) const {
  if (is_settled()) return true;
  const auto done = [this] { return is_settled(); };
  const Duration deadline = client::deadline_after(timeout);
  if (courier_) courier_->expect(*this, timeout);
  std::unique_lock lock(mutex_);
  has_sleepers_ = true;
  client::wait_for(settled_, lock, deadline - os::uptime(), done);
  if (courier_) courier_->end_expecting();
  return is_settled();
}

const std::string& Promise::bytes() const {
  wait();
  if (error_) std::rethrow_exception(error_);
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
  if (is_settled_) return false;
  if (courier_) courier_->expect(*this, {});
  const std::scoped_lock lock(mutex_);
  if (!is_settled_) {
    callbacks_.push_back(std::move(callback));
  } else if (courier_) {
    courier_->end_expecting();
  }
  return !is_settled_;
}

}  // namespace taskbag
