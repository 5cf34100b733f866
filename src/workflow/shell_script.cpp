#include "workflow/shell_script.h"

#include <algorithm>
#include <optional>

#include "workflow/refusal.h"

namespace taskbag::workflow {

namespace {

using Context = ShellScript::Context;

constexpr char hole_mark = '\x01';  // Any byte that means nothing to the shell. Holes are known by their offsets.

bool ends_word(char c) { return std::string_view(" \t\n;&|()<>").find(c) != std::string_view::npos; }

// Follows the shell's quoting through a script, to tell each hole its context.
class Scanner {
 public:
  Scanner(std::string_view text, std::span<ShellScript::Hole> holes) : text_(text), holes_(holes) {}

  void run() {
    while (!holes_.empty()) {
      if (holes_.front().offset == position_) {
        advance(1, context());
      } else {
        step();
      }
    }
  }

 private:
  enum class Kind : std::uint8_t { script, substitution, double_quotes, expansion, arithmetic, document };
  struct Frame {
    Kind kind = Kind::script;
    int parentheses = 0;
    std::size_t end = 0;  // Of a document.
  };
  struct Document {
    std::string delimiter;
    bool quoted = false;
    bool strips_tabs = false;
  };

  Context context() const {
    if (lost_) return Context::case_in_substitution;
    for (auto frame = frames_.rbegin(); frame->kind != Kind::script && frame->kind != Kind::substitution; ++frame) {
      if (frame->kind == Kind::expansion) return Context::expansion;
      if (frame->kind == Kind::arithmetic) return Context::arithmetic;
    }
    return in_commands() ? Context::bare : Context::double_quotes;
  }
  bool in_commands() const { return frames_.back().kind == Kind::script || frames_.back().kind == Kind::substitution; }
  bool sees(std::string_view start) const { return text_.substr(position_).starts_with(start); }
  std::size_t find(char c, std::size_t from) const { return std::min(text_.find(c, from), text_.size()); }

  // Moves on, and gives `context` to the holes on the way.
  void advance(std::size_t count, Context context = Context::bare) {
    position_ = std::min(position_ + count, text_.size());
    for (; !holes_.empty() && holes_.front().offset < position_; holes_ = holes_.subspan(1)) {
      holes_.front().context = context;
    }
  }
  void open(Kind kind, std::size_t length) {
    frames_.push_back({.kind = kind});
    advance(length);
  }
  void close(std::size_t length) {
    frames_.pop_back();
    advance(length, Context::expansion);
  }

  void step() {
    const Frame& frame = frames_.back();
    if (frame.kind == Kind::document && position_ >= frame.end) {
      frames_.pop_back();
    } else if (sees("\\")) {
      advance(2, Context::backslash);
    } else if (sees("`")) {
      skip_backquotes();
    } else if (sees("$((")) {
      open(Kind::arithmetic, 3);
    } else if (sees("$(")) {
      open(Kind::substitution, 2);
    } else if (sees("${")) {
      open(Kind::expansion, 2);
    } else if (frame.kind == Kind::document) {
      advance(1);
    } else if (frame.kind == Kind::double_quotes) {
      sees("\"") ? close(1) : advance(1);
    } else {
      step_unquoted();
    }
  }

  void step_unquoted() {
    Frame& frame = frames_.back();
    const bool quotes_count = in_commands() || frames_[frames_.size() - 2].kind != Kind::double_quotes;
    if (sees("\"")) {
      open(Kind::double_quotes, 1);
    } else if (sees("'") && quotes_count) {
      const Context outer = context();
      advance(find('\'', position_ + 1) + 1 - position_, outer == Context::bare ? Context::single_quotes : outer);
    } else if (frame.kind == Kind::expansion) {
      sees("}") ? close(1) : advance(1);
    } else if (sees(")") && frame.parentheses == 0 && frame.kind != Kind::script) {
      close(frame.kind == Kind::arithmetic ? 2 : 1);
    } else if (sees("(") || sees(")")) {
      frame.parentheses += sees("(") ? 1 : -1;
      advance(1);
    } else if (in_commands()) {
      step_command();
    } else {
      advance(1);
    }
  }

