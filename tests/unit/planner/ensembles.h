#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "planner/search.h"

// Problems for the planner's tests.
namespace taskbag::planner {

// Draws a number below its argument.
using Draw = std::function<std::uint32_t(std::size_t)>;

// Inside a property, which then shrinks it.
inline std::uint32_t any_below(std::size_t bound) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, static_cast<std::uint32_t>(bound)));
}

template <typename Value>
Value any_of(std::initializer_list<Value> values) {
  return values.begin()[any_below(values.size())];
}

inline Workflow workflow_of(const std::vector<Millis>& works, std::vector<Workflow::Edge> edges = {}) {
  Workflow workflow{.name = "flow", .edges = std::move(edges)};
  for (const Millis work : works) workflow.tasks.push_back({.id = std::to_string(workflow.tasks.size()), .work = work});
  return workflow;
}

// The fast type takes a quarter of the time at six times the price.
inline Market slow_and_fast() {
  return {.types = {{.name = "slow", .speed = 1, .price = 1, .bandwidth = 1},
                    {.name = "fast", .speed = 4, .price = 6, .bandwidth = 1}},
          .bills_transfers = false};
}

inline Workflow draw_workflow(std::uint32_t tasks, const Draw& below) {
  std::vector<Millis> works;
  std::vector<Workflow::Edge> edges;
  // Numbered from the exits in half of them, so that nothing can rely on parents coming first.
  const bool is_reversed = below(2) == 1;
  for (TaskIndex task = 0; task < tasks; ++task) {
    works.push_back(below(8) == 7 ? 0 : 1 + below(5000));
    for (TaskIndex other = 0; other < task; ++other) {
      if (below(task + 2) < task) continue;
      const double bytes = below(3) == 0 ? 0 : below(1500);
      edges.push_back(is_reversed ? Workflow::Edge{task, other, bytes} : Workflow::Edge{other, task, bytes});
    }
  }
  return workflow_of(works, edges);
}

// Every task fits the last type.
inline Problem any_problem() {
  Market market{.bills_transfers = any_below(2) == 1};
  for (std::uint32_t count = 1 + any_below(3); count > 0; --count) {
    market.types.push_back({.name = std::to_string(count),
                            .cores = any_of({1U, 2U, 3U, 4U}),
                            .memory = any_of({0U, 8U, 12U}),
                            .speed = any_of({1.0, 0.7, 2.5, 4.0}),
                            .price = any_of({1.0, 0.34, 2.68, 0.0}),
                            .quantum = any_of({1000, 1, 4000, 60'000}),
                            .minimum = any_of({0, 0, 2500}),
                            .boot = any_of({0, 300, 2000}),
                            .bandwidth = any_of({1.0, 0.8, 30.0}),
                            .available = any_of({1000U, 1000U, 1U, 2U, count == 1 ? 3U : 0U})});
  }
  const MachineType& last = market.types.back();
  std::vector<Workflow> workflows;
  for (std::uint32_t count = 1 + any_below(3); count > 0; --count) {
    for (Workflow::Task& task : workflows.emplace_back(draw_workflow(1 + any_below(7), any_below)).tasks) {
      if (any_below(4) == 3) task.cores = 1 + any_below(last.cores);
      if (any_below(4) == 3) task.memory = any_below(last.memory == 0 ? 20 : last.memory + 1);
    }
  }
  return {std::move(workflows), std::move(market)};
}

}  // namespace taskbag::planner
