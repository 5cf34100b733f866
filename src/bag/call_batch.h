#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <algorithm>
#include <string>

#include "bag/strings.h"
#include "proto/wire.pb.h"
#include "taskbag/rpc/transport.h"

// Remote calls and their answers as columns, for both ends and the relay between them.
namespace taskbag::bag {

// A batch that has grown to this size takes no more, so that the largest call still fits in its frame.
inline constexpr std::size_t ample_batch_bytes = 256 * KiB;

class CallBatch {
 public:
  void add(const rpc::Request& call) {
    if (empty() || calls_.queues(static_cast<int>(queue_)) != call.queue) {
      const auto [entry, is_new] = queues_.try_emplace(std::string(call.queue), calls_.queues_size());
      if (is_new) calls_.add_queues(entry->first);
      queue_ = entry->second;
    }
    calls_.add_queue_indexes(queue_);
    calls_.add_ids(call.id);
    calls_.add_timeouts(call.timeout.count());
    for (const std::string_view part : {call.method, call.codec, call.arguments}) append(*calls_.mutable_parts(), part);
  }

  bool empty() const { return calls_.ids().empty(); }
  bool is_ample() const { return calls_.parts().data().size() >= ample_batch_bytes || calls_.queues_size() >= 1024; }
  // Leaves it empty, with the memory that `other` had.
  void move_to(pb::Calls& other) {
    other.Clear();
    calls_.Swap(&other);
    queues_.clear();
  }

 private:
  pb::Calls calls_;
  boost::unordered_flat_map<std::string, std::uint32_t> queues_;
  std::uint32_t queue_ = 0;  // Of the last call.
};

inline bool well_formed(const pb::Calls& calls) {
  const auto is_queue = [&](std::uint32_t index) { return std::cmp_less(index, calls.queues_size()); };
  return calls.queue_indexes_size() == calls.ids_size() && calls.timeouts_size() == calls.ids_size() &&
         calls.parts().sizes_size() == 3 * calls.ids_size() && well_formed(calls.parts()) &&
         std::ranges::all_of(calls.queue_indexes(), is_queue);
}

// Walks along well-formed calls.
class CallReader {
 public:
  explicit CallReader(const pb::Calls& calls) : calls_(calls), parts_(calls.parts()) {}

  bool is_at_end() const { return next_ == calls_.ids_size(); }
  // Of the next call.
  int queue_index() const { return static_cast<int>(calls_.queue_indexes(next_)); }
  rpc::Request next() {
    const std::string& queue = calls_.queues(queue_index());
    const int i = next_++;
    return {calls_.ids(i), queue, parts_.next(), parts_.next(), parts_.next(), Duration(calls_.timeouts(i))};
  }

 private:
  const pb::Calls& calls_;
  StringReader parts_;
  int next_ = 0;
};

struct AnswerView {
  std::uint64_t id = 0;
  rpc::Status status = rpc::Status::ok;
  std::string_view label;
  std::string_view body;
};

inline void append(pb::Answers& answers, const AnswerView& answer) {
  answers.add_ids(answer.id);
  answers.add_statuses(static_cast<std::uint32_t>(answer.status));
  append(*answers.mutable_parts(), answer.label);
  append(*answers.mutable_parts(), answer.body);
}

inline bool is_ample(const pb::Answers& answers) {
  return answers.parts().data().size() >= ample_batch_bytes || answers.ids_size() >= 16'384;
}

inline bool well_formed(const pb::Answers& answers) {
  return answers.statuses_size() == answers.ids_size() && answers.parts().sizes_size() == 2 * answers.ids_size() &&
         well_formed(answers.parts());
}

template <class Visit>
void for_each_answer(const pb::Answers& answers, Visit visit) {
  StringReader parts(answers.parts());
  for (int i = 0; i < answers.ids_size(); ++i) {
    visit(AnswerView{answers.ids(i), static_cast<rpc::Status>(answers.statuses(i)), parts.next(), parts.next()});
  }
}

}  // namespace taskbag::bag
