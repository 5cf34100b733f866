#pragma once

#include <functional>

#include "proto/guardian.pb.h"
#include "taskbag/ids.h"
#include "worker/order.h"

namespace taskbag::worker {

// Stands between a worker and its guardian, to give each task its files before it runs and take them afterwards.
class Stage {
 public:
  struct Handlers {
    std::function<void(const pb::Instructions&)> to_guardian;
    std::function<void(Ticket, pb::Report::Event)> to_worker;
  };

  virtual ~Stage() = default;

  virtual void open(ClientId worker, Handlers handlers) = 0;
  // These two pass on what they are given, in their own time.
  virtual void instruct(pb::Instructions instructions) = 0;
  virtual void observe(Ticket ticket, pb::Report::Event event) = 0;

  // Adds what its cache has gained and lost since the last report, or since the server forgot.
  virtual void describe_cache(pb::Report& report) = 0;
  virtual void server_forgot() = 0;
};

}  // namespace taskbag::worker
