#include "worker/shell_words.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <utility>

#include "os/kernel_file.h"

namespace taskbag::worker {

namespace {

using Role = ShellWord::Role;

bool is_among(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::string_view leading_name(std::string_view text) {
  return {text.begin(), std::ranges::find_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; })};
}

bool precedes_a_program(std::string_view word) {
  static constexpr std::array<std::string_view, 17> words{"!",    "{",     "if",     "then",  "elif",    "else",
                                                          "do",   "env",   "while",  "until", "exec",    "time",
                                                          "nice", "nohup", "export", "local", "readonly"};
  return std::ranges::find(words, word) != words.end();
}

class Reader {
 public:
  Reader(std::string_view script, std::span<const std::string_view> arguments, const Environment& environment)
      : rest_(script), arguments_(arguments.begin(), arguments.end()), environment_(environment) {}

  std::vector<ShellWord> read() {
    commands('\0', 0);
    return std::move(words_);
  }

 private:
  static constexpr int deepest_nesting = 32;

  struct Value {
    std::string text;
    bool from_arguments = false;
    bool is_pattern = false;
  };

  bool take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  std::string_view take_up_to(char end) {
    const std::string_view text = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(text.size());
    return text;
  }

  char take_one() {
    const char c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }

  void commands(char closer, int depth) {
    bool at_program = true;
    while (!rest_.empty() && depth < deepest_nesting && !take({&closer, 1})) {
      if (take("(")) {
        commands(')', depth + 1);
      } else if (take("#")) {
        take_up_to('\n');
      } else if (take("\\\n")) {
        continue;
      } else if (!document_ends_.empty() && take("\n")) {
        for (const std::string& end : std::exchange(document_ends_, {})) here_document(end, depth);
        at_program = true;
      } else if (is_among(rest_.front(), "<>")) {
        redirection(closer, depth);
      } else if (is_among(rest_.front(), " \t\n;&|)")) {
        at_program = !is_among(take_one(), " \t") || at_program;
      } else {
        at_program = command_word(at_program, closer, depth);
      }
    }
  }

  // It may be a script, but a quote that it leaves open must not swallow the commands after it.
  void here_document(std::string_view end, int depth) {
    const std::string_view start = rest_;
    std::size_t size = 0;
    while (!rest_.empty()) {
      std::string_view line = take_up_to('\n');
      take("\n");
      line.remove_prefix(std::min(line.find_first_not_of('\t'), line.size()));
      if (line == end) break;
      size = start.size() - rest_.size();
    }
    const std::string_view after = std::exchange(rest_, start.substr(0, size));
    commands('\0', depth + 1);
    document_ends_.clear();
    rest_ = after;
  }

  void redirection(char closer, int depth) {
    if (take("<<<")) return;
    if (take("<<")) {
      while (take("-") || take(" ")) {
      }
      document_ends_.push_back(word(closer, depth).text);
      return;
    }
    const bool appends = take(">>");
    const bool writes = appends || take_one() == '>';
    const bool names_descriptor = take("&");
    while (take("|") || take(" ")) {
    }
    Value file = word(closer, depth);
    if (names_descriptor) return;
    const Role written = appends && !file.from_arguments ? Role::log : Role::target;
    add(writes ? written : Role::argument, std::move(file));
  }

  // Returns whether the next word is where a program's name stands.
  bool command_word(bool at_program, char closer, int depth) {
    const std::string_view name = leading_name(rest_);
    if (at_program && !name.empty() && rest_.substr(name.size()).starts_with('=')) {
      rest_.remove_prefix(name.size() + 1);
      Value value = word(closer, depth);
      variables_[name] = value;
      add(name == "PATH" ? Role::search_path : Role::argument, std::move(value));
      return true;
    }
    Value value = word(closer, depth);
    const char next = rest_.empty() ? ' ' : rest_.front();
    if (is_among(next, "<>") && value.text.size() == 1 && is_digit(value.text.front())) return at_program;
    if (next == ')' && closer != ')') return true;  // A pattern of `case`.
    if (at_program && precedes_a_program(value.text)) return true;
    if (at_program && value.text == "shift") {
      shift();
    } else {
      add(at_program ? Role::program : Role::argument, std::move(value));
    }
    return false;
  }

