#pragma once

#include <string>
#include <vector>

#include "cli/step_history.h"

namespace taskbag::cli {

// Why each step of a workflow must run. It is empty for those whose results stay in `last`, which loses the others.
// Unless `is_resumed`, a step without declared outputs always runs.
std::vector<std::string> judge_steps(const bag::Job& job, Kept& last, bool is_resumed);

// Why a step runs, also where the job does not say.
std::string why_it_runs(const pb::Step& step);
// As a shell would read it, or a call's method and URL.
std::string command_in_words(const pb::Command& command);

// A few lines that group the reasons, with some examples.
std::string reasons_in_brief(const bag::Job& job, const std::vector<std::string>& reasons);

}  // namespace taskbag::cli
