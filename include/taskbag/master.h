#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "taskbag/assignments.h"
#include "taskbag/client.h"
#include "taskbag/future.h"
#include "taskbag/values.h"

namespace taskbag {

struct MasterOptions {
  PutOptions put{};
  // Takes over all that the queue has, as a master that crashed has left it. The results come through the stream.
  bool resume = false;
};

// The future of a task.
template <class Result>
class Submitted : public Future<Result> {
 public:
  Submitted(const std::shared_ptr<Assignment>& assignment, typename Future<Result>::Decoder decoder)
      : Future<Result>({assignment, &assignment->ended()}, std::move(decoder)), assignment_(assignment.get()) {}

  // Waits until the task is durable, so asking after each submit() undoes the batching.
  QueueTaskId id() const { return assignment_->id(); }

 private:
  const Assignment* assignment_;  // The future owns it.
};

template <class Result>
struct Completed {
  QueueTaskId id = 0;  // 0 if the task is not known to have been stored.
  Outcome<Result> outcome;
};

// Hands values to the workers of a queue, and collects what their handlers return. Safe across threads.
//
//     Master<Range, long> primes(bag, "primes");
//     for (Range range : ranges) primes.submit(range);
//     for (auto& [id, count] : primes.results()) total += count.value();
//
// A result stays in the bag until the program is given it: by get(), a callback, co_await or the stream. From then on
// only the task's futures have it, and the stream leaves it out. A task that goes dead fails with ErrorCode::dead.
// Destroying the master flushes it and waits for the callbacks. Its unfinished tasks stay in the queue, and their
// futures fail with `expired`.
template <class T, class Result>
class Master {
 public:
  class Stream;

  Master(Client client, std::string queue, const MasterOptions& options = {},
         const codec::Codec& codec = codec::msgpack())
      : client_(std::move(client)),
        queue_(std::move(queue)),
        codec_(&codec),
        assignments_(client_, queue_, options.put, options.resume) {}

  // Like Producer::put(), it waits only while many are on their way, and after an error always throws that error.
  Submitted<Result> submit(const T& value) {
    const std::shared_ptr<Assignment> assignment = assignments_.submit(codec::encode(value, *codec_));
    return {assignment,
            [task = assignment.get(), codec = codec_](const std::string&) { return collect(*task, *codec); }};
  }
  // Returns once every task so far is durable.
  void flush() { assignments_.flush(); }

  // The next result, in order of completion. Empty if the time ran out, or at once if nothing is outstanding.
  std::optional<Completed<Result>> next(Duration timeout = forever) {
    const std::shared_ptr<Assignment> task = assignments_.next(timeout);
    if (!task) return std::nullopt;
    return Completed<Result>{task->id_if_stored(), Outcome<Result>::of([&] { return collect(*task, *codec_); })};
  }
  // The same as a range, which ends when nothing is outstanding. The loop's body may submit more.
  Stream results() { return Stream(*this); }
  // How many tasks have a result that is still to be given.
  std::size_t outstanding() const { return assignments_.outstanding(); }
  // Waits until every task has ended, and takes no result. False if the time ran out.
  bool wait(Duration timeout = forever) { return assignments_.wait(timeout); }

  // What the queue has, whoever put it, by id. These take nothing away.
  std::vector<std::pair<QueueTaskId, T>> list_waiting() { return list<T>({Stage::ready, Stage::delayed}); }
  std::vector<std::pair<QueueTaskId, T>> list_running() { return list<T>({Stage::running}); }
  std::vector<std::pair<QueueTaskId, Result>> list_results() { return list<Result>({Stage::answered}); }

 private:
  // An answer of another type throws, and stays in the bag.
  static Result collect(Assignment& task, const codec::Codec& codec) {
    auto result = codec::decode<Result>(task.hand_over(), codec);
    task.drop_answer();
    return result;
  }

  template <class Value>
  std::vector<std::pair<QueueTaskId, Value>> list(std::vector<Stage> stages) {
    flush();
    std::vector<std::pair<QueueTaskId, Value>> values;
    for (const Listed& task : client_.list(queue_, {.stages = std::move(stages)})) {
      values.emplace_back(task.id, codec::decode<Value>(task.content, *codec_));
    }
    return values;
  }

  Client client_;
  std::string queue_;
  const codec::Codec* codec_;
  Assignments assignments_;
};

template <class T, class Result>
class Master<T, Result>::Stream {
 public:
  struct Iterator {
    using value_type = Completed<Result>;
    using difference_type = std::ptrdiff_t;

    Completed<Result>& operator*() const { return *stream->current_; }
    Iterator& operator++() { return *this = stream->begin(); }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const { return !stream->current_; }

    Stream* stream = nullptr;
  };

  explicit Stream(Master& master) : master_(&master) {}

  Iterator begin() {
    current_.reset();
    if (auto next = master_->next()) current_.emplace(std::move(*next));
    return {this};
  }
  std::default_sentinel_t end() const { return {}; }

 private:
  Master* master_;
  std::optional<Completed<Result>> current_;
};

}  // namespace taskbag
