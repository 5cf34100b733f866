#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "client/broker.h"
#include "client/courier.h"
#include "taskbag/assignments.h"

namespace taskbag::library {

// A master's tasks, from submit() until their results are given. It and they own each other until close().
// The backend calls it under locks of its own, so it never calls the backend while it holds `mutex_`.
class Book final : public client::Feed::Listener, public std::enable_shared_from_this<Book> {
 public:
  using Entry = std::shared_ptr<Assignment>;

  Book(std::shared_ptr<client::Broker> broker, std::string_view queue, const PutOptions& options);

  void adopt_all();
  Entry submit(std::string_view payload);
  void flush() { feed_->flush(); }
  Entry next(Duration timeout);
  bool wait(Duration timeout);
  std::size_t outstanding();
  void close();

  const std::shared_ptr<client::Courier>& courier() const { return courier_; }
  QueueTaskId await_id(const Assignment& task);
  void take_from_stream(Assignment& task);
  void drop_answer(QueueTaskId id);

 private:
  void on_stored(QueueTaskId first, std::uint64_t count) override;
  void on_ended(std::span<Listed> tasks) override;
  void on_refused(const Error& error) override;
  void on_lost(const Error& error) override;

  bool has_unfinished() const { return !unstored_.empty() || !stored_.empty(); }
  void end(const Entry& task, std::string answer, const std::exception_ptr& error);

  const std::string queue_;
  const std::shared_ptr<client::Courier> courier_ = std::make_shared<client::Courier>();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> unstored_;
  std::unordered_map<QueueTaskId, Entry> stored_;
  std::list<Entry> stream_;
  bool is_closed_ = false;

  std::mutex submitting_;  // Keeps `unstored_` in the order of the puts.
  std::mutex dropping_;    // A future may be read while the master is being destroyed.
  std::shared_ptr<client::Broker> broker_;
  std::unique_ptr<client::Feed> feed_;
};

}  // namespace taskbag::library
