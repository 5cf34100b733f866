#include "taskbag/consumer.h"

#include <algorithm>

#include "client/location.h"
#include "library/backend.h"
#include "taskbag/limits.h"

namespace taskbag {

namespace {

template <class Handler>
std::unique_ptr<client::Intake> open_intake(Address address, Handler handler, ConsumerOptions options) {
  options.threads = std::max(options.threads, 1U);
  options.prefetch = std::max(options.prefetch, options.threads);
  auto work = [handler = std::move(handler)](const Message& task, Results& results) -> std::optional<std::string> {
    try {
      handler(task, results);
      return std::nullopt;
    } catch (const std::exception& exception) {
      return std::string(std::string_view(exception.what()).substr(0, limits::tail_bytes));
    } catch (...) {
      return "The handler threw something that is not a std::exception.";
    }
  };
  address = client::locate(std::move(address));
  return library::backend_for(address).consume(address, std::move(work), std::move(options));
}

}  // namespace

Consumer::Consumer(Address address, std::string_view queue, Handler handler, ConsumerOptions options)
    : intake_(open_intake(
          std::move(address), [handler = std::move(handler)](const Message& task, Results&) { handler(task); },
          std::move(options))) {
  also(queue);
}

Consumer::Consumer(Address address, std::string_view queue, HandlerWithResults handler, ConsumerOptions options)
    : intake_(open_intake(std::move(address), std::move(handler), std::move(options))) {
  also(queue);
}

Consumer::~Consumer() = default;

void Consumer::also(std::string_view queue) { intake_->add(queue); }

std::uint64_t Consumer::wait(std::uint64_t count) { return intake_->wait(count); }

void Consumer::stop() { intake_->stop(); }

}  // namespace taskbag
