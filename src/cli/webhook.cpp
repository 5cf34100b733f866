#include "cli/webhook.h"

#include "cli/job_watch.h"
#include "server/webhooks.h"
#include "view/job_view.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

using namespace std::chrono_literals;

constexpr Duration patience = 30s;

std::optional<pb::JobSummary> delivery_of(BagClient& bag, const pb::JobSummary& job) {
  return bag.newest_named(server::delivery_name(JobId{job.id()}));
}

std::string in_words(BagClient& bag, const pb::JobSummary& job, const pb::JobSummary& delivery) {
  if (all_ok({&delivery, 1})) return fmt::format("{}: its webhook was delivered.\n", job.name());
  const std::string cause = cause_in_words(bag.find_task(delivery, "1").result());
  const bool has_ended = delivery.ended() != 0;
  return fmt::format(
      "{}: its webhook {}{}. {} it with: {}\n", job.name(), has_ended ? "was not delivered" : "has yet to be delivered",
      cause.empty() ? "" : " (" + printable(cause, 1000) + ")", has_ended || !bag.has_daemon() ? "Send" : "Follow",
      bag.hint(has_ended || !bag.has_daemon() ? "retry" : "wait", delivery));
}

void await(Console& console, BagClient& bag, const std::vector<std::uint64_t>& deliveries) {
  JobWatch watch(bag, deliveries, false);
  bool is_late = false;
  net::Timer notice(bag.loop(), [&] { console.notice("Waiting up to 30s to deliver the webhook."); });
  net::Timer deadline(bag.loop(), [&] {
    is_late = true;
    watch.wake();
  });
  notice.after(2s);
  deadline.after(patience);
  while (!watch.all_ended() && !is_late) watch.wait();
}

}  // namespace

std::string webhook_in_words(BagClient& bag, const pb::JobSummary& job) {
  const auto delivery = delivery_of(bag, job);
  return delivery ? in_words(bag, job, *delivery) : "";
}

void see_webhooks_off(Console& console, BagClient& bag, const std::vector<pb::JobSummary>& jobs, bool is_quiet) {
  std::vector<std::uint64_t> owned;
  for (const pb::JobSummary& job : jobs) {
    if (const auto delivery = delivery_of(bag, job); delivery && delivery->is_owned()) owned.push_back(delivery->id());
  }
  if (!owned.empty()) await(console, bag, owned);
  for (const pb::JobSummary& job : jobs) {
    const auto delivery = delivery_of(bag, job);
    if (!delivery) continue;
    const bool is_well = all_ok({&*delivery, 1}) || (delivery->ended() == 0 && bag.has_daemon());
    if (!is_quiet || !is_well) console.say(in_words(bag, job, *delivery));
  }
}

}  // namespace taskbag::cli
