#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bag/resources.h"
#include "proto/guardian.pb.h"
#include "worker/order.h"

namespace taskbag::worker {

// What a worker has free, and which task holds which GPU.
class Slots {
 public:
  Slots() = default;
  explicit Slots(const pb::Instructions::Capacity& capacity);

  bool fits(const Order& order) const { return free_.covers(order.needs()); }
  // Returns the task's CUDA_VISIBLE_DEVICES, unless this worker has no GPUs.
  std::optional<std::string> take(const Order& order);
  void give_back(const Order& order);

 private:
  struct Gpu {
    std::string id;
    std::optional<Ticket> holder;
  };

  bag::Resources free_;
  std::vector<Gpu> gpus_;
};

}  // namespace taskbag::worker
