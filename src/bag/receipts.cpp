#include "bag/receipts.h"

#include "taskbag/limits.h"

namespace taskbag::bag {

Receipts::Client& Receipts::touch(ClientId id, Time time) {
  Client& client = clients_[id];
  by_age_.erase({std::exchange(client.last_write, time), id});
  by_age_.emplace(time, id);
  return client;
}

void Receipts::add(const pb::Record::Receipt& receipt, Time now) {
  auto& answers = touch(ClientId{receipt.client()}, now).answers;
  answers.erase(answers.begin(), answers.lower_bound(receipt.answered()));
  answers[receipt.request()] = receipt.answer();
}

void Receipts::drop(ClientId client) {
  if (const auto dropped = clients_.extract(client)) by_age_.erase({dropped.mapped().last_write, client});
}

void Receipts::advance(Time now) {
  while (!by_age_.empty() && by_age_.begin()->first + limits::receipt_lifetime < now) drop(by_age_.begin()->second);
}

std::optional<std::uint64_t> Receipts::answer(ClientId client, std::uint64_t request) const {
  const auto found = clients_.find(client);
  if (found == clients_.end()) return std::nullopt;
  const auto answer = found->second.answers.find(request);
  return answer == found->second.answers.end() ? std::nullopt : std::optional(answer->second);
}

void Receipts::save(Snapshot& snapshot) const {
  for (const auto& [id, client] : clients_) {
    pb::Piece piece;
    pb::Piece::Receipts& image = *piece.mutable_receipts();
    image.set_client(number(id));
    image.set_time(to_micros(client.last_write));
    for (const auto& [request, answer] : client.answers) {
      image.add_answers(request);
      image.add_answers(answer);
    }
    add_piece(snapshot, std::move(piece));
  }
}

void Receipts::restore(const pb::Piece::Receipts& image) {
  Client& client = touch(ClientId{image.client()}, from_micros(image.time()));
  for (int index = 0; index + 1 < image.answers_size(); index += 2) {
    client.answers[image.answers(index)] = image.answers(index + 1);
  }
}

}  // namespace taskbag::bag
