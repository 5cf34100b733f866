#include "server/idempotency.h"

#include <fmt/core.h>

#include "os/hash.h"
#include "os/text.h"
#include "server/context.h"

namespace taskbag::server {

namespace {

std::uint64_t hash_of_write(pb::Request write, std::uint64_t seed) {
  write.clear_id();
  write.clear_answered();
  write.clear_age();
  write.clear_after();
  return os::hash(write.SerializeAsString(), seed);
}

}  // namespace

RequestKey::RequestKey(const pb::Request& request, std::uint64_t staged) : name_(request.key()) {
  check_name("key", name_);
  keyed_.set_high(os::hash(name_, 1));
  keyed_.set_low(os::hash(name_));
  keyed_.set_body(request.body() != 0 ? request.body() : hash_of_write(request, staged));
}

std::optional<std::uint64_t> RequestKey::answer(const Ledger& ledger) const {
  const bag::Keys::Entry* entry = ledger.bag().keys().find(keyed_.high(), keyed_.low(), ledger.now());
  if (entry == nullptr) return std::nullopt;
  if (entry->body == keyed_.body()) return entry->answer;
  throw Error(ErrorCode::conflict,
              fmt::format(R"(The key "{}" was used for something else within the last {}. Nothing was stored. )"
                          "Choose another key.",
                          name_, os::format_duration(limits::key_lifetime)));
}

void RequestKey::keep(Ledger& ledger, std::uint64_t answer) const {
  pb::Record record;
  *record.mutable_keyed() = keyed_;
  record.mutable_keyed()->set_answer(answer);
  ledger.record(std::move(record));
}

}  // namespace taskbag::server
