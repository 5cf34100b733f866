#include "workflow/yaml_steps.h"

#include <algorithm>
#include <map>

#include "os/text.h"
#include "taskbag/limits.h"
#include "workflow/http_call.h"
#include "workflow/placeholders.h"
#include "workflow/shell_script.h"
#include "workflow/spelling.h"
#include "workflow/yaml_fields.h"

namespace taskbag::workflow {

namespace {

using Kind = YamlNode::Kind;

bool contains(const std::vector<std::uint32_t>& list, std::uint32_t item) { return std::ranges::count(list, item) > 0; }

class StepReader : YamlFields {
 public:
  StepReader(std::string file, Graph& graph) : YamlFields(std::move(file)), graph_(graph) {}

  std::vector<StepOutline> read(const YamlNode& root) {
    static const std::vector<std::string> keys{"params", "steps", "webhook"};
    check_top_keys(root, keys, "a workflow");
    const YamlNode* steps = root.find("steps");
    if (steps == nullptr) {
      refuse(place(root), R"(there is no "steps:", so this is not a workflow. To run a program, put -- before it.)");
    }
    if (const YamlNode* params = root.find("params")) {
      check_range_sizes(*params);
      for (const auto& [name, values] : entries(*params, "params")) read_parameter(*name, *values);
    }
    if (const YamlNode* webhook = root.find("webhook")) graph_.webhook = read_webhook(*webhook);
    in_commands_ = in_paths_;
    in_commands_.names.insert(in_commands_.names.end(), {"inputs", "outputs"});

    for (const auto& [name, body] : entries(*steps, "steps")) {
      check_name(*name, "a step");
      step_indexes_.emplace(name->text, step_names_.size());
      step_names_.push_back(name->text);
    }
    std::vector<StepOutline> outlines;
    outlines.reserve(steps->entries.size());
    graph_.recipes.reserve(steps->entries.size());
    for (const auto& [name, body] : steps->entries) outlines.push_back(read_step(*name, *body));
    return outlines;
  }

  pb::HttpCall read_webhook(const YamlNode& webhook) const {
    pb::HttpCall call;
    call.set_url(text(*url_of(webhook, {"url", "headers"}, "webhook")));
    for (const auto& [name, value] : headers_of(webhook)) call.add_headers(name->text + ": " + text(*value));
    at(place(webhook), [&] { check_call(call); });
    return call;
  }

 private:
  void check_name(const YamlNode& name, std::string_view what) const {
    if (looks_like_name(name.text) && name.text.size() <= limits::name_bytes) return;
    refuse(place(name), R"("{}" cannot name {}. Use letters, digits, "_", "-" and ".".)", name.text, what);
  }

  // Each is written out, whether or not a step fans out over it.
  void check_range_sizes(const YamlNode& params) const {
    std::size_t numbers = 0;
    for (const auto& [name, values] : entries(params, "params")) {
      if (values->kind == Kind::scalar && is_range(values->text)) numbers += parse(*values, range_size);
      if (numbers <= limits::job_tasks) continue;
      refuse(place(*values), "the ranges have more than {} together, which is the limit. Split the workflow.",
             os::counted(limits::job_tasks, "number"));
    }
  }

  void read_parameter(const YamlNode& name, const YamlNode& values) {
    check_name(name, "a parameter");
    if (name.text == "inputs" || name.text == "outputs") {
      refuse(place(name), "{{{}}} stands for a step's files. Give the parameter another name.", name.text);
    }
    if (values.kind == Kind::empty) refuse(place(name), R"("{}" has no values. List some, or write [].)", name.text);
    Parameter& parameter = graph_.parameters.emplace_back(Parameter{.name = name.text});
    in_paths_.names.push_back(name.text);
    if (values.kind == Kind::scalar && is_range(values.text)) {
      parameter.values = parse(values, range_cells);
      return;
    }
    if (values.kind == Kind::scalar) constants_.push_back(static_cast<std::uint32_t>(graph_.parameters.size() - 1));
    std::map<std::string, std::size_t> lines;
    for (const YamlNode* item : items(values)) {
      const auto [first, fresh] = lines.emplace(text(*item), item->line);
      if (!fresh) refuse(place(*item), R"("{}" has the value "{}" twice. Remove one.)", name.text, first->first);
      parameter.values.add(first->first);
    }
  }

