#include "planner/paper/model.h"

#include "planner/ensemble.h"
#include "workflow/reader.h"

namespace taskbag::planner::paper {

Market market(Quantum quantum) {
  // The paper rates each type, and takes speeds relative to the first. It charges the same price for either quantum.
  const auto type = [&](const char* name, double rating, double price) {
    return MachineType{.name = name,
                       .speed = rating / 0.92,
                       .price = price,
                       .quantum = quantum == Quantum::per_hour ? 3'600'000 : 1000};
  };
  return {.types = {type("A", 0.92, 0.085), type("C", 4.08, 0.34), type("E", 7.05, 0.57), type("G", 15.9, 1.34),
                    type("H", 27.25, 2.68)},
          .bills_transfers = false};
}

Workflow read_workflow(const std::filesystem::path& dax, std::string name, Quantum quantum) {
  const bool is_hourly = quantum == Quantum::per_hour;
  return to_workflow(workflow::read_workflow(dax, {.files_imply_edges = false}), std::move(name),
                     {.time_factor = is_hourly ? 1000.0 : 1.0,
                      .size_factor = is_hourly ? 100.0 : 1.0,
                      .truncates = true,
                      .keeps_needs = false});
}

}  // namespace taskbag::planner::paper
