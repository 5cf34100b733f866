#pragma once

#include <optional>

#include "os/file.h"
#include "proto/model.pb.h"

// The process that makes one attempt at an HTTP call: this program, started under another name. To its guardian it is
// a task like any other, which can be timed and killed. Its standard input is a file in memory, which holds the call
// and then the result. It prints the reply's body.
namespace taskbag::worker {

inline constexpr const char* caller_name = "taskbag-http";

// Invalid, with errno set, if there is no room for it.
os::Fd write_call(const pb::HttpCall& call);
// Once the caller has exited with 0.
std::optional<pb::Result> read_result(const os::Fd& file);

int run_caller();

}  // namespace taskbag::worker
