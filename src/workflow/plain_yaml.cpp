#include "workflow/plain_yaml.h"

#include <array>
#include <exception>

namespace taskbag::workflow {

namespace {

using Kind = YamlNode::Kind;

struct NotPlain : std::exception {};

void require(bool condition) {
  if (!condition) throw NotPlain();
}

// The control characters, and these.
constexpr std::array<bool, 256> marks(std::string_view characters) {
  std::array<bool, 256> table{};
  for (std::size_t c = 0; c < ' '; ++c) table.at(c) = true;
  for (const char c : characters) table.at(static_cast<unsigned char>(c)) = true;
  return table;
}

constexpr auto indicators = marks("?:,[]{}#&*!|>%@`<");
constexpr auto block_stops = marks(":#");
constexpr auto flow_stops = marks(":#,[]{}");

bool is_in(const std::array<bool, 256>& table, char c) { return table.at(static_cast<unsigned char>(c)); }
bool is_blank(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t' || c == '\0'; }

class Parser {
 public:
  Parser(std::string_view text, const LongLists& lists, std::deque<YamlNode>& nodes, std::size_t& taken)
      : next_(text.begin()), end_(text.end()), line_start_(next_), lists_(lists), nodes_(nodes), taken_(taken) {}

  const YamlNode* document() {
    require(!std::string_view(next_, end_).starts_with("\xEF\xBB\xBF"));  // libfyaml skips a byte-order mark.
    if (std::string_view(next_, end_).starts_with("---\n")) next_ += 3;
    find_content();
    const YamlNode* root = block(0);
    require(next_ == end_);
    return root;
  }

 private:
  static constexpr std::size_t most_keys = 64;  // The search for a repeated key is quadratic.

  char peek(std::ptrdiff_t ahead = 0) const { return end_ - next_ > ahead ? next_[ahead] : '\0'; }
  bool at(char mark) const { return peek() == mark && is_blank(peek(1)); }
  bool at_line_end() const { return peek() == '\n' || peek() == '\r' || next_ == end_ || peek() == '#'; }
  bool at_flow() const { return peek() == '[' || peek() == '{'; }
  std::ptrdiff_t column() const { return next_ == end_ ? -1 : next_ - line_start_; }
  void skip_spaces() {
    while (peek() == ' ') ++next_;
  }

  // Skips white space and comments.
  void find_content() {
    for (skip_spaces(); next_ != end_ && at_line_end(); skip_spaces()) {
      require(peek() != '#' || next_ == line_start_ || next_[-1] == ' ');
      while (next_ != end_ && peek() != '\n' && peek() != '\r') ++next_;
      if (peek() == '\r') ++next_;
      if (next_ == end_) return;
      require(*next_++ == '\n');
      line_start_ = next_;
      ++line_;
    }
    const std::string_view rest(next_, end_);
    require(column() != 0 || !(rest.starts_with("---") || rest.starts_with("...")));
  }

  const YamlNode* end_line(const YamlNode* node) {
    skip_spaces();
    require(at_line_end());
    find_content();
    return node;
  }

  // The nodes of an item that was handed over are used again, with their buffers.
  YamlNode& make(Kind kind) {
    if (used_ == pool_.size()) pool_.push_back(&nodes_.emplace_back());
    YamlNode& node = *pool_[used_++];
    node.kind = kind;
    node.line = line_;
    node.text.clear();
    node.items.clear();
    node.entries.clear();
    return node;
  }

  const YamlNode* scalar(const std::array<bool, 256>& stops) {
    YamlNode& node = make(Kind::scalar);
    const char* start = next_;
    if (const char quote = peek(); quote == '"' || quote == '\'') {
      for (++next_; peek() != quote; ++next_) require(static_cast<unsigned char>(peek()) >= ' ' && peek() != '\\');
      node.text.append(start + 1, next_++);
      skip_spaces();
      return &node;
    }
    require(!is_in(indicators, peek()) && (peek() != '-' || !(is_blank(peek(1)) || is_in(stops, peek(1)))));
    for (;; ++next_) {
      while (next_ != end_ && !is_in(stops, *next_)) ++next_;
      const bool is_text =
          (peek() == ':' && !is_blank(peek(1)) && !is_in(stops, peek(1))) || (peek() == '#' && next_[-1] != ' ');
      if (!is_text) break;
    }
    const char* stop = next_;
    while (stop[-1] == ' ') --stop;
    node.text.append(start, static_cast<std::size_t>(stop - start));
    return &node;
  }

  // Steps over the colon.
  void end_key(const YamlNode& map, const YamlNode& key) {
    require(at(':') && key.text != "<<" && map.entries.size() < most_keys && map.find(key.text) == nullptr);
    ++next_;
    skip_spaces();
  }

  void find_flow_content() {
    find_content();
    require(column() > indent_);
  }

  const YamlNode* flow(std::size_t depth) {
    require(depth < deepest_nesting);
    if (!at_flow()) return scalar(flow_stops);
    const char close = *next_++ == '[' ? ']' : '}';
    YamlNode& node = make(close == ']' ? Kind::list : Kind::map);
    for (find_flow_content(); peek() != close; find_flow_content()) {
      if (node.kind == Kind::list) {
        node.items.push_back(flow(depth + 1));
      } else {
        const YamlNode* key = scalar(flow_stops);
        end_key(node, *key);
        find_flow_content();
        node.entries.push_back({key, flow(depth + 1)});
      }
      find_flow_content();
      if (peek() != close) require(next_ != end_ && *next_++ == ',');
    }
    ++next_;
    return &node;
  }

  const YamlNode* block(std::size_t depth, std::string_view top_key = {}) {
    require(depth < deepest_nesting);
    const std::ptrdiff_t indent = column();
    if (at('-')) return list(indent, depth, top_key);
    if (at_flow()) return end_line(flow(depth));
    const YamlNode* first = scalar(block_stops);
    return at(':') ? map(first, indent, depth) : end_line(first);
  }

  const YamlNode* list(std::ptrdiff_t indent, std::size_t depth, std::string_view top_key) {
    YamlNode& node = make(Kind::list);
    const bool is_long = !top_key.empty() && lists_.has(top_key);
    while (column() == indent && at('-')) {
      const std::size_t kept = used_;
      ++next_;
      find_content();
      require(column() > indent);
      indent_ = indent;
      const YamlNode* item = block(depth + 1);
      require(column() <= indent && peek() != '\t');
      if (is_long) {
        lists_.take(top_key, *item);
        ++taken_;
        used_ = kept;
      } else {
        node.items.push_back(item);
      }
    }
    return &node;
  }

  const YamlNode* map(const YamlNode* key, std::ptrdiff_t indent, std::size_t depth) {
    YamlNode& node = make(Kind::map);
    for (;; key = scalar(block_stops)) {
      end_key(node, *key);
      node.entries.push_back({key, value(indent, depth + 1, depth == 0 ? key->text : std::string_view())});
      require(column() <= indent);
      if (column() < indent) return &node;
    }
  }

  const YamlNode* value(std::ptrdiff_t indent, std::size_t depth, std::string_view top_key) {
    indent_ = indent;
    if (!at_line_end()) return end_line(at_flow() ? flow(depth) : scalar(block_stops));
    const YamlNode& nothing = make(Kind::empty);
    find_content();
    return column() > indent || (column() == indent && at('-')) ? block(depth, top_key) : &nothing;
  }

  const char* next_;
  const char* end_;
  const char* line_start_;
  std::size_t line_ = 1;
  std::ptrdiff_t indent_ = -1;  // Of the block that holds the current value.
  const LongLists& lists_;
  std::deque<YamlNode>& nodes_;
  std::vector<YamlNode*> pool_;
  std::size_t used_ = 0;
  std::size_t& taken_;
};

}  // namespace

const YamlNode* read_plain_yaml(std::string_view text, const LongLists& lists, std::deque<YamlNode>& nodes,
                                std::size_t& taken) {
  try {
    return Parser(text, lists, nodes, taken).document();
  } catch (const NotPlain&) {
    return nullptr;
  }
}

}  // namespace taskbag::workflow
