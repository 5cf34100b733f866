#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "os/file.h"
#include "os/hash.h"
#include "proto/files.pb.h"
#include "worker/file_hashes.h"

namespace taskbag::sandbox {

// The name without "." and doubled slashes. Nothing if it is absolute, or has ".." or a NUL.
std::optional<std::string> inner_name(const std::string& name);
// Whether the one inner name is the other, or lies in it.
bool is_within(std::string_view name, std::string_view root);
std::string bytes_of(const os::Digest& digest);
// Reaches the very file that is open, whatever has become of its name.
std::string path_of(const os::Fd& file);

// A task's declared files, as inner names. Throws `bad_input` for one that cannot be in a sandbox.
std::vector<std::string> declared_inputs(const pb::Command& command);
std::vector<std::string> declared_outputs(const pb::Command& command);

// A directory that no name leads out of, not even through a link. A name that tries is `denied`.
class Folder {
 public:
  using Visitor = std::function<void(pb::FileEntry, const os::Fd&, const worker::Stamp&)>;

  // Nothing in the directory `fence` can be reached either.
  explicit Folder(const std::string& path, const std::string& fence = {});

  // The result cannot be read or written, only looked at. It is empty if there is no such file.
  os::Fd find(const std::string& name) const;
  // With its parents. `changed` is told of each directory that gains one.
  os::Fd make_directory(const std::string& name, const std::function<void(const std::string&)>& changed) const;
  // Visits the file, or the directory and then all that is in it. The entries lack their hashes.
  void walk(const std::string& name, const Visitor& visit) const;

  static constexpr std::string_view incoming_prefix = ".taskbag-incoming-";

 private:
  using Ancestors = std::vector<decltype(worker::Stamp::identity)>;

  os::Fd resolve(const std::string& name) const;
  bool is_fenced(const os::Fd& file) const;
  void walk(const std::string& name, const std::string& root, Ancestors& ancestors, const Visitor& visit) const;

  std::string path_;
  std::string fence_;
  os::Fd root_;
};

// "." for a name at the top.
std::string parent_of(const std::string& name);

}  // namespace taskbag::sandbox
