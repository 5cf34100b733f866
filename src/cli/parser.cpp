#include "cli/parser.h"

#include <CLI/CLI.hpp>

#include <algorithm>

#include "workflow/spelling.h"

namespace taskbag::cli {

namespace {

constexpr std::size_t help_indent = 28;

std::string overview(const std::vector<Command>& commands) {
  std::string text =
      "taskbag gets many tasks done on many machines.\n\nUsage: taskbag COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Command& command : commands) {
    text += fmt::format("  {:<12}{}\n", command.name, command.summary.substr(0, command.summary.find('\n')));
  }
  return text +
         "\nExamples:\n"
         "  taskbag run --range 1..100 -- ./simulate --seed {}\n"
         "  taskbag run --help\n"
         "\nExit status: 0 all ok; 1 not all ok, or out of time; 2 bad usage or input; 3 no server; 130 interrupted.\n";
}

// Removes the command's name from `words`.
const Command* take_command(const std::vector<Command>& commands, std::vector<std::string>& words) {
  const auto word = find_command_word(words);
  if (word == words.end()) return nullptr;
  const std::string name = std::move(*word);
  words.erase(word);
  if (name == "help") {
    words.emplace_back("--help");
    return take_command(commands, words);
  }
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (command.name == name) return &command;
    names.emplace_back(command.name);
  }
  const auto meant = workflow::closest(name, names);
  refuse(R"(There is no command "{}". {})", name,
         meant ? fmt::format(R"(Did you mean "{}"?)", *meant) : "List them with: taskbag --help");
}

// CLI11 would split a word in brackets at its commas. No real word has this in it.
constexpr char shield = '\0';

CLI::Option* declare(CLI::App& app, const Option& option) {
  const std::string help(option.help);
  if (!option.is_positional() && option.value.empty()) {
    return app.add_flag(option.bare_names(), help)->disable_flag_override();
  }
  CLI::Option* declared = app.add_option(option.bare_names(), help)->required(option.is_required());
  declared->option_text(option.is_positional() ? " " : std::string(option.value));
  if (option.repeats()) declared->take_all();
  if (option.repeats() && option.is_positional()) declared->expected(1, -1)->allow_extra_args();
  return declared;
}

void refuse_unknown_options(const Command& command, const std::vector<Option>& options,
                            const std::vector<std::string>& extras) {
  if (extras.empty()) return;
  const std::string& extra = extras.front();
  std::vector<std::string> names;
  std::ranges::transform(options, std::back_inserter(names), &Option::key);
  if (const auto meant = workflow::closest(extra.substr(0, extra.find('=')), names); meant && extra.starts_with('-')) {
    refuse(R"({} has no option {}. Did you mean {}?)", command.name, extra, *meant);
  }
  refuse(R"({0} does not take "{1}".{2} See: taskbag {0} --help)", command.name, extra,
         command.takes_program ? " A program and its arguments go after --." : "");
}

}  // namespace

std::vector<std::string>::iterator find_command_word(std::vector<std::string>& words) {
  auto word = words.begin();
  for (; word != words.end() && word->starts_with('-'); ++word) {
    if ((*word == "--dir" || *word == "--access") && word + 1 != words.end()) ++word;
  }
  return word;
}

Exit parse_and_run(const std::vector<std::string>& words, Console& console) {
  const std::vector<Command> commands = all_commands();
  std::vector<std::string> rest(words.begin() + 1, words.end());
  const Command* command = take_command(commands, rest);
  if (command == nullptr) {
    const auto asks = [&](std::string_view option) { return std::ranges::count(rest, option) > 0; };
    if (asks("--version")) {
      console.out("taskbag " TASKBAG_VERSION "\n");
    } else if (asks("--help") || asks("-h")) {
      console.out(overview(commands));
    } else {
      console.err(overview(commands));
      return Exit::bad_input;
    }
    return Exit::ok;
  }

  Arguments arguments;
  arguments.words = words;
  if (const auto dashes = std::ranges::find(rest, "--"); command->takes_program && dashes != rest.end()) {
    arguments.program.assign(dashes + 1, rest.end());
    rest.erase(dashes, rest.end());
  }
  CLI::App app(std::string(command->summary), fmt::format("taskbag {}", command->name));
  app.allow_extras()->footer(fmt::format("Examples:{}", command->examples))->get_formatter()->column_width(help_indent);
  std::vector<Option> options = command->options;
  std::ranges::copy(common_options(), std::back_inserter(options));
  std::map<std::string, const CLI::Option*> declared;
  for (const Option& option : options) declared[option.key()] = declare(app, option);
  try {
    std::ranges::reverse(rest);
    for (std::string& word : rest) {
      if (word.starts_with('[') && word.ends_with(']')) word += shield;
    }
    app.parse(rest);
    std::vector<std::string> extras = app.remaining();
    std::erase(extras, "--");
    refuse_unknown_options(*command, options, extras);
    for (const Option& option : options) {
      const auto& given = declared[option.key()]->results();
      if (given.size() > 1 && !option.repeats() && !option.value.empty()) refuse("{} is given twice.", option.key());
      for (const std::string& value : given)
        arguments.values[option.key()].push_back(value.substr(0, value.find(shield)));
    }
  } catch (const CLI::CallForHelp&) {
    console.out(app.help());
    return Exit::ok;
  } catch (const CLI::ParseError& error) {
    refuse("{}. See: taskbag {} --help", error.what(), command->name);
  }
  return command->run(arguments, console);
}

}  // namespace taskbag::cli
