#pragma once

#include <cstdint>
#include <optional>

#include "proto/wire.pb.h"
#include "server/ledger.h"

namespace taskbag::server {

// The idempotency key of one request.
class RequestKey {
 public:
  // `staged` is a hash of the parts that came ahead of the request.
  RequestKey(const pb::Request& request, std::uint64_t staged);

  // What the first write with this key was answered. Throws `conflict` if that had another body.
  std::optional<std::uint64_t> answer(const Ledger& ledger) const;
  void keep(Ledger& ledger, std::uint64_t answer) const;

 private:
  std::string name_;
  pb::Record::Keyed keyed_;
};

}  // namespace taskbag::server
