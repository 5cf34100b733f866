#include "view/job_view.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>

#include "os/clock.h"
#include "os/text.h"
#include "view/layout.h"

namespace taskbag::inline view {

namespace {

constexpr std::array states{pb::OK,      pb::FAILED,    pb::TIMED_OUT, pb::LOST,
                            pb::BLOCKED, pb::CANCELLED, pb::RUNNING,   pb::WAITING};
constexpr std::size_t excerpt_lines = 4;

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

// Names are in lower case, and the values of one that is repeated are joined, as HTTP defines it.
Json reply_json(const pb::HttpReply& reply) {
  std::map<std::string, std::string> joined;
  for (const std::string& line : reply.headers()) {
    const std::size_t colon = std::min(line.find(':'), line.size());
    const auto [entry, is_new] = joined.try_emplace(boost::algorithm::to_lower_copy(line.substr(0, colon)));
    entry->second +=
        (is_new ? "" : ", ") + line.substr(std::min(line.find_first_not_of(" \t", colon + 1), line.size()));
  }
  Json headers = Json::object();
  for (const auto& [name, value] : joined) headers.set(name, value);
  return Json::object().set("status", reply.status()).set("headers", headers).set("body", Json::payload(reply.body()));
}

}  // namespace

std::string_view state_name(pb::State state) {
  static constexpr std::array<std::string_view, pb::State_ARRAYSIZE> names{
      "waiting", "running", "ok", "failed", "timed_out", "lost", "blocked", "cancelled"};
  return names.at(state);
}

bool all_ok(std::span<const pb::JobSummary> jobs) {
  return std::ranges::all_of(jobs, [](const pb::JobSummary& job) { return job.counts(pb::OK) == job.total(); });
}

std::string counts_in_words(const pb::JobSummary& job) {
  std::string words;
  for (const pb::State state : states) {
    if (job.counts(state) == 0) continue;
    words += fmt::format("{}{} {}", words.empty() ? "" : ", ", os::with_commas(job.counts(state)), state_name(state));
    if (state == pb::OK && job.kept() > 0) words += fmt::format(" ({} kept)", os::with_commas(job.kept()));
  }
  std::ranges::replace(words, '_', ' ');
  return words;
}

Duration time_taken(const pb::JobSummary& job) {
  return (job.ended() != 0 ? from_micros(job.ended()) : os::now()) - from_micros(job.submitted());
}

std::string headline(const pb::JobSummary& job) {
  if (job.total() == 0) return job.name() + ": no tasks.";
  return fmt::format("{}: {}, of {} {} {}.", job.name(), counts_in_words(job), os::counted(job.total(), "task"),
                     job.ended() != 0 ? "in" : "after", os::format_duration(time_taken(job)));
}

Json job_json(const pb::JobSummary& job) {
  Json entry = Json::object();
  entry.set("name", job.name()).set("id", job.id()).set("total", job.total());
  for (const pb::State state : states) entry.set(state_name(state), job.counts(state));
  entry.set("kept", job.kept()).set("submitted", Json::time(job.submitted())).set("ended", Json::time(job.ended()));
  entry.set("share", job.share()).set("projected_end", Json::time(job.projected_end()));
  return entry.set("notes", Json::array_of(job.notes()));
}

Json jobs_json(std::span<const pb::JobSummary> jobs) {
  Json list = Json::array();
  for (const pb::JobSummary& job : jobs) list.add(job_json(job));
  return Json::object().set("jobs", list);
}

std::string task_label(const pb::Step& step) {
  std::string params;
  for (const pb::Parameter& param : step.params()) {
    const std::string pair = param.name() + "=" + param.value();
    if (step.id().find(pair) == std::string::npos) params += (params.empty() ? "" : ", ") + printable(pair, 100);
  }
  return "task " + printable(step.id()) + (params.empty() ? "" : " (" + printable(params, 400) + ")");
}

std::string cause_in_words(const pb::Result& result) {
  if (result.state() == pb::OK) return {};
  if (!result.detail().empty()) return result.detail();
  if (result.state() == pb::LOST) return "its worker was lost";
  if (result.state() != pb::CANCELLED) return {};
  switch (result.cause()) {
    case pb::EXPIRED:
      return "the job expired";
    case pb::TOO_MANY_FAILURES:
      return "the job had as many failures as --max-failures allows";
    case pb::RUN_ENDED:
      return "the taskbag run that owned the job ended";
    default:
      return "the job was cancelled";
  }
}

std::string stderr_excerpt(const pb::Result& result, std::string_view indent) {
  std::deque<std::string_view> lines;
  for (std::string_view rest = result.tail(); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    if (!line.empty()) lines.push_back(line);
    if (lines.size() > excerpt_lines) lines.pop_front();
  }
  std::string excerpt;
  for (const std::string_view line : lines) excerpt += fmt::format("{}| {}\n", indent, printable(line, 600));
  return excerpt;
}

Json task_json(const pb::ResultPage::Row& row) {
  const pb::Result& result = row.result();
  Json params = Json::object();
  for (const pb::Parameter& param : row.step().params()) params.set(param.name(), param.value());
  Json task = Json::object();
  task.set("task", row.step().id()).set("params", params).set("state", state_name(result.state()));
  task.set("exit", result.has_exit() ? Json(result.exit()) : Json()).set("attempts", result.attempt());
  task.set("started", Json::time(result.started())).set("ended", Json::time(result.ended()));
  task.set("peak_memory", result.peak_memory() != 0 ? Json(result.peak_memory()) : Json());
  task.set("worker", or_null(result.worker())).set("cause", or_null(cause_in_words(result)));
  task.set("kept", result.origin_job() != 0);
  if (result.has_reply()) task.set("reply", reply_json(result.reply()));
  return task;
}

}  // namespace taskbag::inline view
