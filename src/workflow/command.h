#pragma once

#include <span>
#include <string_view>

#include "proto/model.pb.h"

namespace taskbag::workflow {

// The command of one row of a sweep. Every column that the template names is in `row`.
pb::Command expand(const pb::Template& command, std::span<const std::string_view> row);

}  // namespace taskbag::workflow
