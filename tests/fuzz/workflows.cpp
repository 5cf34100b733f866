#include <array>

#include "cli/plan/saved_plan.h"
#include "folder.h"
#include "planner/ensemble.h"
#include "planner/machines_file.h"
#include "targets.h"
#include "workflow/plain_yaml.h"
#include "workflow/reader.h"
#include "workflow/sweep.h"

namespace taskbag::fuzz {

namespace {

using workflow::YamlNode;

void plan(const workflow::Graph& graph, const planner::Market& market) {
  const planner::Problem problem({planner::to_workflow(graph, "flow")}, market);
  expect(problem.least_makespan() >= 0 && problem.least_money() >= 0, "a problem's bounds are numbers");
}

// A workflow in any format, and then the files that Pegasus may look for beside it.
void read_workflow(std::string_view input) {
  static const planner::Market market = planner::parse_machines(planner::example_machines(), "machines");
  const Folder folder;
  for (const char* name : {"flow", "inner", "tc.txt", "rc.txt", "transformations.yml", "replicas.yml"}) {
    if (const std::string_view text = take_field(input); !text.empty()) folder.write(name, text);
  }
  const workflow::Graph graph = workflow::read_workflow(folder.path() / "flow");
  is_accepted([&] { workflow::draft_workflow(graph, {}, std::nullopt, workflow::Origin::elsewhere); });
  is_accepted([&] { workflow::draft_workflow(graph, {}, 0.5, workflow::Origin::elsewhere); });
  plan(graph, market);
}

void read_machines(std::string_view input) {
  const planner::Workflow pair{.name = "pair", .tasks = {{"a", 1000}, {"b", 1}}, .edges = {{0, 1, 1e9}}};
  const planner::Problem problem({pair}, planner::parse_machines(input, "machines"));
}

void read_plan(std::string_view input) { cli::read_saved_plan(Folder().write("plan", input), std::nullopt); }

// The command's one argument, and then the file.
void read_table(std::string_view input) {
  const unsigned kind = take_choice(input, 3);
  workflow::SweepInput sweep{.nul_separated = kind == 2, .origin = workflow::Origin::elsewhere};
  sweep.command = {"echo", std::string(take_field(input))};
  const Folder folder;
  (kind == 0 ? sweep.csv_files : sweep.line_files).push_back(folder.write("table", input));
  workflow::draft_sweep(sweep);
}

bool are_equal(const YamlNode& one, const YamlNode& other) {
  const auto equal_items = [](const YamlNode* a, const YamlNode* b) { return are_equal(*a, *b); };
  const auto equal_entries = [](const YamlNode::Entry& a, const YamlNode::Entry& b) {
    return are_equal(*a.key, *b.key) && are_equal(*a.value, *b.value);
  };
  return one.kind == other.kind && one.text == other.text && std::ranges::equal(one.items, other.items, equal_items) &&
         std::ranges::equal(one.entries, other.entries, equal_entries);
}

// The short cut may accept more than libfyaml does, but must never read a document as another.
void compare_yaml(std::string_view input) {
  if (input.find('\0') != std::string_view::npos) return;  // read_text() refuses it.
  std::deque<YamlNode> nodes;
  std::size_t taken = 0;
  const YamlNode* plain = workflow::read_plain_yaml(input, {}, nodes, taken);
  const workflow::YamlTree tree(input, "flow");
  expect(plain == nullptr || are_equal(*plain, tree.root()), "both readers of YAML give the same tree");
}

}  // namespace

void workflows(std::string_view input) {
  // Workflows have most of the code, and so most of the turns.
  constexpr std::array readers{read_workflow, read_machines, read_plan,     read_table,
                               compare_yaml,  read_workflow, read_workflow, read_workflow};
  const auto read = readers.at(take_choice(input, readers.size()));
  if (!asks_for_much(input)) is_accepted([&] { read(input); });
}

}  // namespace taskbag::fuzz
