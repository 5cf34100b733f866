#include "sandbox/folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "taskbag/error.h"

namespace taskbag::sandbox {

namespace fs = std::filesystem;
using worker::Stamp;

std::optional<std::string> inner_name(const std::string& name) {
  const fs::path path(name);
  if (name.empty() || path.is_absolute() || name.find('\0') != std::string::npos) return std::nullopt;
  if (std::find(path.begin(), path.end(), "..") != path.end()) return std::nullopt;
  std::string plain = path.lexically_normal();
  if (plain.ends_with('/')) plain.pop_back();
  return plain;
}

bool is_within(std::string_view name, std::string_view root) {
  return root == "." || (name.starts_with(root) && (name.size() == root.size() || name[root.size()] == '/'));
}

std::string bytes_of(const os::Digest& digest) { return {digest.begin(), digest.end()}; }

std::string path_of(const os::Fd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

std::string parent_of(const std::string& name) {
  const std::size_t slash = name.rfind('/');
  return slash == std::string::npos ? "." : name.substr(0, slash);
}

std::vector<std::string> declared_inputs(const pb::Command& command) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    if (name.empty() || name.starts_with('/')) return;  // That is a file of the worker's own.
    const std::optional<std::string> inner = inner_name(name);
    if (!inner) {
      throw Error(ErrorCode::bad_input,
                  fmt::format("The input {} is outside the job's directory. Copy it there for a sandbox.", name));
    }
    names.push_back(*inner);
  };
  std::ranges::for_each(command.inputs(), add);
  std::ranges::for_each(command.optional_inputs(), add);
  add(command.stdin_file());
  return names;
}

std::vector<std::string> declared_outputs(const pb::Command& command) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    if (name.empty() || name == "/dev/null") return;
    const std::optional<std::string> inner = inner_name(name);
    if (!inner || inner == ".") {
      throw Error(ErrorCode::bad_input,
                  fmt::format("The output {} is not inside the job's directory, so it cannot come back from a "
                              "sandbox. Give it a name there.",
                              name));
    }
    names.push_back(*inner);
  };
  std::ranges::for_each(command.outputs(), add);
  std::ranges::for_each(command.optional_outputs(), add);
  add(command.stdout_file());
  add(command.stderr_file());
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Folder::Folder(const std::string& path, const std::string& fence)
    : path_(path), root_(os::open_file(path, O_PATH | O_DIRECTORY)) {
  if (!fence.empty()) fence_ = fs::weakly_canonical(fence);
  // A job may have been given a directory of its own in there.
  if (is_fenced(root_) && fs::read_symlink(path_of(root_)) != fence_) fence_.clear();
}

bool Folder::is_fenced(const os::Fd& file) const {
  return !fence_.empty() && is_within(fs::read_symlink(path_of(file)).native(), fence_);
}

os::Fd Folder::resolve(const std::string& name) const {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .mode = 0, .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
  for (;;) {
    os::Fd file(static_cast<int>(::syscall(SYS_openat2, root_.get(), name.c_str(), &how, sizeof how)));
    if (file || errno == ENOENT || errno == ENOTDIR) return file;
    if (errno == EXDEV) {
      throw Error(ErrorCode::denied, fmt::format("{} leads out of its directory through a link. Put the file itself "
                                                 "there, or use a relative link within it.",
                                                 name));
    }
    if (errno != EAGAIN) os::throw_errno("Cannot open " + name);
  }
}

os::Fd Folder::find(const std::string& name) const {
  os::Fd file = resolve(name);
  if (file && is_fenced(file)) {
    throw Error(
        ErrorCode::denied,
        fmt::format("{} is in the bag's own directory, which is closed to sandboxes. Keep it elsewhere.", name));
  }
  return file;
}

os::Fd Folder::make_directory(const std::string& name, const std::function<void(const std::string&)>& changed) const {
  os::Fd directory = find(name);
  if (!directory && name != ".") {
    const os::Fd parent = make_directory(parent_of(name), changed);
    if (::mkdirat(parent.get(), fs::path(name).filename().c_str(), 0777) != 0 && errno != EEXIST) {
      os::throw_errno("Cannot create " + name);
    }
    changed(parent_of(name));
    directory = find(name);
  }
  if (!directory || Stamp::of(path_of(directory)).kind != Stamp::Kind::directory) {
    throw Error(ErrorCode::bad_input, fmt::format("{} in {} is not a directory. Remove it.", name, path_));
  }
  return directory;
}

void Folder::walk(const std::string& name, const Visitor& visit) const {
  Ancestors ancestors;
  if (find(name)) walk(name, name, ancestors, visit);
}

void Folder::walk(const std::string& name, const std::string& root, Ancestors& ancestors, const Visitor& visit) const {
  const os::Fd file = resolve(name);
  if (file && is_fenced(file)) return;
  const Stamp stamp = file ? Stamp::of(path_of(file)) : Stamp();
  const bool is_directory = stamp.kind == Stamp::Kind::directory;
  if (is_directory ? std::ranges::count(ancestors, stamp.identity) > 0 : stamp.kind != Stamp::Kind::regular) {
    throw Error(ErrorCode::bad_input,
                fmt::format("{} is a special file, a broken link or a loop of links, and cannot be sent.", name));
  }
  pb::FileEntry entry;
  entry.set_name(name);
  if (name != root) entry.set_root(root);
  entry.set_is_directory(is_directory);
  const fs::perms mode = fs::status(path_of(file)).permissions();
  entry.set_is_executable((mode & fs::perms::owner_exec) != fs::perms::none);
  entry.set_withheld(static_cast<std::uint32_t>(~mode & (fs::perms::group_all | fs::perms::others_all)));
  entry.set_size(is_directory ? 0 : stamp.size);
  entry.set_modified(stamp.modified);
  visit(std::move(entry), file, stamp);
  if (!is_directory) return;
  std::error_code error;
  const fs::directory_iterator children(path_of(file), error);
  if (error) throw Error(ErrorCode::system, fmt::format("Cannot list {}: {}", name, error.message()));
  ancestors.push_back(stamp.identity);
  for (const fs::directory_entry& child : children) {
    const std::string last = child.path().filename();
    if (!last.starts_with(incoming_prefix)) walk(name == "." ? last : name + "/" + last, root, ancestors, visit);
  }
  ancestors.pop_back();
}

}  // namespace taskbag::sandbox
