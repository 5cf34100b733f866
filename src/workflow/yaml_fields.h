#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "workflow/refusal.h"
#include "workflow/yaml_tree.h"

namespace taskbag::workflow {

// Reads the nodes of one file as values, and refuses one of the wrong kind with its line.
class YamlFields {
 public:
  explicit YamlFields(std::string file) : file_(std::move(file)) {}

  Place place(const YamlNode& node) const { return {file_, node.line}; }
  const std::vector<YamlNode::Entry>& entries(const YamlNode& node, std::string_view what) const;
  // One value counts as a list of one.
  static std::vector<const YamlNode*> items(const YamlNode& node);
  std::string text(const YamlNode& node) const;
  std::uint64_t number(const YamlNode& node, std::uint64_t least, std::uint64_t most) const;

  template <class Parser>
  auto parse(const YamlNode& node, Parser parser) const {
    const std::string value = text(node);
    return at(place(node), [&] { return parser(value); });
  }

  void check_key(const YamlNode& key, const std::vector<std::string>& known, std::string_view owner) const;
  // Also allows keys that start with "x-", as a place for anchors.
  void check_top_keys(const YamlNode& root, const std::vector<std::string>& known, std::string_view owner) const;

 private:
  std::string file_;
};

}  // namespace taskbag::workflow
