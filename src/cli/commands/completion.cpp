#include <algorithm>

#include "cli/command.h"
#include "cli/parser.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

// Each script asks this program, so that what can be completed is written once. It is given the words before the
// cursor.
constexpr std::string_view bash_script = R"sh(_taskbag() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do
    if [[ $word == "$2"* ]]; then COMPREPLY+=("$(printf %q "$word")"); fi
  done < <("$1" completion words "--typed=_$2" -- "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2> /dev/null)
}
complete -o default -F _taskbag taskbag
)sh";

// As a file in $fpath it is the body of _taskbag, and so has to complete as well as define.
constexpr std::string_view zsh_script = R"sh(#compdef taskbag
_taskbag() {
  local -a found=(${(f)"$($words[1] completion words "--typed=_$PREFIX" -- ${(Q)words[2,CURRENT-1]} 2> /dev/null)"})
  compadd -a found || _files
}
if [[ $funcstack[1] == _taskbag ]]; then _taskbag "$@"; else compdef _taskbag taskbag; fi
)sh";

constexpr std::string_view fish_script =
    "complete -c taskbag -a '(taskbag completion words --typed=_(commandline -ct) -- (commandline -opc)[2..] 2> "
    "/dev/null)'\n";

void offer_choices(const Option& option, Console& console) {
  std::string choices(option.value);
  if (choices.find('|') == std::string::npos) return;
  std::ranges::replace(choices, '|', '\n');
  console.out(choices + "\n");
}

// Offering nothing leaves the shell to complete a file's name.
void offer(const Command& command, const std::vector<std::string>& before, bool is_option, Console& console) {
  std::vector<Option> options = command.options;
  std::ranges::copy(common_options(), std::back_inserter(options));
  const auto takes_value = [&](const std::string& word) {
    return std::ranges::find_if(options, [&](const Option& option) {
      return !option.is_positional() && !option.value.empty() &&
             (option.key() == word || option.names.starts_with(word + ","));
    });
  };
  Arguments for_names{{.values = {{"--names", {""}}}}};
  std::size_t positionals = 0;
  for (auto word = before.begin() + 1; word != before.end(); ++word) {
    const auto option = takes_value(*word);
    if (*word == "--") return;
    if (option != options.end() && word + 1 == before.end()) return offer_choices(*option, console);
    if (option != options.end()) {
      for_names.values[option->key()] = {*++word};
    } else if (!word->starts_with('-')) {
      ++positionals;
    }
  }
  for (const Option& option : options) {
    if (is_option && !option.is_positional()) console.out(option.key() + "\n");
    if (is_option || !option.is_positional() || (positionals-- > 0 && !option.repeats())) continue;
    if (option.key() == "JOB") status_command().run(for_names, console);
    return offer_choices(option, console);
  }
}

// Gives "--dir=x" as two words, also where bash has cut it into three, and puts the command first.
std::vector<std::string> plain_words(const std::vector<std::string>& typed) {
  std::vector<std::string> words;
  for (const std::string& word : typed) {
    const std::size_t equals = word.starts_with("--") ? word.find('=') : std::string::npos;
    if (word != "=") words.push_back(word.substr(0, equals));
    if (equals != std::string::npos) words.push_back(word.substr(equals + 1));
  }
  const auto command = find_command_word(words);
  if (command != words.end()) std::rotate(words.begin(), command, command + 1);
  return words;
}

Exit run(const Arguments& arguments, Console& console) {
  if (arguments.text("SHELL") != "words") {
    const std::string shell = arguments.choice("SHELL", {"bash", "zsh", "fish"});
    console.out(shell == "bash" ? bash_script : shell == "zsh" ? zsh_script : fish_script);
    return Exit::ok;
  }
  std::vector<std::string> words = plain_words(arguments.program);
  const bool lacks_command = find_command_word(words) == words.end() &&
                             (words.empty() || (words.back() != "--dir" && words.back() != "--access"));
  for (const Command& command : all_commands()) {
    if (lacks_command) {
      console.out(fmt::format("{}\n", command.name));
    } else if (words.front() == command.name) {
      offer(command, words, arguments.text("--typed").starts_with("_-"), console);
    }
  }
  return Exit::ok;
}

}  // namespace

Command completion_command() {
  return {"completion",
          "Print the script that makes a shell complete taskbag's commands, options and jobs",
          {{"SHELL", "bash|zsh|fish", "bash, zsh or fish"}, {"--typed", "TEXT", "For the scripts' own use"}},
          R"(
  source <(taskbag completion bash)
  taskbag completion fish > ~/.config/fish/completions/taskbag.fish)",
          run,
          true};
}

}  // namespace taskbag::cli
