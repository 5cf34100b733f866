#include "server/replica.h"

#include "server/chunks.h"

namespace taskbag::server {

void Replica::catch_up() {
  journal->read(
      [&](std::string_view chunk) {
        bytes += chunk.size();
        for_each_frame<pb::Piece>(chunk, [&](pb::Piece piece) { bag.restore(std::move(piece)); });
      },
      [&](std::string_view batch) {
        bytes += batch.size();
        for_each_frame<pb::Record>(batch, [&](pb::Record record) { bag.apply(std::move(record)); });
      });
}

}  // namespace taskbag::server
