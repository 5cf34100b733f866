#include "cli/progress_line.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "os/clock.h"
#include "os/text.h"
#include "view/job_view.h"

namespace taskbag::cli {

namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t bar_width = 20;

pb::JobSummary sum_of(std::span<const pb::JobSummary> jobs) {
  pb::JobSummary all;
  all.set_name(jobs.size() == 1 ? jobs.front().name() : os::counted(jobs.size(), "job"));
  all.mutable_counts()->Resize(pb::State_ARRAYSIZE, 0);
  for (const pb::JobSummary& job : jobs) {
    all.set_total(all.total() + job.total());
    for (int state = 0; state < job.counts_size(); ++state)
      all.set_counts(state, all.counts(state) + job.counts(state));
  }
  return all;
}

}  // namespace

ProgressLine::ProgressLine(Console& console) : console_(console), start_(os::uptime()), next_plain_line_(start_ + 1s) {}

void ProgressLine::update(std::span<const pb::JobSummary> jobs) {
  std::set<std::string> notes;
  for (const pb::JobSummary& job : jobs) {
    // Their counts change as tasks become ready, which is no news.
    for (const std::string& note : job.notes()) {
      const std::string gist = job.name() + note.substr(std::min(note.size(), note.find_first_not_of("0123456789,")));
      if (notes.insert(gist).second && !notes_.contains(gist)) console_.notice(job.name() + ": " + note);
    }
  }
  notes_ = std::move(notes);

  const pb::JobSummary all = sum_of(jobs);
  const Mark now{os::uptime(), all.total() - all.counts(pb::WAITING) - all.counts(pb::RUNNING)};
  if (all.total() == 0) return;
  const std::string text =
      fmt::format("{}/{} done: {}; {}{}", os::with_commas(now.ended), os::with_commas(all.total()),
                  counts_in_words(all), os::format_duration(now.time - start_), estimate(all, now));
  if (console_.has_status_line()) {
    const std::string filled(now.ended * bar_width / all.total(), '#');
    console_.show_status(fmt::format("{} [{:<{}}] {}", all.name(), filled, bar_width, text));
  } else if (now.time >= next_plain_line_ && now.ended < all.total() && now.ended != ended_when_printed_) {
    console_.say(fmt::format("{}: {}\n", all.name(), text));
    ended_when_printed_ = now.ended;
    next_plain_line_ = now.time + std::min<Duration>(now.time - start_, 1min);
  }
}

// From the pace at which tasks have ended since the first one started.
std::string ProgressLine::estimate(const pb::JobSummary& all, Mark now) {
  if (!first_ || now.ended < latest_.ended || (all.counts(pb::RUNNING) == 0 && now.ended == first_->ended)) {
    first_ = latest_ = now;
  }
  if (now.ended != latest_.ended) latest_ = now;
  if (latest_.ended == first_->ended) return {};
  const double share_left =
      static_cast<double>(all.total() - now.ended) / static_cast<double>(now.ended - first_->ended);
  const Duration left =
      std::chrono::duration_cast<Duration>((latest_.time - first_->time) * share_left) - (now.time - latest_.time);
  return left <= 0s ? "" : ", about " + os::format_duration(std::chrono::ceil<std::chrono::seconds>(left)) + " left";
}

}  // namespace taskbag::cli
