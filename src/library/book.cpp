#include "library/book.h"

#include <fmt/core.h>

#include <utility>

#include "client/patience.h"
#include "library/backend.h"
#include "taskbag/producer.h"

namespace taskbag::library {

namespace {

constexpr std::size_t adoptions_per_step = 4096;

Error abandoned(const std::string& queue) {
  return {ErrorCode::expired,
          fmt::format(R"(The master of the queue "{}" was destroyed before this task ended. A master with the option )"
                      "`resume` collects the tasks that were stored.",
                      queue)};
}

}  // namespace

Book::Book(std::shared_ptr<client::Broker> broker, std::string_view queue, const PutOptions& options)
    : queue_(queue), broker_(std::move(broker)), feed_(broker_->feed(queue, options, Producer::default_window, this)) {}

void Book::adopt_all() {
  for (ListOptions page{.most = adoptions_per_step};;) {
    std::vector<QueueTaskId> ids;
    for (const Listed& task : broker_->list(queue_, page)) ids.push_back(task.id);
    if (ids.empty()) return;
    std::unique_lock lock(mutex_);
    for (const QueueTaskId id : ids) (stored_[id] = std::make_shared<Assignment>(shared_from_this()))->id_ = id;
    lock.unlock();
    feed_->follow(ids);
    page.from = ids.back() + 1;
  }
}

Book::Entry Book::submit(std::string_view payload) {
  check_payload(payload);
  auto task = std::make_shared<Assignment>(shared_from_this());
  const std::scoped_lock in_order(submitting_);
  std::unique_lock lock(mutex_);
  if (is_closed_) {
    // Only a callback gets here, and it must not be thrown at.
    end(task, {}, std::make_exception_ptr(abandoned(queue_)));
    return task;
  }
  unstored_.push_back(task);
  lock.unlock();
  try {
    feed_->put(payload);
  } catch (const Error&) {
    lock.lock();
    std::erase(unstored_, task);
    if (task->place_in_stream_) stream_.erase(*task->place_in_stream_);
    changed_.notify_all();
    throw;
  }
  return task;
}

Book::Entry Book::next(Duration timeout) {
  std::unique_lock lock(mutex_);
  client::wait_for(changed_, lock, timeout, [&] { return !stream_.empty() || !has_unfinished(); });
  if (stream_.empty()) return nullptr;
  Entry task = std::move(stream_.front());
  stream_.pop_front();
  task->place_in_stream_.reset();
  return task;
}

bool Book::wait(Duration timeout) {
  std::unique_lock lock(mutex_);
  return client::wait_for(changed_, lock, timeout, [&] { return !has_unfinished(); });
}

std::size_t Book::outstanding() {
  const std::scoped_lock lock(mutex_);
  return unstored_.size() + stored_.size() + stream_.size();
}

void Book::close() {
  try {
    flush();
  } catch (const Error&) {  // The futures have heard of it.
  }
  {
    const std::scoped_lock in_order(submitting_, mutex_);
    is_closed_ = true;
    for (const Entry& task : std::exchange(stream_, {})) task->place_in_stream_.reset();
  }
  on_lost(abandoned(queue_));
  courier_->finish();
  const std::scoped_lock lock(dropping_);
  feed_.reset();
  broker_.reset();
}

QueueTaskId Book::await_id(const Assignment& task) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return task.id_ != 0 || task.error_; });
  return task.id_;
}

void Book::take_from_stream(Assignment& task) {
  const std::scoped_lock lock(mutex_);
  if (task.place_in_stream_) stream_.erase(*std::exchange(task.place_in_stream_, std::nullopt));
}

void Book::drop_answer(QueueTaskId id) {
  const std::scoped_lock lock(dropping_);
  if (feed_) feed_->forget(id);
}

void Book::on_stored(QueueTaskId first, std::uint64_t count) {
  const std::scoped_lock lock(mutex_);
  for (QueueTaskId id = first; id - first < count && !unstored_.empty(); ++id) {
    unstored_.front()->id_ = id;
    stored_.emplace(id, std::move(unstored_.front()));
    unstored_.pop_front();
  }
  changed_.notify_all();
}

void Book::on_ended(std::span<Listed> tasks) {
  const std::scoped_lock lock(mutex_);
  for (Listed& task : tasks) {
    const auto entry = stored_.extract(task.id);
    if (!entry) continue;
    if (task.stage == Stage::answered) {
      end(entry.mapped(), std::move(task.content), nullptr);
    } else {
      end(entry.mapped(), {}, std::make_exception_ptr(lack_of_answer(queue_, task)));
    }
  }
  changed_.notify_all();
}

void Book::on_refused(const Error& error) {
  const std::scoped_lock lock(mutex_);
  for (const Entry& task : std::exchange(unstored_, {})) end(task, {}, std::make_exception_ptr(error));
  changed_.notify_all();
}

void Book::on_lost(const Error& error) {
  on_refused(error);
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, task] : std::exchange(stored_, {})) end(task, {}, std::make_exception_ptr(error));
  changed_.notify_all();
}

// Needs the lock. No callback runs here, since the courier takes them until nothing is left to end.
void Book::end(const Entry& task, std::string answer, const std::exception_ptr& error) {
  task->error_ = error;
  if (!is_closed_) task->place_in_stream_ = stream_.insert(stream_.end(), task);
  task->ended_.fulfil(std::move(answer));
}

}  // namespace taskbag::library