  void shift() {
    const std::int64_t count = os::take_number(rest_).value_or(1);
    if (count > 0 && count < std::ssize(arguments_))
      arguments_.erase(arguments_.begin() + 1, arguments_.begin() + 1 + count);
  }

  Value word(char closer, int depth) {
    Value value;
    if (take("~/")) value.text = lookup("HOME").text + "/";
    bool quoted = false;
    while (!rest_.empty() && (quoted || (rest_.front() != closer && !is_among(rest_.front(), " \t\n;&|()<>")))) {
      const char c = take_one();
      if (c == '"') {
        quoted = !quoted;
      } else if (c == '\'' && !quoted) {
        value.text += take_up_to('\'');
        take("'");
      } else if (c == '\\' && !rest_.empty() && (!quoted || is_among(rest_.front(), "$`\"\\\n"))) {
        if (!take("\n")) value.text += take_one();
      } else if (c == '`') {
        commands('`', depth + 1);
      } else if (c == '$') {
        const Value part = expansion(depth);
        value.text += part.text;
        value.from_arguments |= part.from_arguments;
      } else {
        value.text += c;
        value.is_pattern |= !quoted && is_among(c, "*?[");
      }
    }
    return value;
  }

  // What follows a $.
  Value expansion(int depth) {
    if (take("((")) {
      for (int open = 2; open > 0 && !rest_.empty();) {
        const char c = take_one();
        open += static_cast<int>(c == '(') - static_cast<int>(c == ')');
      }
      return {};
    }
    if (take("(pwd)")) return lookup("PWD");
    if (take("(")) {
      commands(')', depth + 1);
      return {};
    }
    if (take("{")) {
      const std::string_view inside = take_up_to('}');
      take("}");
      const std::string_view name = leading_name(inside);
      return modified(lookup(name), inside.substr(name.size()));
    }
    const bool one_letter = !rest_.empty() && (is_digit(rest_.front()) || is_among(rest_.front(), "@*#?$!"));
    const std::string_view name = one_letter ? rest_.substr(0, 1) : leading_name(rest_);
    rest_.remove_prefix(name.size());
    return name.empty() ? Value{.text = "$"} : lookup(name);
  }

  // The modifiers that commonly make a file's name: ${name:-default}, ${name%.suffix} and ${name%/*}.
  static Value modified(Value value, std::string_view modifier) {
    if (modifier.starts_with(":-") && value.text.empty()) {
      value.text = modifier.substr(2);
    } else if (modifier == "%.*" || modifier == "%/*") {
      value.text = value.text.substr(0, value.text.rfind(modifier[1]));
    } else if (modifier.starts_with('%') && value.text.ends_with(modifier.substr(1))) {
      value.text.resize(value.text.size() + 1 - modifier.size());
    }
    return value;
  }

  Value lookup(std::string_view name) {
    if (const auto position = os::first_number(name)) {
      const auto index = static_cast<std::size_t>(*position);
      return {.text = std::string(index < arguments_.size() ? arguments_[index] : ""), .from_arguments = true};
    }
    if (const auto found = variables_.find(name); found != variables_.end()) return found->second;
    Value value{.text = std::string(environment_.get(name).value_or(""))};
    if (!value.text.empty()) add(Role::variable, {.text = std::string(name) + "=" + value.text});
    return value;
  }

  void add(Role role, Value value) {
    if (value.text.empty()) return;
    words_.push_back({.role = role, .text = std::move(value.text), .is_pattern = value.is_pattern});
  }

  std::string_view rest_;
  std::vector<std::string_view> arguments_;
  const Environment& environment_;
  std::map<std::string_view, Value> variables_{{"PWD", Value{.text = "."}}};
  std::vector<std::string> document_ends_;  // Of the here-documents that start on the next line.
  std::vector<ShellWord> words_;
};

}  // namespace

std::vector<ShellWord> shell_words(std::string_view script, std::span<const std::string_view> arguments,
                                   const Environment& environment) {
  return Reader(script, arguments, environment).read();
}

}  // namespace taskbag::worker
