#include <boost/algorithm/string/split.hpp>

#include <algorithm>
#include <cctype>

#include "gateway/ingest/route.h"
#include "workflow/input_file.h"
#include "workflow/spelling.h"
#include "workflow/yaml_fields.h"

namespace taskbag::gateway::ingest {

namespace {

using workflow::refuse;
using workflow::YamlNode;
using Type = Field::Type;

bool is_plain(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("-._~").find(static_cast<char>(letter)) != std::string::npos;
  });
}

class RouteReader : workflow::YamlFields {
 public:
  using YamlFields::YamlFields;

  std::vector<Route> routes(const YamlNode& root) const {
    check_top_keys(root, {"routes"}, "A file of routes");
    const YamlNode* list = root.find("routes");
    if (list == nullptr || list->kind != YamlNode::Kind::list || list->items.empty()) {
      workflow::Place where = place(list != nullptr ? *list : root);
      where.line = std::max<std::size_t>(where.line, 1);
      refuse(where, R"(there are no routes. Write "routes:", and below it a list of them, each from "- path:".)");
    }
    std::vector<Route> all;
    all.reserve(list->items.size());
    for (const YamlNode* item : list->items) all.push_back(route(*item));
    return all;
  }

 private:
  const YamlNode& required(const YamlNode& map, std::string_view key, std::string_view owner) const {
    const YamlNode* value = map.find(key);
    if (value == nullptr) refuse(place(map), R"({} needs "{}". Add it.)", owner, key);
    return *value;
  }

  Route route(const YamlNode& node) const {
    for (const auto& [key, value] : node.entries) check_key(*key, {"path", "queue", "parameters", "body"}, "A route");
    const YamlNode& path = required(node, "path", "a route");
    Route route{place(path), text(path), queue(required(node, "queue", "a route"))};
    const YamlNode* parameters = node.find("parameters");
    for (const std::string& name : parameters_in(route)) {
      const YamlNode* rule = parameters != nullptr ? parameters->find(name) : nullptr;
      if (rule == nullptr) refuse(route.place, R"({{{0}}} has no type. Add "{0}: TYPE" under "parameters".)", name);
      route.parameters.push_back(field(name, *rule));
      if (route.parameters.back().is_optional) refuse(place(*rule), "a part of a path cannot be optional.");
    }
    const auto is_in_path = [&](const YamlNode& key) {
      return std::ranges::count(route.parameters, key.text, &Field::name) > 0;
    };
    for (const auto& [key, rule] : section(node, "parameters")) {
      if (!is_in_path(*key)) refuse(place(*key), R"(the path has no {{{}}}. Add it, or remove this.)", key->text);
    }
    for (const auto& [key, rule] : section(node, "body")) {
      if (is_in_path(*key)) refuse(place(*key), R"("{}" is in the path too. Rename one of them.)", key->text);
      route.body.push_back(field(key->text, *rule));
    }
    return route;
  }

  std::vector<YamlNode::Entry> section(const YamlNode& route, std::string_view key) const {
    const YamlNode* node = route.find(key);
    return node != nullptr ? entries(*node, key) : std::vector<YamlNode::Entry>();
  }

  std::string queue(const YamlNode& node) const {
    std::string name = text(node);
    const auto is_unfit = [](unsigned char byte) { return std::iscntrl(byte) != 0 || byte == '{' || byte == '}'; };
    if (name.empty() || name.size() > limits::name_bytes || std::ranges::any_of(name, is_unfit)) {
      refuse(place(node), "a route's queue is a fixed name of 1 to {} bytes, with no braces or control characters.",
             limits::name_bytes);
    }
    return name;
  }

  static std::vector<std::string> parameters_in(const Route& route) {
    if (!route.path.starts_with('/')) refuse(route.place, "a path must start with a slash.");
    std::vector<std::string> segments;
    boost::split(segments, route.path.substr(1), [](char mark) { return mark == '/'; });
    std::vector<std::string> names;
    for (const std::string& segment : segments) {
      if (is_plain(segment)) continue;
      const bool is_parameter = segment.starts_with('{') && segment.ends_with('}');
      const std::string name = is_parameter ? segment.substr(1, segment.size() - 2) : "";
      if (!is_plain(name)) {
        refuse(route.place, R"("{}" cannot be a part of a path. Write letters, digits and -._~, or one {{name}}.)",
               segment);
      }
      if (std::ranges::count(names, name) > 0) refuse(route.place, "{{{}}} is in the path twice. Rename one.", name);
      names.push_back(name);
    }
    return names;
  }

  // A rule is a type, or a map that has one.
  Field field(const std::string& name, const YamlNode& rule) const {
    const std::string owner = fmt::format(R"(the field "{}")", name);
    for (const auto& [key, value] : rule.entries) check_key(*key, {"type", "min", "max", "values", "optional"}, owner);
    Field field{name, type(rule.kind == YamlNode::Kind::scalar ? rule : required(rule, "type", owner))};
    if (const YamlNode* least = rule.find("min")) field.least = bound(*least, field.type);
    if (const YamlNode* most = rule.find("max")) field.most = bound(*most, field.type);
    if (field.least && field.most && field.least > field.most) {
      refuse(place(rule), "{} has a min above its max, so nothing would fit.", owner);
    }
    if (const YamlNode* values = rule.find("values")) {
      for (const YamlNode* value : items(*values)) field.values.push_back(text(*value));
      if (field.type != Type::string || field.values.empty()) {
        refuse(place(*values), R"("values" is a list of one or more, and only for a string.)");
      }
    }
    if (const YamlNode* optional = rule.find("optional")) {
      const std::string word = workflow::fold_case(text(*optional));
      if (word != "true" && word != "false") refuse(place(*optional), R"("optional" is true or false.)");
      field.is_optional = word == "true";
    }
    return field;
  }

  Type type(const YamlNode& node) const {
    const std::vector<std::string> names(Field::type_names.begin(), Field::type_names.end());
    const std::string name = text(node);
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) refuse(place(node), R"("{}" is not a type. {})", name, workflow::suggest(name, names));
    return static_cast<Type>(found - names.begin());
  }

  Field::Bound bound(const YamlNode& node, Type type) const {
    if (type == Type::boolean) refuse(place(node), "a boolean has no min or max. Remove it.");
    if (type == Type::string) return static_cast<Field::Bound>(number(node, 0, body_bytes));
    const std::string digits = text(node);
    if (const auto whole = number_in<std::int64_t>(digits)) return static_cast<Field::Bound>(*whole);
    if (const auto real = number_in<double>(digits); real && type == Type::number) return *real;
    refuse(place(node), R"("{}" does not fit here. Write a {}.)", digits,
           type == Type::number ? "number, such as 2.5" : "whole number, such as 1000");
  }
};

}  // namespace

std::vector<Route> read_routes(const std::filesystem::path& file) {
  const std::string text = workflow::read_text(file);
  const workflow::YamlTree tree(text, file);
  return RouteReader(file).routes(tree.root());
}

}  // namespace taskbag::gateway::ingest
