#include "workflow/yaml_fields.h"

#include <algorithm>
#include <charconv>

#include "workflow/spelling.h"

namespace taskbag::workflow {

using Kind = YamlNode::Kind;

const std::vector<YamlNode::Entry>& YamlFields::entries(const YamlNode& node, std::string_view what) const {
  if (node.kind != Kind::map && node.kind != Kind::empty) {
    refuse(place(node), R"("{}" must be a map. Write its entries below it, indented, as "name: value".)", what);
  }
  return node.entries;
}

std::vector<const YamlNode*> YamlFields::items(const YamlNode& node) {
  return node.kind == Kind::list || node.kind == Kind::empty ? node.items : std::vector{&node};
}

std::string YamlFields::text(const YamlNode& node) const {
  if (node.kind == Kind::map && node.entries.size() == 1 && node.entries.front().value->kind == Kind::empty) {
    return "{" + node.entries.front().key->text + "}";  // To YAML, a placeholder on its own is a map.
  }
  if (node.kind != Kind::scalar) {
    refuse(place(node), R"(a single value belongs here. Write one, in quotes if it is empty or holds ": ".)");
  }
  if (node.text.find('\0') != std::string::npos) refuse(place(node), "no command can carry a NUL byte. Remove it.");
  return node.text;
}

std::uint64_t YamlFields::number(const YamlNode& node, std::uint64_t least, std::uint64_t most) const {
  const std::string digits = text(node);
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || *end != '\0' || value < least || value > most) {
    refuse(place(node), R"("{}" does not fit here. Write a whole number from {} to {}.)", digits, least, most);
  }
  return value;
}

void YamlFields::check_key(const YamlNode& key, const std::vector<std::string>& known, std::string_view owner) const {
  if (std::ranges::count(known, key.text) > 0) return;
  refuse(place(key), R"({} has no key "{}". {})", owner, key.text, suggest(key.text, known));
}

void YamlFields::check_top_keys(const YamlNode& root, const std::vector<std::string>& known,
                                std::string_view owner) const {
  for (const auto& [key, value] : root.entries) {
    if (!key->text.starts_with("x-")) check_key(*key, known, owner);
  }
}

}  // namespace taskbag::workflow
