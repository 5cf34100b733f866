#pragma once

#include <span>
#include <string>
#include <string_view>

#include "proto/wire.pb.h"
#include "taskbag/units.h"
#include "view/json.h"

// Jobs and tasks, in words and in JSON.
namespace taskbag::inline view {

std::string_view state_name(pb::State state);
bool all_ok(std::span<const pb::JobSummary> jobs);

// "96 ok, 3 failed, 1 timed out"
std::string counts_in_words(const pb::JobSummary& job);
// "sim: 96 ok, 4 failed, of 100 tasks in 2.1s."
std::string headline(const pb::JobSummary& job);
Duration time_taken(const pb::JobSummary& job);
Json job_json(const pb::JobSummary& job);
Json jobs_json(std::span<const pb::JobSummary> jobs);

// "task 7 (alpha=0.1, seed=3)"
std::string task_label(const pb::Step& step);
// Why an attempt was not ok, or a task was cancelled. Otherwise empty.
std::string cause_in_words(const pb::Result& result);
// The last lines of its stderr, each indented and marked.
std::string stderr_excerpt(const pb::Result& result, std::string_view indent);
Json task_json(const pb::ResultPage::Row& row);

}  // namespace taskbag::inline view
