#include "library/backend.h"

#include <fmt/core.h>

#include "client/bag_backend.h"
#include "os/text.h"
#include "rabbit/backend.h"
#include "taskbag/limits.h"

namespace taskbag::library {

const client::Backend& backend_for(const Address& address) {
  return address.broker.empty() ? client::bag_backend : rabbit::backend;
}

void check_payload(std::string_view payload) {
  if (payload.size() <= limits::payload_bytes) return;
  throw Error(ErrorCode::bad_input,
              fmt::format("A task can have at most {}. Put its data in a file, and send the name.",
                          os::format_size(limits::payload_bytes)));
}

Error lack_of_answer(std::string_view queue, const Listed& task) {
  const std::string subject = fmt::format(R"(Task {} of the queue "{}")", task.id, queue);
  if (task.stage == Stage::dead) return {ErrorCode::dead, fmt::format("{} is dead: {}", subject, task.content)};
  if (task.stage == Stage::unknown) return {ErrorCode::unknown_name, subject + " has never been put."};
  return {ErrorCode::expired,
          fmt::format("{} has no answer: it left none, or was purged, or its answer was collected or is older than {}.",
                      subject, os::format_duration(limits::answer_lifetime))};
}

}  // namespace taskbag::library
