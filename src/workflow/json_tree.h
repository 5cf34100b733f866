#pragma once

#include <deque>
#include <set>
#include <string>
#include <vector>

#include "workflow/json_events.h"
#include "workflow/yaml_tree.h"

namespace taskbag::workflow {

// Strict JSON as the nodes that the readers of YAML take. It refuses repeated keys, and more than so many values.
class JsonTree : JsonVisitor {
 public:
  JsonTree(std::string_view text, std::string file, std::size_t most_values);
  JsonTree(const JsonTree&) = delete;
  JsonTree& operator=(const JsonTree&) = delete;

  const YamlNode& root() const { return nodes_.front(); }

 private:
  struct Open {
    YamlNode* node;
    std::set<std::string_view> keys;
  };

  void visit(const JsonEvent& event) override;
  void leave() override { open_.pop_back(); }

  std::string file_;
  std::size_t most_values_;
  std::size_t values_ = 0;
  std::deque<YamlNode> nodes_;
  std::vector<Open> open_;
};

}  // namespace taskbag::workflow
