#include "cluster/standby.h"

#include "etcd/upkeep.h"
#include "taskbag/error.h"

namespace taskbag::cluster {

using namespace std::chrono_literals;

// Reading in steps costs etcd less than a watch does under load, and etcd 3.4's watches can lose events.
Standby::Standby(const NodeOptions& options, Handlers handlers)
    : options_(options), handlers_(std::move(handlers)), routine_(50ms, [this] { return step(); }) {}

void Standby::stand(std::optional<Candidacy> candidacy) {
  const std::scoped_lock lock(candidacy_mutex_);
  if (candidacy && !candidacy_) routine_.hurry();
  candidacy_ = candidacy;
}

std::pair<bag::Snapshot, journal::Sequence> Standby::snapshot() {
  const std::unique_lock lock(replica_mutex_, 200ms);
  if (!lock || journal_ == nullptr) throw Error(ErrorCode::unreachable, "This node is catching up with the journal.");
  return {replica_.bag.snapshot(), journal_->sequence()};
}

std::optional<bag::IdSet> Standby::forgotten_jobs() {
  const std::unique_lock lock(replica_mutex_, 5ms);
  return lock ? std::optional(replica_.bag.forgotten_jobs()) : std::nullopt;
}

server::Replica Standby::take_replica() {
  const std::scoped_lock lock(replica_mutex_);
  journal_ = nullptr;
  return std::move(replica_);
}

void Standby::start_afresh() {
  auto journal = std::make_unique<etcd::Journal>(options_.etcd, options_.server.node);
  journal_ = journal.get();
  replica_ = {.journal = std::move(journal)};
}

bool Standby::step() {
  const std::scoped_lock lock(replica_mutex_);
  try {
    if (!follow()) return true;
    handlers_.on_won();
  } catch (const std::exception&) {
    handlers_.on_failure(std::current_exception());
  }
  return false;
}

// True once it has taken over.
bool Standby::follow() {
  try {
    if (journal_ == nullptr) start_afresh();
    if (std::exchange(must_reclaim_, false)) etcd::reclaim_space(journal_->client().place());
    replica_.catch_up();
    options_.aim(journal_->client(), journal_->view().nodes);
    handlers_.on_view(journal_->view(), journal_->sequence());
    if (!is_to_take_over()) return false;
    replica_.take_over();
    return true;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::system || error.code() == ErrorCode::bad_input) throw;
    if (error.code() == ErrorCode::expired) start_afresh();
    must_reclaim_ = error.code() == ErrorCode::full;
    handlers_.on_trouble(error.what());
    return false;
  }
}

bool Standby::is_to_take_over() {
  const std::scoped_lock lock(candidacy_mutex_);
  const etcd::Journal::View& view = journal_->view();
  return candidacy_ && candidacy_->epoch == view.reign.epoch() &&
         view.pulse <= candidacy_->pulse.value_or(view.pulse) + 1;
}

}  // namespace taskbag::cluster
