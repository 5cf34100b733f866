#pragma once

#include <string_view>

#include "workflow/draft.h"

namespace taskbag::gateway {

// The job that a body of POST /v1/jobs describes. It looks at no file and no variable of this machine.
// Throws an http::Refusal that names the field at fault.
workflow::Draft draft_job(std::string_view body);

}  // namespace taskbag::gateway
