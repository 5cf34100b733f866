#include "worker/named_files.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <optional>
#include <span>

#include "os/spawn.h"
#include "worker/file_hashes.h"
#include "worker/script_file.h"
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
  static constexpr auto names =
      std::to_array<std::string_view>({"o", "of", "out", "output", "outfile", "out-file", "output-file", "output_file",
                                       "outdir", "out-dir", "output-dir", "output_dir"});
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

// These say where or in which session a task runs, and would make every result look outdated.
bool is_circumstance(std::string_view variable) {
  static constexpr auto starts =
      std::to_array<std::string_view>({"TASKBAG_", "SLURM_", "SSH_", "XDG_", "CUDA_VISIBLE_DEVICES=", "DISPLAY=",
                                       "HOME=", "HOSTNAME=", "OLDPWD=", "PATH=", "SHLVL=", "TERM=", "TMPDIR=", "_="});
  return std::ranges::any_of(starts, [&](std::string_view start) { return variable.starts_with(start); });
}

// Where the script is in `sh -ec SCRIPT`, also behind a wrapper such as `nice`.
std::optional<std::size_t> find_script(std::span<const std::string_view> argv) {
  bool in_shell = false;
  bool has_script = false;
  for (std::size_t i = 0; i < argv.size(); ++i) {
    const std::string_view word = argv[i];
    if (!in_shell) {
      in_shell = is_shell(word);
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
  Collector(std::string directory, const Environment& environment, std::set<std::string>* variables)
      : directory_(std::move(directory)), environment_(environment), variables_(variables) {}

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
    // The list grows meanwhile, but has no path twice.
    for (std::size_t next = 0; next < files_.size() && followed_.size() < most_scripts; ++next) {
      const auto& [path, use] = files_[next];
      if (use == Use::program || (use == Use::unknown && path.ends_with(".sh"))) follow(path);
    }
    return std::move(files_);
  }

 private:
  static constexpr int deepest_shell = 3;
  static constexpr std::size_t most_scripts = 64;

  void add_script_of(std::span<const std::string_view> argv, int depth) {
    const std::optional<std::size_t> script = find_script(argv);
    if (!script || depth == deepest_shell) return;
    std::vector<std::string_view> command;
    std::string_view previous;
    const std::vector<ShellWord> words = shell_words(argv[*script], argv.subspan(*script + 1), environment_);
    for (const ShellWord& word : words) {
      if (word.role == ShellWord::Role::variable) {
        note_variable(word.text);
        continue;
      }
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

  // Of a script's file only the code that it runs counts. Its other words name logs and scratch files as often as not.
  void follow(std::string path) {
    const std::string script = read_shell_script(path);
    if (script.empty()) return;
    const std::string_view self = followed_.emplace_back(std::move(path));
    // Installed wrappers mention many variables that differ between logins.
    const bool is_users_own = self.starts_with(directory_ + "/");
    std::set<std::string> programs;
    bool awaits_script = false;
    for (const ShellWord& word : shell_words(script, {&self, 1}, environment_)) {
      if (word.role == ShellWord::Role::variable && is_users_own) note_variable(word.text);
      if (word.role == ShellWord::Role::search_path) assigned_path_ = word.text;
      const bool is_operand = word.role == ShellWord::Role::argument && !word.text.starts_with('-');
      if (word.role == ShellWord::Role::program || (is_operand && awaits_program_ && is_executable(word.text))) {
        if (programs.insert(word.text).second) add_from_path(word.text);
        add_beside(self, word.text);
        awaits_program_ = is_wrapper(word.text);
        awaits_script = is_interpreter(word.text);
      } else if (is_operand && std::exchange(awaits_script, false)) {
        add_if_regular(os::path_from(directory_, word.text));
        add_beside(self, word.text);
      }
    }
  }

  bool is_executable(std::string_view name) const {
    const std::string found = os::find_program(name, environment_.search_path(), directory_);
    return !found.empty() && ::access(os::path_from(directory_, found).c_str(), X_OK) == 0;
  }

  // As in "$(dirname "$0")/helper", of which only the end is known.
  void add_beside(std::string_view script, std::string_view name) {
    if (name.find('/') == std::string_view::npos && name.find('.') == std::string_view::npos) return;
    add_if_regular(
        std::filesystem::path(std::string(script.substr(0, script.rfind('/') + 1)).append(name)).lexically_normal());
  }

  void add_if_regular(std::string path) {
    if (Stamp::of(path).kind == Stamp::Kind::regular) add_path(std::move(path), Use::program);
  }

  void note_variable(const std::string& variable) {
    if (variables_ != nullptr && !is_circumstance(variable)) variables_->insert(variable);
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
  std::set<std::string>* variables_;
  std::vector<std::string> followed_;
  std::string entered_;
  std::string assigned_path_;
  bool awaits_program_ = false;
  std::vector<NamedFile> files_;
  boost::unordered_flat_map<std::string, std::size_t> indexes_;
};

}  // namespace

std::vector<NamedFile> named_files(const std::string& directory, const Environment& environment,
                                   const pb::Command& command, std::set<std::string>* variables) {
  const std::vector<std::string_view> argv(command.argv().begin(), command.argv().end());
  return Collector(directory, environment, variables).collect(argv);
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