  StepOutline read_step(const YamlNode& name, const YamlNode& body) {
    static const std::vector<std::string> keys{"run",  "for_each",  "inputs",  "outputs", "after", "cores",   "memory",
                                               "gpus", "resources", "retries", "timeout", "env",   "runtime", "http"};
    for (const auto& [key, value] : entries(body, name.text)) check_key(*key, keys, "a step");
    Recipe& recipe = graph_.recipes.emplace_back(Recipe{.name = name.text, .place = place(name)});
    const YamlNode absent;
    const auto field = [&](std::string_view key) -> const YamlNode& {
      const YamlNode* value = body.find(key);
      return value != nullptr ? *value : absent;
    };
    for (const YamlNode* item : items(field("for_each"))) fan_out(*item, recipe);
    const bool is_call = body.find("http") != nullptr;
    if (is_call && body.find("run") != nullptr)
      refuse(recipe.place, R"({} has both "run:" and "http:". Remove one.)", name.text);
    if (!is_call && items(field("run")).empty())
      refuse(recipe.place, R"({} has no command. Add "run:" or "http:".)", name.text);
    recipe.command = is_call ? read_call(field("http"), recipe) : read_command(field("run"), recipe);
    read_variables(field("env"), recipe);

    StepOutline outline;
    for (const YamlNode* item : items(field("inputs"))) outline.paths.push_back(read_path(*item, recipe, false));
    for (const YamlNode* item : items(field("outputs"))) outline.paths.push_back(read_path(*item, recipe, true));
    for (const YamlNode* item : items(field("after"))) outline.after.push_back(find_step(*item));
    if (const YamlNode* runtime = body.find("runtime"))
      outline.runtime = to_seconds(parse(*runtime, os::parse_duration));
    if (const YamlNode* timeout = body.find("timeout")) recipe.timeout = parse(*timeout, os::parse_duration);
    if (const YamlNode* retries = body.find("retries")) recipe.retries = number(*retries, 0, limits::retries);
    for (const auto& [key, amount] : entries(field("resources"), "resources")) read_need(*key, *amount, recipe);
    for (const auto& [key, value] : body.entries) {
      if (key->text == "cores" || key->text == "memory" || key->text == "gpus") read_need(*key, *value, recipe);
    }
    return outline;
  }

  void fan_out(const YamlNode& item, Recipe& recipe) const {
    const std::string name = text(item);
    const std::vector<std::string>& names = in_paths_.names;
    const auto parameter = static_cast<std::uint32_t>(std::ranges::find(names, name) - names.begin());
    if (parameter == names.size()) {
      refuse(place(item), R"(there is no parameter "{}" under "params:". {})", name, suggest(name, names));
    }
    if (contains(recipe.parameters, parameter)) refuse(place(item), R"("{}" is listed twice. Remove one.)", name);
    recipe.parameters.push_back(parameter);
  }

  std::uint32_t find_step(const YamlNode& item) const {
    const std::string name = text(item);
    if (const auto found = step_indexes_.find(name); found != step_indexes_.end()) return found->second;
    refuse(place(item), R"(there is no step "{}". {})", name, suggest(name, step_names_));
  }

  void read_need(const YamlNode& name, const YamlNode& amount, Recipe& recipe) const {
    constexpr std::uint64_t most = 1'000'000'000;
    check_name(name, "a resource");
    const std::uint64_t value =
        name.text == "memory" ? parse(amount, os::parse_size) : number(amount, name.text == "cores" ? 1 : 0, most);
    if (!recipe.needs.emplace(name.text, value).second) {
      refuse(place(name), R"("{}" is also under "resources:". Remove one.)", name.text);
    }
  }

  pb::Template::Word read_word(const YamlNode& node, const Columns& columns, std::string_view prefix = "") const {
    return parse(node, [&](const std::string& value) { return parse_word(std::string(prefix) + value, columns); });
  }