  void step_command() {
    const bool starts_word = position_ == 0 || ends_word(text_[position_ - 1]);
    if (sees("#") && starts_word) {
      advance(find('\n', position_) - position_);
    } else if (sees("<<<")) {
      advance(3);
    } else if (sees("<<")) {
      announce_document();
    } else if (sees("\n") && !documents_.empty()) {
      enter_document();
    } else {
      // The patterns of a `case` end in ")", and only a full parser tells those from the end of "$(".
      lost_ = lost_ || (frames_.back().kind == Kind::substitution && starts_word && sees("case ") && starts_command());
      advance(1);
    }
  }

  bool starts_command() const {
    const std::string_view before = text_.substr(0, text_.find_last_not_of(" \t", position_ - 1) + 1);
    return ends_word(before.back()) || before.ends_with('{') || before.ends_with("then") || before.ends_with("do") ||
           before.ends_with("else");
  }

  void skip_backquotes() {
    std::size_t end = position_ + 1;
    while (end < text_.size() && text_[end] != '`') end += text_[end] == '\\' ? 2 : 1;
    advance(end + 1 - position_, Context::backquotes);
  }

  void announce_document() {
    Document document{.strips_tabs = sees("<<-")};
    std::size_t end = text_.find_first_not_of(" \t", position_ + (document.strips_tabs ? 3 : 2));
    for (char quote = 0; end < text_.size() && (quote != 0 || !ends_word(text_[end])); ++end) {
      const char c = text_[end];
      const bool quotes = quote != 0 ? c == quote : c == '\'' || c == '"' || c == '\\';
      if (quotes && c != '\\') quote = quote != 0 ? '\0' : c;
      if (!quotes) document.delimiter += c;
      document.quoted = document.quoted || quotes;
    }
    documents_.push_back(std::move(document));
    advance(std::min(end, text_.size()) - position_, Context::quoted_document);
  }

  // Stops at the line break after the delimiter, where the next document of the same command starts.
  void enter_document() {
    const Document document = documents_.front();
    documents_.erase(documents_.begin());
    std::size_t end = position_;
    while (end < text_.size()) {
      const std::size_t start = end + 1;
      end = find('\n', start);
      std::string_view line = text_.substr(start, end - start);
      while (document.strips_tabs && line.starts_with('\t')) line.remove_prefix(1);
      if (line == document.delimiter) break;
    }
    if (document.quoted) {
      advance(end - position_, Context::quoted_document);
    } else {
      frames_.push_back({.kind = Kind::document, .end = end});
    }
  }

