#include "taskbag/producer.h"

#include <algorithm>

#include "library/backend.h"

namespace taskbag {

Producer::Producer(Client& client, std::string_view queue, const PutOptions& options, std::uint64_t window)
    : broker_(client.broker_), feed_(broker_->feed(queue, options, std::max<std::uint64_t>(window, 1), nullptr)) {}

Producer::~Producer() = default;

void Producer::put(std::string_view payload) {
  library::check_payload(payload);
  feed_->put(payload);
}

void Producer::flush() { feed_->flush(); }

std::uint64_t Producer::durable() const { return feed_->durable(); }

}  // namespace taskbag