  pb::Template::Word read_command_word(const YamlNode& node, const Recipe& recipe, std::string_view prefix = "") const {
    pb::Template::Word word = read_word(node, in_commands_, prefix);
    for (const pb::Template::Piece& piece : word.pieces()) {
      const std::uint32_t column = piece.column();
      if (!piece.has_column() || column >= graph_.parameters.size()) continue;
      if (contains(recipe.parameters, column) || contains(constants_, column)) continue;
      refuse(place(node), R"({0} does not fan out over {{{1}}}. Add "for_each: {1}", or use {{inputs}} for all files.)",
             recipe.name, graph_.parameters[column].name);
    }
    return word;
  }

  Command read_command(const YamlNode& run, const Recipe& recipe) const {
    Command command;
    command.words.set_shell(run.kind != Kind::list);
    for (const YamlNode* item : items(run)) *command.words.add_words() = read_command_word(*item, recipe);
    if (command.words.shell()) {
      const auto check = [&](std::uint32_t column) { return holds_numbers(column); };
      at(place(run), [&] { ShellScript(command.words).check(in_commands_.names, check); });
    }
    return command;
  }

  // A single value is the URL.
  const YamlNode* url_of(const YamlNode& call, const std::vector<std::string>& keys, std::string_view what) const {
    if (call.kind == Kind::scalar) return &call;
    for (const auto& [key, value] : entries(call, what)) check_key(*key, keys, fmt::format(R"("{}:")", what));
    if (call.find("url") == nullptr) refuse(place(call), R"("{}:" has no URL. Add "url:".)", what);
    return call.find("url");
  }

  const std::vector<YamlNode::Entry>& headers_of(const YamlNode& call) const {
    static const YamlNode none;
    return entries(call.find("headers") != nullptr ? *call.find("headers") : none, "headers");
  }

  Command read_call(const YamlNode& http, const Recipe& recipe) const {
    const auto word_of = [&](const YamlNode* node) {
      return node != nullptr ? read_command_word(*node, recipe) : pb::Template::Word();
    };
    const YamlNode* url = url_of(http, {"method", "url", "headers", "body"}, "http");
    Command command{.is_call = true};
    for (const YamlNode* node : {http.find("method"), url, http.find("body")})
      *command.words.add_words() = word_of(node);
    for (const auto& [name, value] : headers_of(http)) {
      *command.words.add_words() = read_command_word(*value, recipe, name->text + ": ");
    }
    return command;
  }

  void read_variables(const YamlNode& env, Recipe& recipe) const {
    for (const auto& [name, value] : entries(env, "env")) {
      if (!looks_like_name(name->text)) refuse(place(*name), R"("{}" cannot name a variable. Rename it.)", name->text);
      recipe.command->env.push_back(read_command_word(*value, recipe, name->text + "="));
    }
  }

  bool holds_numbers(std::uint32_t column) const {
    if (column >= graph_.parameters.size()) return false;
    const Cells& values = graph_.parameters[column].values;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!is_plain_integer(values[i])) return false;
    }
    return true;
  }

  PathPattern read_path(const YamlNode& node, const Recipe& recipe, bool is_output) const {
    PathPattern path{.word = read_word(node, in_paths_), .line = node.line, .is_output = is_output};
    for (const pb::Template::Piece& piece : path.word.pieces()) {
      if (piece.has_column() && !contains(recipe.parameters, piece.column()) &&
          !contains(path.spread, piece.column())) {
        path.spread.push_back(piece.column());
      }
    }
    return path;
  }

  Graph& graph_;
  Columns in_paths_{.owner = "the workflow", .noun = "parameter"};
  Columns in_commands_;
  std::vector<std::uint32_t> constants_;  // Parameters with a single value in place of a list.
  std::vector<std::string> step_names_;
  std::map<std::string, std::uint32_t> step_indexes_;
};

}  // namespace

std::vector<StepOutline> read_steps(const std::string& file, const YamlNode& root, Graph& graph) {
  return StepReader(file, graph).read(root);
}

pb::HttpCall read_webhook(const std::string& file, const YamlNode& webhook) {
  Graph unused;
  return StepReader(file, unused).read_webhook(webhook);
}

}  // namespace taskbag::workflow
