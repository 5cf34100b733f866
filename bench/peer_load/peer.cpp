#include "peer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "os/noise.h"

namespace taskbag::bench {

Peer::Peer(const std::string& address, const Load& load)
    : load_(load), producer_(address), worker_(address), payload_(static_cast<std::size_t>(load.size), 'x') {
  if (payload_.size() < sizeof load.tasks) throw std::invalid_argument("A payload needs 8 bytes for its number.");
}

void Peer::submit(std::int64_t count) {
  write_submits(progress_.submitted, count);
  progress_.submitted += count;
}

void Peer::start_worker() {
  working_ = true;
  write_requests();
  worker_.flush();
}

void Peer::exchange() {
  if (!exchange_within(std::chrono::seconds(30))) throw std::runtime_error("The peer does not answer.");
}

bool Peer::exchange_within(std::chrono::milliseconds patience) {
  if (working_) write_requests();
  worker_.flush();
  producer_.flush();
  std::array sockets{worker_.interest(), producer_.interest()};
  if (::poll(sockets.data(), sockets.size(), static_cast<int>(patience.count())) <= 0) return false;
  if (sockets[0].revents & ~POLLOUT) {
    worker_.receive();
    read_worker();
  }
  if (sockets[1].revents & ~POLLOUT) {
    producer_.receive();
    read_producer();
  }
  return true;
}

std::string_view Peer::payload_of(std::int64_t task) {
  os::fill_numbered_noise(payload_, static_cast<std::uint64_t>(task));
  return payload_;
}

void Peer::count_delivery(std::string_view payload) {
  if (payload != payload_of(progress_.delivered)) {
    throw std::runtime_error(fmt::format("Task {} was lost, repeated or damaged.", progress_.delivered));
  }
  ++progress_.delivered;
}

std::int64_t Peer::available() const {
  return std::clamp(progress_.accepted - load_.backlog - progress_.requested, std::int64_t{0}, load_.window);
}

}  // namespace taskbag::bench
