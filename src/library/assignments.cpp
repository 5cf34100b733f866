#include "taskbag/assignments.h"

#include "library/book.h"

namespace taskbag {

Assignment::Assignment(std::shared_ptr<library::Book> book) : book_(std::move(book)), ended_(book_->courier()) {}

QueueTaskId Assignment::id() const {
  if (const QueueTaskId id = id_if_stored(); id != 0) return id;
  std::rethrow_exception(error_);
}

QueueTaskId Assignment::id_if_stored() const { return book_->await_id(*this); }

const std::string& Assignment::hand_over() {
  const std::string& answer = ended_.bytes();
  book_->take_from_stream(*this);
  if (error_) std::rethrow_exception(error_);
  return answer;
}

void Assignment::drop_answer() {
  if (!is_dropped_.exchange(true)) book_->drop_answer(id_);
}

Assignments::Assignments(const Client& client, std::string_view queue, const PutOptions& options, bool resume)
    : book_(std::make_shared<library::Book>(client.broker_, queue, options)) {
  try {
    if (resume) book_->adopt_all();
  } catch (...) {
    book_->close();
    throw;
  }
}

Assignments::~Assignments() { book_->close(); }

std::shared_ptr<Assignment> Assignments::submit(std::string_view payload) { return book_->submit(payload); }

void Assignments::flush() { book_->flush(); }

std::shared_ptr<Assignment> Assignments::next(Duration timeout) { return book_->next(timeout); }

bool Assignments::wait(Duration timeout) { return book_->wait(timeout); }

std::size_t Assignments::outstanding() const { return book_->outstanding(); }

}  // namespace taskbag
