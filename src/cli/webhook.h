#pragma once

#include <string>
#include <vector>

#include "cli/bag_client.h"

namespace taskbag::cli {

// A line on how the job's latest webhook stands. Empty if there has been none.
std::string webhook_in_words(BagClient& bag, const pb::JobSummary& job);

// Stays a while for the webhooks that only this command's own worker can deliver, and says what became of each.
void see_webhooks_off(Console& console, BagClient& bag, const std::vector<pb::JobSummary>& jobs, bool is_quiet);

}  // namespace taskbag::cli
