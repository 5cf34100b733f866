#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cluster/config.h"

namespace taskbag::cluster {

// Enters a node in the list of a bag in someone else's etcd, waiting for that as long as it takes. It then fills in the
// nodes, and writes the directory's files. `earlier` is what the directory held, whose bag this must be.
void enlist(Config& config, const std::optional<Config>& earlier,
            const std::function<void(const std::string&)>& on_notice);

}  // namespace taskbag::cluster
