#include "worker/leases.h"

#include <set>
#include <tuple>

#include "taskbag/units.h"

namespace taskbag::worker {

namespace {

constexpr std::size_t report_bytes = 1 * MiB;
constexpr std::size_t event_overhead = 200;  // What an event takes in memory, beyond its encoding.

auto key(const pb::Attempt& attempt) { return std::tuple(attempt.job(), attempt.task(), attempt.attempt()); }

}  // namespace

Ticket Leases::add(const pb::Attempt& attempt) {
  attempts_.emplace_hint(attempts_.end(), next_ticket_, attempt);
  return next_ticket_++;
}

pb::Leases Leases::list() const {
  pb::Leases leases;
  for (const auto& [ticket, attempt] : attempts_) *leases.add_tasks() = attempt;
  return leases;
}

std::vector<Ticket> Leases::forget(const google::protobuf::RepeatedPtrField<pb::Attempt>& attempts) {
  std::vector<Ticket> tickets;
  if (attempts.empty()) return tickets;
  std::set<decltype(key(attempts[0]))> outdated;
  for (const pb::Attempt& attempt : attempts) outdated.insert(key(attempt));
  for (const auto& [ticket, attempt] : attempts_) {
    if (outdated.contains(key(attempt))) tickets.push_back(ticket);
  }
  for (const Ticket ticket : tickets) attempts_.erase(ticket);
  remove_forgotten_events();
  return tickets;
}

void Leases::forget_returned() {
  for (const Entry& entry : events_) {
    if (entry.event.has_returned()) attempts_.erase(entry.ticket);
  }
  remove_forgotten_events();
}

void Leases::record(Ticket ticket, pb::Report::Event event) {
  if (!attempts_.contains(ticket)) return;
  const std::size_t bytes = event.ByteSizeLong() + event_overhead;
  bytes_ += bytes;
  events_.push_back({.ticket = ticket, .event = std::move(event), .bytes = bytes});
}

void Leases::give_back(Ticket ticket) {
  const pb::Attempt& attempt = attempts_.at(ticket);
  pb::Report::Event event;
  event.set_job(attempt.job());
  event.mutable_returned()->set_task(attempt.task());
  event.mutable_returned()->set_attempt(attempt.attempt());
  record(ticket, std::move(event));
}

pb::Report Leases::next_report() {
  pb::Report report;
  std::size_t bytes = 0;
  for (Entry& entry : events_) {
    bytes += entry.bytes;
    if (bytes > report_bytes && !report.events().empty()) break;
    entry.sent = true;
    *report.add_events() = entry.event;
  }
  return report;
}

void Leases::report_taken() {
  for (; !events_.empty() && events_.front().sent; events_.pop_front()) {
    const Entry& entry = events_.front();
    bytes_ -= entry.bytes;
    if (entry.event.has_ended() || entry.event.has_returned()) attempts_.erase(entry.ticket);
  }
}

void Leases::remove_forgotten_events() {
  std::erase_if(events_, [&](const Entry& entry) { return !attempts_.contains(entry.ticket); });
  bytes_ = 0;
  for (const Entry& entry : events_) bytes_ += entry.bytes;
}

}  // namespace taskbag::worker
