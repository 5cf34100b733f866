#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "taskbag/client.h"
#include "taskbag/future.h"

// The inside of a Master, which knows nothing of its types. master.h has the contracts.
namespace taskbag {

namespace library {
class Book;
}

class Assignment {
 public:
  explicit Assignment(std::shared_ptr<library::Book> book);

  // Waits until the task is durable, and throws if it never will be.
  QueueTaskId id() const;
  // The same, with 0 in place of throwing.
  QueueTaskId id_if_stored() const;
  // Fulfilled with the answer when the task ends, or with nothing if it has none.
  Promise& ended() { return ended_; }
  // Takes an ended task out of the stream of results, and throws if it has no answer.
  const std::string& hand_over();
  void drop_answer();

 private:
  friend class library::Book;

  const std::shared_ptr<library::Book> book_;
  Promise ended_;
  QueueTaskId id_ = 0;
  std::exception_ptr error_;
  std::optional<std::list<std::shared_ptr<Assignment>>::iterator> place_in_stream_;
  std::atomic<bool> is_dropped_ = false;
};

class Assignments {
 public:
  Assignments(const Client& client, std::string_view queue, const PutOptions& options, bool resume);
  Assignments(const Assignments&) = delete;
  Assignments& operator=(const Assignments&) = delete;
  ~Assignments();

  std::shared_ptr<Assignment> submit(std::string_view payload);
  void flush();
  // Null if the time ran out, or if nothing is outstanding.
  std::shared_ptr<Assignment> next(Duration timeout);
  bool wait(Duration timeout);
  std::size_t outstanding() const;

 private:
  std::shared_ptr<library::Book> book_;
};

}  // namespace taskbag
