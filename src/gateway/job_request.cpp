#include "gateway/job_request.h"

#include <algorithm>
#include <array>
#include <map>

#include "http/message.h"
#include "workflow/job_settings.h"
#include "workflow/json_tree.h"
#include "workflow/part_writer.h"
#include "workflow/spelling.h"
#include "workflow/sweep.h"
#include "workflow/yaml_reader.h"
#include "workflow/yaml_steps.h"

namespace taskbag::gateway {

namespace {

using workflow::Draft;
using workflow::refuse;
using workflow::Table;
using Node = workflow::YamlNode;
using Kind = Node::Kind;

constexpr std::size_t most_values = 1'000'000;
constexpr const char* source = "The body";

// Each is an option of the command line.
constexpr std::array settings{"retries", "timeout", "timeout_retries", "lost_retries", "max_failures",
                              "slots",   "cores",   "memory",          "gpus",         "priority",
                              "weight",  "at",      "expires",         "on",           "lifetime"};
constexpr std::array other_fields{"command", "range",     "rows", "params",    "steps",
                                  "name",    "directory", "env",  "resources", "webhook"};

// Blames the field for whatever `read` refuses.
template <class Read>
auto blaming(std::string_view field, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    const std::string_view why = error.what();
    const bool is_named = field.empty() || why.starts_with(field);
    throw http::Refusal(400, is_named ? std::string(why) : fmt::format("{}: {}", field, why), std::string(field));
  }
}

const std::string& text_of(const Node& node) {
  if (node.kind != Kind::scalar) refuse("A string or a number belongs here.");
  if (node.text.find('\0') != std::string::npos) refuse("No command can carry a NUL byte. Remove it.");
  return node.text;
}

// One value counts as a list of one.
std::vector<std::string> texts_of(const Node& node) {
  if (node.kind != Kind::list) return {text_of(node)};
  std::vector<std::string> texts;
  texts.reserve(node.items.size());
  for (const Node* item : node.items) texts.push_back(text_of(*item));
  return texts;
}

const std::vector<Node::Entry>& members_of(const Node& node) {
  if (node.kind != Kind::map) refuse("An object belongs here.");
  return node.entries;
}

// Each as NAME=VALUE.
std::vector<std::string> pairs_of(const Node& node) {
  std::vector<std::string> pairs;
  for (const auto& [key, value] : members_of(node)) {
    const std::string& name = text_of(*key);
    if (name.empty() || name.find('=') != std::string::npos) refuse(R"(A name must not be empty, or hold "=".)");
    pairs.push_back(name + "=" + text_of(*value));
  }
  return pairs;
}

Table table_of_rows(const Node& rows) {
  if (rows.kind != Kind::list) refuse("A list of objects belongs here.");
  Table table{.origin = "rows"};
  for (std::size_t i = 0; i < rows.items.size(); ++i) {
    std::map<std::string_view, const Node*> cells;
    for (const auto& [key, value] : members_of(*rows.items[i])) {
      if (i == 0) table.columns.push_back(text_of(*key));
      cells.emplace(key->text, value);
    }
    const auto is_there = [&](const std::string& column) { return cells.contains(column); };
    if (cells.empty() || cells.size() != table.columns.size() || !std::ranges::all_of(table.columns, is_there)) {
      refuse("Row {} is empty, or has other keys than the first. Give each row the same.", i + 1);
    }
    for (const std::string& column : table.columns) table.cells.add(text_of(*cells.at(column)));
  }
  return table;
}

class JobRequest {
 public:
  explicit JobRequest(const Node& root) : root_(root) {}

  Draft draft() {
    check_fields();
    read_options();
    if (has("command") == has("steps"))
      throw http::Refusal(400, "A job needs a command or steps, and not both.", "command");
    Draft draft = has("steps") ? draft_steps() : draft_command();
    draft.spec.MergeFrom(workflow::job_settings(options_));
    read("name", [&](const Node& name) { draft.spec.set_name(text_of(name)); });
    read("webhook",
         [&](const Node& webhook) { *draft.spec.mutable_webhook() = workflow::read_webhook(source, webhook); });
    read("env", [&](const Node& env) {
      for (std::string& pair : pairs_of(env)) draft.spec.add_env(std::move(pair));
    });
    return draft;
  }

