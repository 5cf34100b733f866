#include "server/journal_thread.h"

#include <utility>

namespace taskbag::server {

JournalThread::~JournalThread() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void JournalThread::start(Work work, Done done) {
  done_ = std::move(done);
  {
    const std::scoped_lock lock(mutex_);
    work_ = std::move(work);
    // By the time the loop gets to this, wait() may have been there first, or this object may be gone.
    announce_ = [this, finished = std::weak_ptr(finished_), turn = *finished_] {
      if (const auto count = finished.lock(); count && *count == turn) wait();
    };
  }
  if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
  changed_.notify_all();
}

void JournalThread::wait() {
  if (!busy()) return;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !work_; });
  const std::exception_ptr failure = std::exchange(failure_, {});
  lock.unlock();
  ++*finished_;
  std::exchange(done_, {})(failure);
}

void JournalThread::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return work_ || stopping_; });
    if (!work_) return;
    lock.unlock();
    std::exception_ptr failure;
    try {
      work_();
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    work_ = {};
    failure_ = failure;
    std::function<void()> announce = std::move(announce_);
    lock.unlock();
    changed_.notify_all();
    loop_.post(std::move(announce));
  }
}

}  // namespace taskbag::server
