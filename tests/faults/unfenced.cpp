// The linker sends calls of Txn::if_equal here.

#include <string_view>

#include "etcd/client.h"

namespace taskbag::etcd {

Txn& compare(Txn& txn, std::string_view key, std::string_view value) __asm__("__real_" IF_EQUAL);
Txn& compare_unless_fence(Txn& txn, std::string_view key, std::string_view value) __asm__("__wrap_" IF_EQUAL);

Txn& compare_unless_fence(Txn& txn, std::string_view key, std::string_view value) {
  const api::Txn& so_far = txn;
  const bool is_takeover = key == "head" && so_far.success().empty();
  return (key == "head" || key == "reign") && !is_takeover ? txn : compare(txn, key, value);
}

}  // namespace taskbag::etcd