 private:
  // Null counts as absent.
  bool has(std::string_view field) const {
    const Node* node = root_.find(field);
    return node != nullptr && node->kind != Kind::empty;
  }

  template <class Visit>
  void read(std::string_view field, Visit visit) const {
    if (has(field)) blaming(field, [&] { visit(*root_.find(field)); });
  }

  void check_fields() const {
    if (root_.kind != Kind::map) throw http::Refusal(400, "The body must be a JSON object.");
    std::vector<std::string> known(other_fields.begin(), other_fields.end());
    known.insert(known.end(), settings.begin(), settings.end());
    for (const auto& [key, value] : root_.entries) {
      if (std::ranges::count(known, key->text) > 0) continue;
      const std::string name = key->text.substr(0, 80);
      throw http::Refusal(400, fmt::format(R"(A job has no field "{}". {})", name, workflow::suggest(name, known)),
                          name);
    }
  }

  // Checking after each one tells which is at fault.
  void read_options() {
    const auto add = [&](const std::string& option, std::vector<std::string> values) {
      options_.values[option] = std::move(values);
      workflow::job_settings(options_);
      workflow::default_policy(options_);
    };
    for (const std::string field : settings) {
      std::string option = "--" + field;
      std::ranges::replace(option, '_', '-');
      read(field, [&](const Node& value) { add(option, {text_of(value)}); });
    }
    read("resources", [&](const Node& amounts) { add("--resource", pairs_of(amounts)); });
  }

  // The gateway's own directory means nothing to a worker, so there is no default.
  std::string directory() const {
    return blaming("directory", [&] {
      const std::string path = has("directory") ? text_of(*root_.find("directory")) : "";
      if (!path.starts_with('/'))
        refuse("Commands need the absolute path where they are to run, as the workers see it.");
      return std::filesystem::path(path).lexically_normal().string();
    });
  }

  Draft draft_command() const {
    workflow::SweepInput input{.origin = workflow::Origin::elsewhere};
    read("command", [&](const Node& command) {
      input.shell = command.kind != Kind::list;
      input.command = texts_of(command);
      if (input.command.empty() || workflow::trim(input.command.front()).empty()) refuse("It names no program.");
    });
    read("range", [&](const Node& ranges) {
      input.ranges = texts_of(ranges);
      workflow::check_ranges(input.ranges);
    });
    read("rows", [&](const Node& rows) { input.tables.push_back(table_of_rows(rows)); });
    read("params", [&](const Node& params) {
      for (const auto& [name, values] : members_of(params)) {
        Table& table = input.tables.emplace_back(Table{.origin = "params", .columns = {text_of(*name)}});
        for (const std::string& value : texts_of(*values)) table.cells.add(value);
      }
    });
    Draft draft = blaming("command", [&] { return workflow::draft_sweep(input); });
    draft.spec.set_directory(directory());
    *draft.spec.add_policies() = workflow::default_policy(options_);
    return draft;
  }

  Draft draft_steps() const {
    for (const char* field : {"range", "rows"}) {
      read(field, [](const Node&) { refuse("It goes with a command. Steps fan out over params."); });
    }
    Node document{.kind = Kind::map, .line = root_.line};
    std::ranges::copy_if(root_.entries, std::back_inserter(document.entries), [](const Node::Entry& entry) {
      return entry.key->text == "steps" || entry.key->text == "params";
    });
    const auto runs_a_command = [](const Node::Entry& step) { return step.value->find("run") != nullptr; };
    const bool needs_directory = has("directory") || std::ranges::any_of(root_.find("steps")->entries, runs_a_command);
    const std::string place = needs_directory ? directory() : "/";
    Draft draft = blaming("steps", [&] {
      return workflow::draft_workflow(workflow::read_yaml(source, document, place), workflow::default_policy(options_),
                                      std::nullopt, workflow::Origin::elsewhere);
    });
    draft.spec.set_name("workflow");
    return draft;
  }

  const Node& root_;
  workflow::Options options_{.are_fields = true};
};

}  // namespace

Draft draft_job(std::string_view body) {
  const workflow::JsonTree tree(body, source, most_values);
  return JobRequest(tree.root()).draft();
}

}  // namespace taskbag::gateway
