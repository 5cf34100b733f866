#include "workflow/yaml_tree.h"

#include <boost/locale/utf.hpp>
#include <libfyaml.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <utility>

#include "os/text.h"
#include "workflow/input_file.h"
#include "workflow/plain_yaml.h"
#include "workflow/refusal.h"
#include "workflow/spelling.h"

namespace taskbag::workflow {

namespace {

using Kind = YamlNode::Kind;

constexpr std::size_t most_aliased_bytes = 64 * MiB;  // What all aliases together would take if written out.

std::string text_of(fy_token* token) {
  std::size_t size = 0;
  const char* text = token == nullptr ? nullptr : fy_token_get_text(token, &size);
  return text == nullptr ? std::string() : std::string(text, size);
}

// libfyaml takes a bad byte in a comment for the end of the file, and drops the rest without a word.
void check_encoding(std::string_view text, const std::string& file) {
  namespace utf = boost::locale::utf;
  for (const char* next = text.begin(); next != text.end();) {
    if (std::uint64_t eight = 0; std::cmp_greater_equal(text.end() - next, sizeof eight)) {
      std::memcpy(&eight, next, sizeof eight);
      if ((eight & 0x8080'8080'8080'8080) == 0) {
        next += sizeof eight;
        continue;
      }
    }
    const char* start = next;
    const utf::code_point letter = utf::utf_traits<char>::decode(next, text.end());
    if (letter == utf::illegal || letter == utf::incomplete) {
      refuse(Place{file, static_cast<std::size_t>(std::count(text.begin(), start, '\n')) + 1},
             "this is not UTF-8. Save the file as UTF-8.");
    }
  }
}

// libfyaml's events, one at a time.
class Events {
 public:
  Events(std::string_view text, const std::string& file) : text_(text), place_{file, 1} {
    fy_diag_cfg settings{};
    fy_diag_cfg_default(&settings);
    diagnostics_.reset(fy_diag_create(&settings));
    fy_diag_set_collect_errors(diagnostics_.get(), true);
    const fy_parse_cfg options{.flags = FYPCF_QUIET, .diag = diagnostics_.get()};
    parser_.reset(fy_parser_create(&options));
    if (!parser_ || fy_parser_set_string(parser_.get(), text.data(), text.size()) != 0) throw std::bad_alloc();
  }
  Events(const Events&) = delete;
  Events& operator=(const Events&) = delete;
  ~Events() { fy_parser_event_free(parser_.get(), event_); }

  fy_event_type advance() {
    fy_parser_event_free(parser_.get(), event_);
    event_ = fy_parser_parse(parser_.get());
    if (event_ == nullptr) refuse_syntax();
    if (const fy_mark* mark = fy_event_start_mark(event_)) place_.line = static_cast<std::size_t>(mark->line) + 1;
    return event_->type;
  }
  const fy_event& current() const { return *event_; }
  const Place& place() const { return place_; }

 private:
  [[noreturn]] void refuse_syntax() {
    void* cursor = nullptr;
    const fy_diag_error* error = fy_diag_errors_iterate(diagnostics_.get(), &cursor);
    if (error != nullptr && error->line > 0) place_.line = static_cast<std::size_t>(error->line);
    std::string_view rest = text_;
    std::string_view line;
    for (std::size_t i = 0; i < place_.line; ++i) line = take_line(rest);
    std::string_view advice = "Check the indentation, and put quotes around a value that holds \": \".";
    if (line.find('{') != std::string_view::npos) {
      advice = R"(Put quotes around a value that starts with "{", holds ": ", or has braces inside [...].)";
    }
    if (line.find_first_not_of(' ') == line.find('\t') && !line.empty()) advice = "Indent with spaces, not tabs.";
    if (line.starts_with("```")) advice = "Remove this Markdown fence, and the one that closes it.";
    if (const std::size_t space = text_.find(":\u00a0"); space != std::string_view::npos) {
      place_.line = static_cast<std::size_t>(std::ranges::count(text_.substr(0, space), '\n')) + 1;
      advice = "A no-break space follows the colon. Type an ordinary space there.";
    }
    refuse(place_, "this is not valid YAML ({}). {}", error != nullptr ? trim(error->msg) : "no cause given", advice);
  }

  std::string_view text_;
  Place place_;
  std::unique_ptr<fy_diag, void (*)(fy_diag*)> diagnostics_{nullptr, fy_diag_destroy};
  std::unique_ptr<fy_parser, void (*)(fy_parser*)> parser_{nullptr, fy_parser_destroy};
  fy_event* event_ = nullptr;
};

class Composer {
 public:
  Composer(Events& events, std::deque<YamlNode>& nodes, const LongLists& lists)
      : events_(events), nodes_(nodes), lists_(lists) {}

  // Makes the node that starts at the current event.
  const YamlNode* compose(std::size_t depth, std::string_view top_key = {}) {
    const fy_event& event = events_.current();
    if (event.type == FYET_ALIAS) return follow(text_of(event.alias.anchor));
    if (depth > deepest_nesting) {
      refuse(events_.place(), "the nesting is more than {} deep, which is the limit.", deepest_nesting);
    }
    YamlNode& node = nodes_.emplace_back(YamlNode{.line = events_.place().line});
    const std::size_t before = bytes_++;
    std::string anchor;
    if (event.type == FYET_SCALAR) {
      anchor = text_of(event.scalar.anchor);
      node.text = text_of(event.scalar.value);
      const bool absent = event.scalar.value == nullptr ||
                          (node.text.empty() && fy_token_scalar_style(event.scalar.value) == FYSS_PLAIN);
      node.kind = absent ? Kind::empty : Kind::scalar;
      bytes_ += node.text.size();
    } else if (event.type == FYET_SEQUENCE_START) {
      anchor = text_of(event.sequence_start.anchor);
      node.kind = Kind::list;
      const bool is_long = anchor.empty() && lists_.has(top_key);
      while (events_.advance() != FYET_SEQUENCE_END) {
        const std::size_t kept = nodes_.size();
        const YamlNode* item = compose(depth + 1);
        if (is_long) {
          lists_.take(top_key, *item);
          nodes_.resize(std::max(kept, anchored_nodes_));
        } else {
          node.items.push_back(item);
        }
      }
    } else {
      anchor = text_of(event.mapping_start.anchor);
      node.kind = Kind::map;
      compose_entries(node, depth);
    }
    if (!anchor.empty()) {
      anchors_[anchor] = {&node, bytes_ - before};
      anchored_nodes_ = nodes_.size();
    }
    return &node;
  }

 private:
  struct Anchor {
    const YamlNode* node = nullptr;
    std::size_t bytes = 0;
  };

  Place place_of(const YamlNode& node) const { return {events_.place().file, node.line}; }

  const YamlNode* follow(const std::string& name) {
    const auto found = anchors_.find(name);
    if (found == anchors_.end()) {
      refuse(events_.place(), "*{0} comes before any complete &{0}. Define it first, or put the value in quotes.",
             name);
    }
    bytes_ += found->second.bytes;
    aliased_bytes_ += found->second.bytes;
    if (aliased_bytes_ > most_aliased_bytes) {
      refuse(events_.place(), "the aliases stand for more than {}, which is the limit. Use fewer.",
             os::format_size(most_aliased_bytes));
    }
    return found->second.node;
  }

  void compose_entries(YamlNode& map, std::size_t depth) {
    std::map<std::string_view, std::size_t> lines;
    std::vector<const YamlNode*> merged;
    while (events_.advance() != FYET_MAPPING_END) {
      const YamlNode* key = compose(depth + 1);
      events_.advance();
      const YamlNode* value = compose(depth + 1, depth == 0 ? key->text : std::string_view());
      if (key->kind != Kind::scalar)
        refuse(place_of(*key), "a key must be text. Put quotes around values with braces.");
      if (const auto [first, fresh] = lines.emplace(key->text, key->line); !fresh) {
        refuse(place_of(*key), R"("{}" is repeated from line {}. Remove or rename one.)", key->text, first->second);
      }
      if (key->text != "<<") {
        map.entries.push_back({key, value});
      } else {
        merged = value->kind == Kind::list ? value->items : std::vector{value};
      }
    }
    for (const YamlNode* other : merged) {
      if (other->kind != Kind::map) refuse(place_of(map), R"("<<" can merge only maps. Give it the alias of one.)");
      for (const YamlNode::Entry& entry : other->entries) {
        if (lines.emplace(entry.key->text, 0).second) map.entries.push_back(entry);
      }
    }
  }

  Events& events_;
  std::deque<YamlNode>& nodes_;
  const LongLists& lists_;
  std::map<std::string, Anchor> anchors_;
  std::size_t anchored_nodes_ = 0;  // An alias may still point to any node before this one.
  std::size_t bytes_ = 0;           // Of the document so far, with its aliases written out.
  std::size_t aliased_bytes_ = 0;
};

}  // namespace

const YamlNode* YamlNode::find(std::string_view key) const {
  const auto found = std::ranges::find_if(entries, [&](const Entry& entry) { return entry.key->text == key; });
  return found == entries.end() ? nullptr : found->value;
}

bool LongLists::has(std::string_view key) const { return std::ranges::count(keys, key) > 0; }

YamlTree::YamlTree(std::string_view text, const std::string& file, const LongLists& lists) {
  check_encoding(text, file);
  std::size_t taken = 0;
  if (!lists.keys.empty()) root_ = read_plain_yaml(text, lists, nodes_, taken);
  if (root_ != nullptr) return;
  nodes_.clear();
  std::size_t seen = 0;
  const LongLists untaken{lists.keys, [&](std::string_view key, const YamlNode& item) {
                            if (seen++ >= taken) lists.take(key, item);
                          }};
  const LongLists none;
  Events events(text, file);
  for (fy_event_type type = events.advance(); type != FYET_STREAM_END; type = events.advance()) {
    if (type != FYET_DOCUMENT_START) continue;
    events.advance();
    const YamlNode* document = Composer(events, nodes_, root_ == nullptr ? untaken : none).compose(0);
    if (root_ == nullptr) root_ = document;
    if (document != root_ && document->kind != Kind::empty) {
      refuse(Place{file, document->line}, "a second document starts here. Give each workflow a file of its own.");
    }
  }
  if (root_ == nullptr) root_ = &nodes_.emplace_back(YamlNode{.line = 1});
}

}  // namespace taskbag::workflow
