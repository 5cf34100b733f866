#include "workflow/json_tree.h"

#include <array>

#include "os/text.h"
#include "workflow/refusal.h"

namespace taskbag::workflow {

using Kind = YamlNode::Kind;

JsonTree::JsonTree(std::string_view text, std::string file, std::size_t most_values)
    : file_(std::move(file)), most_values_(most_values) {
  walk_json(text, file_, *this);
}

void JsonTree::visit(const JsonEvent& event) {
  constexpr std::array kinds{Kind::empty, Kind::scalar, Kind::list, Kind::map};
  if (++values_ > most_values_)
    refuse("{} has more than {}, which is the limit.", file_, os::counted(most_values_, "value"));
  YamlNode& node = nodes_.emplace_back(YamlNode{
      .kind = kinds.at(static_cast<std::size_t>(event.kind)), .line = event.line, .text = std::string(event.text)});
  if (!open_.empty() && open_.back().node->kind == Kind::list) {
    open_.back().node->items.push_back(&node);
  } else if (!open_.empty()) {
    const YamlNode& key =
        nodes_.emplace_back(YamlNode{.kind = Kind::scalar, .line = event.line, .text = std::string(event.key)});
    if (!open_.back().keys.insert(key.text).second) {
      refuse(Place{file_, event.line}, R"("{:.80}" is repeated. Remove or rename one.)", key.text);
    }
    open_.back().node->entries.push_back({&key, &node});
  }
  if (node.kind == Kind::list || node.kind == Kind::map) open_.push_back({&node});
}

}  // namespace taskbag::workflow
