#include "server/replica.h"

#include <fmt/core.h>

#include "server/chunks.h"

namespace taskbag::server {

namespace {

[[noreturn]] void refuse_unfit(const std::exception& fault) {
  throw Error(ErrorCode::system, fmt::format("The journal holds something that does not fit, though its checksum is "
                                             "right. Restore a backup into a new directory. The fault: {}",
                                             fault.what()));
}

void take_in(const auto& action) {
  try {
    action();
  } catch (const std::logic_error& fault) {
    refuse_unfit(fault);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::bad_input) refuse_unfit(error);
    throw;
  }
}

}  // namespace

void Replica::catch_up() {
  const auto restore = [&](pb::Piece piece) {
    snapshot_audit.check(piece);
    bag.restore(std::move(piece));
  };
  const auto apply = [&](pb::Record record) {
    snapshot_audit.check_end();
    journal_audit.check(bag, record);
    bag.apply(std::move(record));
  };
  journal->read(
      [&](std::string_view chunk) {
        bytes += chunk.size();
        take_in([&] { for_each_frame<pb::Piece>(chunk, restore); });
      },
      [&](std::string_view batch) {
        bytes += batch.size();
        take_in([&] { for_each_frame<pb::Record>(batch, apply); });
      });
  take_in([&] { snapshot_audit.check_end(); });
}

}  // namespace taskbag::server
