#include "etcd/upkeep.h"

#include "taskbag/error.h"

namespace taskbag::etcd {

namespace {

using namespace std::chrono_literals;

api::StatusResponse status_of(Client& client) {
  api::StatusResponse status;
  client.call("Maintenance/Status", api::Empty(), status);
  return status;
}

void compact(Client& client, std::int64_t revision, bool waits) {
  api::Compaction compaction;
  compaction.set_revision(revision);
  compaction.set_physical(waits);
  try {
    api::Empty done;
    client.call("KV/Compact", compaction, done, waits ? 1min : 1s);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::conflict) throw;  // Else someone has compacted further already.
  }
}

}  // namespace

bool Upkeep::step() {
  constexpr std::int64_t revisions_worth_it = 1000;
  constexpr std::int64_t bytes_worth_it = 16 * MiB;
  // A member that is cut off still gives its status, which stands still. A read moves on to one that is not.
  client_.commit(Txn(client_).get("head"));
  const api::StatusResponse status = status_of(client_);
  const bool has_room = static_cast<std::uint64_t>(status.db_size_in_use()) < client_.place().quota / 2;
  size_ = std::min(size_, status.db_size_in_use());
  const bool is_due =
      seen_ - compacted_ > revisions_worth_it || status.db_size_in_use() - size_ > bytes_worth_it || !has_room;
  if (is_due && seen_ > compacted_) {
    compact(client_, compacted_ = seen_, false);
    size_ = status.db_size_in_use();
  }
  seen_ = status.header().revision();
  return has_room;
}

void reclaim_space(const Place& place) {
  Client client(place);
  compact(client, status_of(client).header().revision(), true);
  api::Empty done;
  for (const std::string& url : place.urls) {
    try {
      Client({{url}, place.tls}).call("Maintenance/Defragment", api::Empty(), done, 1min);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unreachable) throw;
    }
  }
  api::AlarmResponse raised;
  client.call("Maintenance/Alarm", api::Alarm(), raised);
  for (const api::AlarmResponse::Raised& alarm : raised.alarms()) {
    if (alarm.alarm() != api::Alarm::NOSPACE) continue;
    api::Alarm disarm;
    disarm.set_action(api::Alarm::DEACTIVATE);
    disarm.set_member_id(alarm.member_id());
    disarm.set_alarm(alarm.alarm());
    client.call("Maintenance/Alarm", disarm, done);
  }
}

}  // namespace taskbag::etcd
