#include "workflow/pegasus/variables.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <functional>

#include "os/text.h"
#include "taskbag/limits.h"
#include "workflow/refusal.h"

namespace taskbag::workflow::pegasus {

namespace {

bool is_name_letter(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.'; }

// `unset` gives the text for a name that is not set, which stands at an offset.
void fill(std::string& text, const std::function<std::string(const std::string&, std::size_t)>& unset) {
  std::string filled;
  std::size_t copied = 0;
  for (std::size_t open = text.find("${"); open != std::string::npos; open = text.find("${", open + 1)) {
    std::size_t close = open + 2;
    while (is_name_letter(text[close])) ++close;
    if (text[close] != '}' || close == open + 2) continue;
    const std::string name = text.substr(open + 2, close - open - 2);
    const char* value = std::getenv(name.c_str());
    filled.reserve(text.size());
    filled.append(text, copied, open - copied).append(value != nullptr ? value : unset(name, open));
    copied = close + 1;
    if (filled.size() > limits::input_file_bytes) {
      refuse("With ${{{}}} filled in, the file holds more than {}, which is the limit. Use it less.", name,
             os::format_size(limits::input_file_bytes));
    }
  }
  if (copied > 0) text = std::move(filled.append(text, copied));
}

}  // namespace

std::string fill_variables(std::string text) {
  std::string unset;
  return fill_variables(std::move(text), unset);
}

std::string fill_variables(std::string text, std::string& unset) {
  fill(text, [&](const std::string& name, std::size_t /*offset*/) {
    if (unset.empty()) unset = name;
    return "${" + name + "}";
  });
  return text;
}

std::string fill_yaml_variables(std::string& text, const std::string& file) {
  std::string problem;
  std::size_t comment_end = 0;
  fill(text, [&](const std::string& name, std::size_t offset) {
    if (!problem.empty() || offset < comment_end) return "$" + name;
    const std::string_view before(text.data(), offset);
    if (text[text.find_first_not_of(' ', before.rfind('\n') + 1)] == '#') {
      comment_end = text.find('\n', offset);
    } else {
      problem = fmt::format("{}, line {}: the variable {} is not set. Export it.", file,
                            std::ranges::count(before, '\n') + 1, name);
    }
    return "$" + name;
  });
  return problem;
}

}  // namespace taskbag::workflow::pegasus
