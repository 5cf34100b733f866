#pragma once

#include "drafts.h"
#include "workflow/reader.h"

// Reads workflows from text, and describes the jobs that they make.
namespace taskbag::workflow {

struct Drafted {
  pb::Step step;
  pb::Policy policy;
  std::vector<std::uint32_t> parents;
};

inline std::vector<Drafted> tasks_of(const Draft& draft) {
  std::vector<Drafted> tasks;
  for (const pb::Tasks& part : draft.parts) {
    auto parent = part.parents().begin();
    int index = 0;
    for (const std::string& encoded : split(part.steps())) {
      Drafted& task = tasks.emplace_back();
      EXPECT_TRUE(task.step.ParseFromString(encoded));
      task.policy = draft.spec.policies(static_cast<int>(part.policies(index)));
      for (std::uint32_t left = part.parent_counts(index++); left > 0; --left) task.parents.push_back(*parent++);
    }
  }
  return tasks;
}

// "id < parent parent" for each task.
inline Words outline(const Draft& draft) {
  const std::vector<Drafted> tasks = tasks_of(draft);
  Words lines;
  for (const Drafted& task : tasks) {
    lines.push_back(task.step.id() + (task.parents.empty() ? "" : " <"));
    for (const std::uint32_t parent : task.parents) lines.back() += " " + tasks.at(parent).step.id();
  }
  return lines;
}

inline std::string describe(const pb::Policy& policy) {
  std::string text;
  for (const pb::Resource& need : policy.needs()) text += fmt::format("{}={} ", need.name(), need.amount());
  return fmt::format("{}retries={} timeout={}{}", text, policy.retries(), policy.timeout() / 1'000'000,
                     policy.exclusive() ? " exclusive" : "");
}

class Workflow : public InScratch {
 protected:
  static Draft draft(std::string_view text, const std::filesystem::path& file = "flow") {
    return draft_workflow(read_workflow(write(file, text)), {}, std::nullopt);
  }
  static std::string refused(std::string_view text) {
    return refusal([&] { draft(text); });
  }
  // In the order of the file, which must be a run order.
  std::string run_all(const Draft& draft) const {
    stage_inputs(draft.staged_inputs);
    std::string output;
    for (const Drafted& task : tasks_of(draft)) output += run(task.step.command(), draft.spec.directory());
    return output;
  }
};

}  // namespace taskbag::workflow
