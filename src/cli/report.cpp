#include "cli/report.h"

#include <algorithm>
#include <map>

#include "os/text.h"
#include "view/job_view.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

constexpr std::size_t most_groups = 10;
constexpr std::uint64_t most_examples = 3;

struct Group {
  std::uint64_t count = 0;
  std::string examples;
};

// A cause that names a file, as in "missing input: a.txt", is grouped by the part before the name.
std::string kind_of(const std::string& cause) { return cause.substr(0, cause.find(": ")); }

std::string example(const pb::ResultPage::Row& row, const std::string& cause) {
  std::string text = "  " + task_label(row.step());
  if (row.result().attempt() > 1) text += ", after " + os::counted(row.result().attempt(), "attempt");
  if (cause != kind_of(cause)) text += ": " + printable(cause, 1000);
  return text + "\n" + stderr_excerpt(row.result(), "    ");
}

std::string never_run(BagClient& bag, const pb::JobSummary& job) {
  std::string text;
  if (job.counts(pb::BLOCKED) > 0) {
    text += fmt::format("\n{} blocked: a task before them is not ok\n", os::counted(job.counts(pb::BLOCKED), "task"));
  }
  if (job.counts(pb::CANCELLED) == 0) return text;
  for (const pb::ResultPage::Row& row : bag.first_tasks(job, pb::CANCELLED, 1)) {
    text += fmt::format("\n{} cancelled: {}\n", os::counted(job.counts(pb::CANCELLED), "task"),
                        cause_in_words(row.result()));
  }
  return text;
}

}  // namespace

std::string failures_by_cause(BagClient& bag, const pb::JobSummary& job) {
  std::map<std::string, Group> groups;
  if (job.counts(pb::FAILED) + job.counts(pb::TIMED_OUT) + job.counts(pb::LOST) > 0) {
    bag.for_each_result(results_of(job, {pb::FAILED, pb::TIMED_OUT, pb::LOST}), [&](const pb::ResultPage::Row& row) {
      const std::string cause = cause_in_words(row.result());
      const pb::State state = row.result().state();
      Group& group = groups[state == pb::TIMED_OUT ? cause : fmt::format("{}: {}", state_name(state), kind_of(cause))];
      if (++group.count <= most_examples) group.examples += example(row, cause);
    });
  }
  std::vector<std::pair<std::string, Group>> largest_first(groups.begin(), groups.end());
  std::ranges::sort(largest_first, [](const auto& a, const auto& b) {
    return std::tie(b.second.count, a.first) < std::tie(a.second.count, b.first);
  });
  std::string text;
  bool is_partial = groups.size() > most_groups;
  largest_first.resize(std::min(groups.size(), most_groups));
  for (const auto& [title, group] : largest_first) {
    text += fmt::format("\n{} {}\n{}", os::counted(group.count, "task"), printable(title), group.examples);
    if (group.count > most_examples)
      text += fmt::format("  and {} more\n", os::with_commas(group.count - most_examples));
    is_partial |= group.count > most_examples;
  }
  if (groups.size() > most_groups)
    text += fmt::format("\nand {}\n", os::counted(groups.size() - most_groups, "more cause"));
  text += never_run(bag, job);
  if (text.empty()) return text;
  text += "\n";
  if (is_partial) text += fmt::format("See them all with: {}\n", bag.hint("results", job));
  return text + fmt::format("Retry them with: {}\n", bag.retry_hint(job));
}

std::string closing_report(BagClient& bag, const pb::JobSummary& job) {
  std::string text = headline(job) + "\n";
  for (const std::string& note : job.notes()) text += "  " + note + "\n";
  return text + failures_by_cause(bag, job);
}

}  // namespace taskbag::cli
