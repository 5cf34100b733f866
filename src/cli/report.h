#pragma once

#include <string>

#include "cli/bag_client.h"

namespace taskbag::cli {

// The tasks that ended badly, grouped by cause, with a few examples of each. Empty if there are none.
std::string failures_by_cause(BagClient& bag, const pb::JobSummary& job);

// How the job stands, what went wrong, and what to type next.
std::string closing_report(BagClient& bag, const pb::JobSummary& job);

}  // namespace taskbag::cli
