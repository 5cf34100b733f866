#include "cli/plan/saved_plan.h"

#include <boost/describe/class.hpp>

#include <algorithm>

#include "cli/plan/plan_file.h"
#include "os/text.h"
#include "planner/machines_file.h"
#include "taskbag/values.h"
#include "workflow/input_file.h"

namespace taskbag::cli {

namespace {

using planner::Millis;

constexpr Millis longest_time = 1'000'000'000'000'000;
// The numbers of those that are given up must fit in one value of the bag.
constexpr std::size_t most_machines = 10'000;

struct Heading {
  std::optional<int> version;
  std::optional<std::string> quantum;
};
BOOST_DESCRIBE_STRUCT(Heading, (), (version, quantum))

struct Source {
  std::string name, path, directory;
  std::optional<std::string> fingerprint;
};
BOOST_DESCRIBE_STRUCT(Source, (), (name, path, directory, fingerprint))

struct Type {
  std::string name;
  std::uint32_t cores = 0;
  std::optional<std::uint64_t> memory;
  std::optional<planner::Extras> resources;
  double price_per_hour = 0;
  Millis quantum_ms = 0, minimum_ms = 0, boot_ms = 0;
};
BOOST_DESCRIBE_STRUCT(Type, (), (name, cores, memory, resources, price_per_hour, quantum_ms, minimum_ms, boot_ms))

struct Finish {
  Millis finish_ms = 0;
  double slowdown = 0;
};
BOOST_DESCRIBE_STRUCT(Finish, (), (finish_ms, slowdown))

struct Vm {
  std::size_t id = 0;
  std::string type;
  Millis rented_ms = 0, released_ms = 0;
  double money = 0;
};
BOOST_DESCRIBE_STRUCT(Vm, (), (id, type, rented_ms, released_ms, money))

struct Task {
  std::size_t workflow = 0;
  std::string id;
  std::uint32_t vm = 0, cores = 0;
  Millis start_ms = 0, end_ms = 0;
};
BOOST_DESCRIBE_STRUCT(Task, (), (workflow, id, vm, cores, start_ms, end_ms))

struct Plan {
  Millis makespan_ms = 0;
  double money = 0, unfairness = 0;
  std::vector<Finish> workflows;
  std::vector<Vm> vms;
  std::vector<Task> tasks;
};
BOOST_DESCRIBE_STRUCT(Plan, (), (makespan_ms, money, unfairness, workflows, vms, tasks))

struct Document {
  std::vector<Source> workflows;
  std::vector<Type> machines;
  std::optional<double> budget;
  std::optional<std::size_t> pick;
  std::vector<Plan> plans;
};
BOOST_DESCRIBE_STRUCT(Document, (), (workflows, machines, budget, pick, plans))

[[noreturn]] void refuse_file(const std::string& file, std::string_view fault) {
  if (fault.ends_with('.')) fault.remove_suffix(1);
  refuse("{} is not a valid plan file: {}. Write one with: taskbag plan WORKFLOW... --out FILE", file, fault);
}

template <class Value>
Value decode(const std::string& text, const std::string& file) {
  try {
    return codec::decode<Value>(text, codec::json());
  } catch (const Error& error) {
    refuse_file(file, error.what());
  }
}

Document read_document(const std::string& file) {
  const std::string text = workflow::read_text(file);
  const auto [version, quantum] = decode<Heading>(text, file);
  if (!version && quantum) {
    refuse("{} was made with --paper, whose machines cannot be rented. Plan the workflows without it.", file);
  }
  if (version.value_or(0) < 1) refuse_file(file, R"(it has no "version")");
  if (version > plan_file_version) {
    refuse("{} is a plan file of version {}, and this taskbag reads version {}. Upgrade it, or plan again.", file,
           version.value_or(0), plan_file_version);
  }
  return decode<Document>(text, file);
}

bool are_times(Millis first, Millis last) { return 0 <= first && first <= last && last <= longest_time; }

void add_types(const Document& document, SavedPlan& saved) {
  for (const Type& type : document.machines) {
    if (type.cores == 0 || type.price_per_hour < 0 || !are_times(1, type.quantum_ms) ||
        !are_times(0, type.minimum_ms) || !are_times(0, type.boot_ms)) {
      refuse_file(saved.file, fmt::format(R"(the type "{}" has a number that is out of range)", type.name));
    }
    saved.types.push_back(
        {.name = type.name,
         .cores = type.cores,
         .memory = type.memory.value_or(0),
         .price = type.price_per_hour * static_cast<double>(type.quantum_ms) / planner::millis_per_hour,
         .quantum = type.quantum_ms,
         .minimum = type.minimum_ms,
         .boot = type.boot_ms,
         .extras = type.resources.value_or(planner::Extras())});
  }
}

void add_machines(const Plan& plan, SavedPlan& saved) {
  if (plan.vms.size() > most_machines) {
    refuse("Plan {} of {} rents more than {}. Pick another.", saved.number, saved.file,
           os::counted(most_machines, "machine"));
  }
  for (const Vm& vm : plan.vms) {
    const auto type = std::ranges::find(saved.types, vm.type, &planner::MachineType::name);
    if (vm.id != saved.machines.size() || type == saved.types.end() || !are_times(vm.rented_ms, vm.released_ms)) {
      refuse_file(saved.file, fmt::format("the id, the type or the times of machine {} are wrong", vm.id));
    }
    saved.machines.push_back(
        {static_cast<std::uint32_t>(type - saved.types.begin()), vm.rented_ms, vm.released_ms, vm.money});
  }
}

void add_workflows(const Document& document, const Plan& plan, SavedPlan& saved) {
  if (document.workflows.empty() || plan.workflows.size() != document.workflows.size() ||
      !are_times(0, plan.makespan_ms)) {
    refuse_file(saved.file, "the plan does not have a finish for each workflow");
  }
  for (std::size_t index = 0; const auto& [name, path, directory, fingerprint] : document.workflows) {
    const auto [finish, slowdown] = plan.workflows[index++];
    saved.workflows.push_back({name, path, directory, fingerprint, finish, slowdown, {}, {}});
  }
  for (const Task& task : plan.tasks) {
    if (task.workflow >= saved.workflows.size() || task.vm >= saved.machines.size() || task.cores == 0 ||
        task.cores > saved.types[saved.machines[task.vm].type].cores || !are_times(task.start_ms, task.end_ms)) {
      refuse_file(saved.file,
                  fmt::format(R"(the workflow, the machine, the cores or the times of "{}" are wrong)", task.id));
    }
    SavedPlan::Workflow& workflow = saved.workflows[task.workflow];
    workflow.ids.push_back(task.id);
    workflow.tasks.push_back({.machine = task.vm, .cores = task.cores, .start = task.start_ms, .end = task.end_ms});
  }
}

}  // namespace

double SavedPlan::Workflow::slowdown_at(Millis time) const {
  return finish > 0 ? slowdown * static_cast<double>(time) / static_cast<double>(finish) : 1;
}

SavedPlan read_saved_plan(const std::string& file, std::optional<std::size_t> pick) {
  const Document document = read_document(file);
  const std::size_t count = document.plans.size();
  if (count == 0) refuse("{} holds no plan, because none fitted. Plan again with wider limits.", file);
  SavedPlan saved{.file = file, .number = pick.value_or(document.pick.value_or(0)), .budget = document.budget};
  if (saved.number < 1 || saved.number > count) {
    refuse("--pick {}: {} holds {}. Pick one from 1 to {}.", saved.number, file, os::counted(count, "plan"), count);
  }
  const Plan& plan = document.plans[saved.number - 1];
  saved.score = {plan.makespan_ms, plan.money, plan.unfairness};
  add_types(document, saved);
  add_machines(plan, saved);
  add_workflows(document, plan, saved);
  return saved;
}

}  // namespace taskbag::cli
