#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace taskbag::workflow {

// Every scalar keeps its own text: 010, 1.10 and "no" are not converted.
struct YamlNode {
  enum class Kind : std::uint8_t { empty, scalar, list, map };
  struct Entry {
    const YamlNode* key = nullptr;  // A scalar.
    const YamlNode* value = nullptr;
  };

  // Null if this is no map, or lacks the key.
  const YamlNode* find(std::string_view key) const;

  Kind kind = Kind::empty;
  std::size_t line = 0;
  std::string text;
  std::vector<const YamlNode*> items;
  std::vector<Entry> entries;  // With those that "<<" merges in.
};

// Lists under these top-level keys are handed over an item at a time and not kept, so a large file takes little memory.
// A list that an anchor or an alias stands for stays in the tree.
struct LongLists {
  std::vector<std::string_view> keys;
  std::function<void(std::string_view key, const YamlNode& item)> take;

  bool has(std::string_view key) const;
};

inline constexpr std::size_t deepest_nesting = 64;

// One YAML document. It refuses repeated keys, and nesting or aliases past a limit.
class YamlTree {
 public:
  YamlTree(std::string_view text, const std::string& file, const LongLists& lists = {});
  YamlTree(const YamlTree&) = delete;
  YamlTree& operator=(const YamlTree&) = delete;

  const YamlNode& root() const { return *root_; }

 private:
  std::deque<YamlNode> nodes_;  // An alias is a second pointer to its node.
  const YamlNode* root_ = nullptr;
};

}  // namespace taskbag::workflow
