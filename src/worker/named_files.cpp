#include "worker/named_files.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <glob.h>

#include <algorithm>
#include <array>
#include <climits>
#include <optional>
#include <span>

#include "os/spawn.h"
#include "worker/shell_words.h"

namespace taskbag::worker {

namespace {

using Use = NamedFile::Use;

// These show the process that looks at them, not data.
bool is_system_path(std::string_view path) {
  return (path.starts_with("/dev/") && !path.starts_with("/dev/shm/")) || path.starts_with("/proc/") ||
         path.starts_with("/sys/");
}

bool announces_output(std::string_view option) {
  static constexpr std::array<std::string_view, 8> names{"o",       "of",       "out",         "output",
                                                         "outfile", "out-file", "output-file", "output_file"};
  option.remove_prefix(std::min(option.find_first_not_of('-'), option.size()));
  return std::ranges::find(names, option) != names.end();
}

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// These start a program that a later word names. An option stands in a program's place after `nice` or `env`.
bool is_wrapper(std::string_view program) {
  static constexpr std::array<std::string_view, 19> names{
      "command", "env",      "eval",   "find", "flock",  "ionice",  "mpiexec", "mpirun",  "nice", "nohup",
      "numactl", "parallel", "setsid", "srun", "stdbuf", "taskset", "time",    "timeout", "xargs"};
  return program.starts_with('-') || std::ranges::find(names, last_part(program)) != names.end();
}

// Where the script is in `sh -ec SCRIPT`, also behind a wrapper such as `nice`.
std::optional<std::size_t> find_script(std::span<const std::string_view> argv) {
  static constexpr std::array<std::string_view, 5> shells{"sh", "bash", "dash", "ksh", "zsh"};
  bool in_shell = false;
  bool has_script = false;
  for (std::size_t i = 0; i < argv.size(); ++i) {
    const std::string_view word = argv[i];
    if (!in_shell) {
      in_shell = std::ranges::find(shells, last_part(word)) != shells.end();
    } else if (!word.starts_with('-')) {
      return has_script ? std::optional(i) : std::nullopt;
    } else if (!word.starts_with("--")) {
      has_script |= word.find('c') != std::string_view::npos;
      if (word.ends_with('o')) ++i;  // -o pipefail
    }
  }
  return std::nullopt;
}

class Collector {
 public:
  Collector(std::string directory, const Environment& environment)
      : directory_(std::move(directory)), environment_(environment) {}

  std::vector<NamedFile> collect(std::span<const std::string_view> argv) {
    const std::optional<std::size_t> script = find_script(argv);
    for (std::size_t i = 0; i < argv.size(); ++i) {
      if (i == 0) {
        add_program(argv[i]);
      } else if (i != script) {
        add_argument(argv[i], argv[i - 1]);
      }
    }
    add_script_of(argv, 0);
    return std::move(files_);
  }

 private:
  static constexpr int deepest_shell = 3;

  void add_script_of(std::span<const std::string_view> argv, int depth) {
    const std::optional<std::size_t> script = find_script(argv);
    if (!script || depth == deepest_shell) return;
    std::vector<std::string_view> command;
    std::string_view previous;
    const std::vector<ShellWord> words = shell_words(argv[*script], argv.subspan(*script + 1), environment_);
    for (const ShellWord& word : words) {
      if (word.role == ShellWord::Role::program) {
        add_script_of(command, depth + 1);
        command.assign(1, word.text);
        add_program(word.text);
      } else if (word.role == ShellWord::Role::target) {
        add(word.text, Use::output);
      } else if (word.role == ShellWord::Role::search_path) {
        assigned_path_ = word.text;
      } else if (word.role == ShellWord::Role::argument) {
        command.push_back(word.text);
        add_argument(word.text, previous);
        if (word.is_pattern) add_matches(word.text);
        if (previous == "cd") entered_ = os::path_from(entered_, word.text);
      }
      previous = word.text;
    }
    add_script_of(command, depth + 1);
  }

  void add_program(std::string_view name) {
    add_from_path(name);
    awaits_program_ = is_wrapper(name);
  }

  // An assignment to PATH may hold for one command only, so a program is looked for with it and without.
  bool add_from_path(std::string_view name) {
    const std::string usual = os::find_program(name, environment_.search_path(), directory_);
    const std::string other = assigned_path_.empty() ? "" : os::find_program(name, assigned_path_, directory_);
    add(usual, Use::program);
    add(other, Use::program);
    return !usual.empty() || !other.empty();
  }

  void add_argument(std::string_view word, std::string_view previous) {
    if (awaits_program_ && word.find('/') == std::string_view::npos && add_from_path(word))
      awaits_program_ = is_wrapper(word);
    add(word, previous.starts_with('-') && announces_output(previous) ? Use::likely_output : Use::unknown);
    if (const std::size_t equals = word.find('='); equals != std::string_view::npos) {
      add(word.substr(equals + 1), announces_output(word.substr(0, equals)) ? Use::likely_output : Use::unknown);
    }
  }

  void add_matches(const std::string& pattern) {
    std::string escaped;
    for (const char c : os::path_from(directory_, entered_))
      escaped += c == '/' ? std::string("/") : std::string{'\\', c};
    glob_t found{};
    ::glob(os::path_from(escaped, pattern).c_str(), GLOB_NOSORT, nullptr, &found);
    std::vector<std::string> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    ::globfree(&found);
    std::ranges::sort(matches);
    for (std::string& match : matches) add_path(std::move(match), Use::unknown);
  }

  void add(std::string_view name, Use use) {
    if (name.empty() || name.size() >= PATH_MAX) return;
    add_path(os::path_from(directory_, name), use);
    // A `cd` may be conditional or in a subshell, so what follows it is looked for in both places.
    if (!entered_.empty()) add_path(os::path_from(directory_, os::path_from(entered_, name)), use);
  }

  void add_path(std::string path, Use use) {
    if (is_system_path(path)) return;
    const auto [entry, is_new] = indexes_.try_emplace(path, files_.size());
    if (is_new) files_.push_back({.path = std::move(path)});
    files_[entry->second].use = std::max(files_[entry->second].use, use);
  }

  std::string directory_;
  const Environment& environment_;
  std::string entered_;
  std::string assigned_path_;
  bool awaits_program_ = false;
  std::vector<NamedFile> files_;
  boost::unordered_flat_map<std::string, std::size_t> indexes_;
};

}  // namespace

std::vector<NamedFile> named_files(const std::string& directory, const Environment& environment,
                                   const pb::Command& command) {
  const std::vector<std::string_view> argv(command.argv().begin(), command.argv().end());
  return Collector(directory, environment).collect(argv);
}

std::set<std::string> command_names(const Environment& environment, const pb::Command& command) {
  const std::vector<std::string_view> argv(command.argv().begin(), command.argv().end());
  std::set<std::string> names;
  if (const std::optional<std::size_t> script = find_script(argv)) {
    for (const ShellWord& word : shell_words(argv[*script], std::span(argv).subspan(*script + 1), environment)) {
      if (word.role == ShellWord::Role::program) names.emplace(last_part(word.text));
    }
  } else if (!argv.empty()) {
    names.emplace(last_part(argv.front()));
  }
  return names;
}

}  // namespace taskbag::worker
