#include "http/exchange.h"

#include "http/connection.h"

namespace taskbag::http {

std::shared_ptr<Connection> Exchange::open() const {
  std::shared_ptr<Connection> connection = connection_.lock();
  return connection && connection->owes_answer(serial_) ? connection : nullptr;
}

bool Exchange::is_receiving() const {
  const auto connection = open();
  return connection && connection->is_receiving();
}

void Exchange::respond(const Response& response) const {
  if (const auto connection = open()) connection->respond(response);
}

void Exchange::begin(const Response& response) const {
  if (const auto connection = open()) connection->begin(response);
}

void Exchange::write(std::string_view piece) const {
  if (const auto connection = open()) connection->write(piece);
}

void Exchange::end() const {
  if (const auto connection = open()) connection->end();
}

void Exchange::when_drained(std::function<void()> callback) const {
  if (const auto connection = open()) connection->when_drained(std::move(callback));
}

void Exchange::when_gone(std::function<void()> callback) const {
  if (const auto connection = open()) connection->when_gone(std::move(callback));
}

}  // namespace taskbag::http
