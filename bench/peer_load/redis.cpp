// Redis's reliable queue: LPUSH to submit, LMOVE onto the worker's list to take, LREM from there to finish.
// Redis syncs after every 16 KB that it reads, so each batch is one command or one transaction, and costs one sync.

#include <fmt/core.h>

#include <charconv>
#include <initializer_list>
#include <optional>
#include <queue>
#include <stdexcept>

#include "peer.h"

namespace taskbag::bench {

namespace {

constexpr std::string_view crlf = "\r\n";

// The start of a command, to be followed by `more` arguments.
std::string command(std::initializer_list<std::string_view> words, std::int64_t more = 0) {
  std::string text = fmt::format("*{}\r\n", std::ssize(words) + more);
  for (const std::string_view word : words) text += fmt::format("${}\r\n{}\r\n", word.size(), word);
  return text;
}

// Arrays are not put together: their elements mean the same as they do outside a transaction.
struct Value {
  char type;
  std::int64_t number = 0;
  std::string_view bytes;
};

std::optional<Value> next_value(Connection& connection) {
  const std::string_view unread = connection.unread();
  const std::size_t line_end = unread.find('\n');
  if (line_end == std::string_view::npos) return {};
  Value value{.type = unread[0]};
  std::from_chars(&unread[1], &unread[line_end], value.number);
  if (value.type == '-' || value.number < 0) {
    throw std::runtime_error(fmt::format("Redis answered {}", unread.substr(0, line_end)));
  }
  std::size_t length = line_end + 1;
  if (value.type == '$') {
    value.bytes = unread.substr(length, static_cast<std::size_t>(value.number));
    length += static_cast<std::size_t>(value.number) + crlf.size();
    if (unread.size() < length) return {};
  }
  connection.consume(length);
  return value;
}

class Redis : public Peer {
 public:
  using Peer::Peer;

 private:
  void write_submits(std::int64_t first, std::int64_t count) override {
    producer_.write(command({"LPUSH", "q"}, count));
    for (std::int64_t task = first; task < first + count; ++task) producer_.write(size_line_, payload_of(task), crlf);
    batches_.push(count);
  }

  void write_requests() override {
    if (progress_.requested > progress_.delivered) return;
    const std::int64_t count = available();
    if (count > 0 || !removals_.empty()) {
      worker_.write(multi_, removals_);
      for (std::int64_t i = 0; i < count; ++i) worker_.write(move_);
      worker_.write(exec_);
      removals_.clear();
      progress_.requested += count;
    }
    if (count == 0 && progress_.requested < load_.tasks) {
      worker_.write(blocking_move_);
      ++progress_.requested;
    }
  }

  void read_producer() override {
    while (next_value(producer_)) {
      progress_.accepted += batches_.front();
      batches_.pop();
    }
  }

  void read_worker() override {
    while (const auto value = next_value(worker_)) {
      if (value->type == ':') progress_.finished += value->number;
      if (value->type != '$') continue;
      count_delivery(value->bytes);
      removals_.append(remove_).append(value->bytes).append(crlf);
    }
  }

  const std::string size_line_ = fmt::format("${}\r\n", load_.size);
  const std::string multi_ = command({"MULTI"});
  const std::string exec_ = command({"EXEC"});
  const std::string move_ = command({"LMOVE", "q", "w", "RIGHT", "LEFT"});
  const std::string blocking_move_ = command({"BLMOVE", "q", "w", "RIGHT", "LEFT", "0"});
  const std::string remove_ = command({"LREM", "w", "-1"}, 1) + size_line_;  // From the old end: found at once.
  std::queue<std::int64_t> batches_;
  std::string removals_;
};

}  // namespace

std::unique_ptr<Peer> connect_to_redis(const std::string& address, const Load& load) {
  return std::make_unique<Redis>(address, load);
}

}  // namespace taskbag::bench
