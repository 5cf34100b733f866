#include "cli/local_worker.h"

#include "os/host.h"
#include "os/text.h"

namespace taskbag::cli {

LocalWorker::LocalWorker(BagClient& bag, const bag::Resources& resources) {
  worker_.emplace(loop_, bag.host().address(),
                  worker::Worker::Options{.name = os::host_name(), .resources = resources, .is_private = true});
  thread_ = bag.run_beside(loop_);
}

LocalWorker::~LocalWorker() {
  loop_.stop();
  thread_.join();
}

void check_fit(const google::protobuf::RepeatedPtrField<pb::Policy>& policies, const bag::Resources& resources) {
  for (const pb::Policy& policy : policies) {
    for (const pb::Resource& need : policy.needs()) {
      bag::Resources wanted;
      bag::Resources had;
      wanted.set(need.name(), static_cast<std::int64_t>(need.amount()));
      had.set(need.name(), resources[need.name()]);
      if (had.covers(wanted)) continue;
      const std::string amount =
          need.name() == bag::Resources::memory ? os::format_size(need.amount()) : std::to_string(need.amount());
      refuse(
          "A task needs {}, but this run has {}, and there is no server to wait on. Ask for less, or offer more "
          "with {}. Nothing was run.",
          wanted.describe(), had[need.name()] > 0 ? "only " + had.describe() : "none",
          need.name() == bag::Resources::cores ? "-j " + amount : fmt::format("--provide {}={}", need.name(), amount));
    }
  }
}

}  // namespace taskbag::cli
