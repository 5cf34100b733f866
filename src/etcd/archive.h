#pragma once

#include <memory>

#include "etcd/client.h"
#include "etcd/parts.h"
#include "store/archive.h"

namespace taskbag::etcd {

// Finished jobs in etcd, where every server finds them. Each write is durable at once, and is refused once `reign` has
// ended. Calls also throw `unreachable`.
std::unique_ptr<store::Archive> open_archive(Place place, Fence reign);

}  // namespace taskbag::etcd