  std::string_view text_;
  std::span<ShellScript::Hole> holes_;  // Those still ahead.
  std::size_t position_ = 0;
  std::vector<Frame> frames_{Frame{}};
  std::vector<Document> documents_;  // Announced on this line.
  bool lost_ = false;
};

std::string_view describe(Context context) {
  switch (context) {
    case Context::backquotes:
      return "inside `...`. Use $(...) instead.";
    case Context::backslash:
      return "after a backslash. Remove the backslash, or double the braces if they are meant for the program.";
    case Context::expansion:
      return "inside ${...}. Assign it to a variable first, and use that.";
    case Context::quoted_document:
      return "in a here-document's delimiter, or in one whose delimiter is quoted. Write the delimiter as a bare word.";
    case Context::case_in_substitution:
      return "after a `case` inside $(...). Assign it to a variable first, and use that.";
    default:
      return "inside $((...)), because not all of its values are whole numbers without leading zeros. Use expr or awk.";
  }
}

// Appends references to the `count` variables from number `first`, or to the positional parameters without `first`.
void refer(std::string& script, Context context, std::optional<std::size_t> first, std::size_t count) {
  const bool bare = context == Context::bare;
  if (!first) {
    script += bare ? R"("$@")" : (context == Context::single_quotes ? R"('"$*"')" : "$*");
    return;
  }
  if (context == Context::single_quotes) script += "'\"";
  for (std::size_t i = 0; i < count; ++i) {
    if (i > 0) script += ' ';
    script.append(bare ? "\"${_" : "${_").append(std::to_string(*first + i)).append(bare ? "}\"" : "}");
  }
  if (context == Context::single_quotes) script += "\"'";
}

bool may_change_arguments(std::string_view script) {
  const auto has = [&](std::string_view part) { return script.find(part) != std::string_view::npos; };
  return has("()") || has("shift") || has("set --");
}

// Text copied from a web page has them. They look like spaces, but the shell does not split words there.
void refuse_bare_no_break_spaces(std::string_view script) {
  constexpr std::string_view space = "\u00a0";
  std::vector<ShellScript::Hole> found;
  for (std::size_t at = script.find(space); at != std::string_view::npos; at = script.find(space, at + 1)) {
    found.push_back({.offset = at});
  }
  Scanner(script, found).run();
  if (std::ranges::count(found, Context::bare, &ShellScript::Hole::context) > 0) {
    refuse("The script has a no-break space outside quotes. Type an ordinary space there, or put it in quotes.");
  }
}

}  // namespace

ShellScript::ShellScript(const pb::Template& command) {
  for (const pb::Template::Word& word : command.words()) {
    if (!text_.empty()) text_ += ' ';
    for (const pb::Template::Piece& piece : word.pieces()) {
      if (piece.has_column()) {
        holes_.push_back({.offset = text_.size(), .column = piece.column()});
        text_ += hole_mark;
      } else {
        text_ += piece.text();
      }
    }
  }
  Scanner(text_, holes_).run();
}

void ShellScript::check(std::span<const std::string> columns,
                        const std::function<bool(std::uint32_t)>& holds_numbers) const {
  refuse_bare_no_break_spaces(text_);
  for (const Hole& hole : holes_) {
    if (hole.context > Context::arithmetic || (hole.context == Context::arithmetic && !holds_numbers(hole.column))) {
      refuse("The shell would not keep {{{}}} as text {}", columns[hole.column], describe(hole.context));
    }
  }
}

void ShellScript::expand(std::string_view flags, std::span<const Values> row, pb::Command& command) const {
  // The script is one argument, which Linux limits to 128K. So one long list goes without variables, as "$@".
  constexpr std::size_t long_list = 500;
  std::optional<std::uint32_t> positional;
  command.add_argv("/bin/sh");
  command.add_argv()->assign(flags);
  std::string& script = *command.add_argv();
  if (!holes_.empty()) command.add_argv("sh");

  std::vector<std::optional<std::size_t>> first_variable(row.size());
  std::size_t variables = 0;
  for (const Hole& hole : holes_) {
    if (first_variable[hole.column] || positional == hole.column) continue;
    if (!positional && row[hole.column].size() > long_list && !may_change_arguments(text_)) {
      positional = hole.column;
      continue;
    }
    first_variable[hole.column] = variables + 1;
    for (const std::string_view value : row[hole.column]) {
      command.add_argv()->assign(value);
      const std::string number = std::to_string(++variables);
      script.append("_").append(number).append("=${").append(number).append("}; ");
    }
  }
  if (variables > 0) script.append("shift ").append(std::to_string(variables)).append("; ");
  for (const std::string_view value : positional ? row[*positional] : Values()) command.add_argv()->assign(value);

  std::size_t copied = 0;
  for (const Hole& hole : holes_) {
    script.append(text_, copied, hole.offset - copied);
    refer(script, hole.context, first_variable[hole.column], row[hole.column].size());
    copied = hole.offset + 1;
  }
  script.append(text_, copied);
}

bool is_plain_integer(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  return text == "0" ||
         (!text.empty() && text.front() != '0' && text.find_first_not_of("0123456789") == std::string_view::npos);
}

}  // namespace taskbag::workflow
