#include "rpc/durable.h"

#include <fmt/core.h>

#include <charconv>

#include "client/patience.h"
#include "os/text.h"
#include "rpc/codecs.h"

namespace taskbag::rpc {

namespace {

std::string_view next_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

void check_format(std::string_view& text, std::string_view format) {
  if (next_line(text) == format) return;
  throw Error(ErrorCode::bad_input,
              fmt::format(R"(It does not start with "{}": it is something else, or from a newer taskbag.)", format));
}

// An id is the interface's queue, a slash and the task's number.
std::pair<std::string, QueueTaskId> parse_id(std::string_view id) {
  const std::size_t slash = id.rfind('/');
  QueueTaskId task = 0;
  const char* end = id.data() + id.size();
  if (slash != std::string_view::npos && slash > 0) {
    const auto [stop, fault] = std::from_chars(id.data() + slash + 1, end, task);
    if (stop == end && fault == std::errc()) return {fmt::format("{}{}", id.substr(0, slash), durable_suffix), task};
  }
  throw Error(ErrorCode::bad_input, fmt::format(R"("{}" is not the id of a durable call, such as shop::Shop/17.)", id));
}

}  // namespace

Request read_durable_call(std::string_view queue, std::string_view payload) {
  check_format(payload, "call/1");
  queue.remove_suffix(durable_suffix.size());
  return {0, queue, next_line(payload), next_line(payload), payload, forever};
}

std::string durable_result(const Request& call, const Answer& answer) {
  return fmt::format("result/1\n{}\n{}\n{}", call.codec, answer.status == Status::threw ? answer.label : "",
                     answer.body);
}

std::string Keeper::submit(const Target& target, std::string_view arguments, Duration timeout) {
  const Duration deadline = client::deadline_after(timeout);
  const std::string payload = fmt::format("call/1\n{}\n{}\n{}", target.full_name, target.codec->name(), arguments);
  taskbag::Client bag = connect(timeout);
  try {
    const QueueTaskId task = bag.put(target.queue + std::string(durable_suffix), payload, {}, deadline - os::uptime());
    return fmt::format("{}/{}", target.queue, task);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unreachable) throw Unreachable(error.what(), true);
    throw;
  }
}

std::string Keeper::collect(std::string_view id, Duration timeout, const codec::Codec& codec,
                            const Declared& exceptions) {
  const auto [queue, task] = parse_id(id);
  std::optional<std::string> stored;
  try {
    stored = await(queue, task, client::deadline_after(timeout));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unreachable) throw Unreachable(error.what(), true);
    throw;
  }
  if (!stored) throw Timeout(fmt::format("The call {} has not ended within {}.", id, os::format_duration(timeout)));

  std::string_view rest = *stored;
  std::exception_ptr thrown;
  try {
    check_format(rest, "result/1");
    const codec::Codec& stored_codec = find_codec(next_line(rest), {&codec});
    const std::string exception(next_line(rest));
    if (exception.empty()) return &stored_codec == &codec ? std::string(rest) : transcode(rest, stored_codec, codec);
    thrown = exception_from({Status::threw, exception, std::string(rest)}, exceptions, stored_codec);
  } catch (const Error& error) {
    throw CodecError(fmt::format("The result of {} cannot be decoded. {}", id, error.what()));
  }
  std::rethrow_exception(thrown);
}

void Keeper::forget(std::string_view id) {
  const auto [queue, task] = parse_id(id);
  connect({}).forget(queue, task);
}

// A connection gives up after its address's patience, but only the deadline ends this wait.
std::optional<std::string> Keeper::await(const std::string& queue, QueueTaskId task, Duration deadline) {
  for (;;) {
    taskbag::Client bag = connect(deadline - os::uptime());
    try {
      return bag.answer(queue, task, deadline - os::uptime());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unreachable || os::uptime() >= deadline) throw;
    }
    const std::scoped_lock lock(mutex_);
    client_.reset();
  }
}

// Threads that come first each try by themselves, so that none waits out another's longer timeout.
taskbag::Client Keeper::connect(Duration timeout) {
  if (!address_) throw Unsupported("This transport has nowhere to keep durable calls.");
  std::unique_lock lock(mutex_);
  if (client_) return *client_;
  lock.unlock();
  Address address = *address_;
  address.first_patience = timeout;
  try {
    taskbag::Client client(std::move(address));
    lock.lock();
    return client_ ? *client_ : client_.emplace(std::move(client));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unreachable) throw Unreachable(error.what(), false);
    throw;
  }
}

}  // namespace taskbag::rpc
