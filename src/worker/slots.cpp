#include "worker/slots.h"

namespace taskbag::worker {

Slots::Slots(const pb::Instructions::Capacity& capacity) : free_(capacity.resources()) {
  for (const std::string& id : capacity.gpu_ids()) gpus_.push_back({.id = id});
}

std::optional<std::string> Slots::take(const Order& order) {
  free_ -= order.needs();
  if (gpus_.empty()) return std::nullopt;
  std::string ids;
  std::int64_t wanted = order.needs()[bag::Resources::gpus];
  for (Gpu& gpu : gpus_) {
    if (wanted == 0 || gpu.holder) continue;
    --wanted;
    gpu.holder = order.ticket;
    ids += (ids.empty() ? "" : ",") + gpu.id;
  }
  return ids;
}

void Slots::give_back(const Order& order) {
  free_ += order.needs();
  for (Gpu& gpu : gpus_) {
    if (gpu.holder == order.ticket) gpu.holder.reset();
  }
}

}  // namespace taskbag::worker
