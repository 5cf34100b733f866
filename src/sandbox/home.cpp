#include "sandbox/home.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "os/host.h"
#include "os/text.h"
#include "sandbox/limits.h"
#include "taskbag/error.h"
#include "taskbag/limits.h"
#include "worker/contents.h"

namespace taskbag::sandbox {

namespace {

namespace fs = std::filesystem;
using worker::Stamp;

// The one of `roots` that the name is, or is in. Throws unless there is one.
std::string root_of(const std::string& name, const std::set<std::string>& roots, std::string_view role) {
  for (std::string root = inner_name(name) == name ? name : ""; !root.empty(); root = parent_of(root)) {
    if (roots.contains(root)) return root;
    if (root == ".") break;
  }
  throw Error(ErrorCode::denied, fmt::format("{} is not an {} of this task.", name, role));
}

[[noreturn]] void too_many_files() {
  throw Error(ErrorCode::bad_input,
              fmt::format("A sandboxed task can have {} inputs and as many outputs, with {} of names. Pack them into "
                          "an archive.",
                          os::with_commas(most_files), os::format_size(limits::frame_bytes / 2)));
}

// A task in a sandbox has not seen what is at home, so there is no telling whether it would have removed it.
void refuse_leftovers(const Folder& home, const std::vector<pb::FileEntry>& received) {
  std::set<std::string_view> written;
  for (const pb::FileEntry& file : received) written.insert(file.name());
  for (const pb::FileEntry& output : received) {
    if (!output.is_directory() || !output.root().empty()) continue;
    home.walk(output.name(), [&](const pb::FileEntry& found, const os::Fd&, const Stamp&) {
      if (found.is_directory() || written.contains(found.name())) return;
      throw Error(
          ErrorCode::bad_input,
          fmt::format("The output {} holds {} in the job's directory, which this attempt has not written. Remove "
                      "it, or declare the files in place of their directory.",
                      output.name(), found.name()));
    });
  }
}

}  // namespace

Home::Home(Task task, std::string bag_directory, KnownFiles& known)
    : task_(std::move(task)), bag_directory_(std::move(bag_directory)), known_(known), id_(os::random_id()) {}

Home::~Home() { discard(); }

pb::FileReply Home::answer(const pb::FileRequest& request, const std::stop_token& stop) {
  pb::FileReply reply;
  try {
    if (request.has_list()) list(reply, stop);
    if (request.has_read()) read(request.read(), reply);
    if (request.has_begin()) {
      discard();
      for (std::string& name : declared_outputs(task_.command)) writable_.insert(std::move(name));
    }
    if (request.has_write()) write(request.write());
    if (request.has_commit()) commit(reply, stop);
  } catch (const std::runtime_error& error) {
    discard();
    const auto* ours = dynamic_cast<const Error*>(&error);
    reply.Clear();
    reply.set_error_code(static_cast<std::uint32_t>(ours != nullptr ? ours->code() : ErrorCode::system));
    reply.set_error(error.what());
  }
  return reply;
}

const Folder& Home::folder() {
  if (folder_) return *folder_;
  if (Stamp::of(task_.directory).kind != Stamp::Kind::directory) {
    throw Error(ErrorCode::system,
                fmt::format("The server on {} cannot see the job's directory, {}. Submit the job from a directory on "
                            "that host, or use workers without --sandbox.",
                            os::host_name(), task_.directory));
  }
  // A cluster's root has the keys too.
  const fs::path above = fs::weakly_canonical(bag_directory_).parent_path();
  return folder_.emplace(task_.directory, fs::exists(above / "cluster.json") ? above.native() : bag_directory_);
}

// A word of a command may name a file by chance, so one that cannot be sent is left out without complaint.
const std::set<std::string>& Home::readable() {
  if (readable_) return *readable_;
  const std::vector<std::string> inputs = declared_inputs(task_.command);
  const std::vector<std::string> outputs = declared_outputs(task_.command);
  std::set<std::string> names(inputs.begin(), inputs.end());
  const Folder& home = folder();
  const std::string prefix = task_.directory + "/";
  for (const auto& [path, use] :
       worker::named_files(task_.directory, worker::Environment(task_.env, task_.command), task_.command)) {
    if (use == worker::NamedFile::Use::output || !path.starts_with(prefix)) continue;
    const std::optional<std::string> name = inner_name(path.substr(prefix.size()));
    if (!name || names.contains(*name) || Stamp::of(path).kind != Stamp::Kind::regular) continue;
    if (std::ranges::any_of(outputs, [&](const std::string& output) { return is_within(*name, output); })) continue;
    try {
      if (home.find(*name)) names.insert(*name);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::denied) throw;
    }
  }
  return readable_.emplace(std::move(names));
}

void Home::list(pb::FileReply& reply, const std::stop_token& stop) {
  readable_.reset();
  if (task_.is_row)
    reply.set_fingerprint(
        known_.fingerprints.finish(known_.fingerprints.start(task_.directory, task_.env, task_.command), stop));
  std::set<std::string> listed;
  std::size_t bytes = 0;
  const auto add = [&](pb::FileEntry entry, const os::Fd& file, const Stamp& stamp) {
    if (!listed.insert(entry.name()).second) return;
    if (!entry.is_directory()) {
      if (::access(path_of(file).c_str(), R_OK) != 0) os::throw_errno("Cannot read " + entry.name());
      std::optional<os::Digest> hash = known_.hashes.remembered(stamp);
      if (!hash) hash = known_.hashes.read(path_of(file), stamp, stop);
      if (!hash) throw Error(ErrorCode::conflict, entry.name() + " keeps changing. Wait for whatever writes it.");
      entry.set_hash(bytes_of(*hash));
    }
    bytes += entry.ByteSizeLong();
    if (listed.size() > most_files || bytes > limits::frame_bytes / 2) too_many_files();
    *reply.add_files() = std::move(entry);
  };
  for (const std::string& name : readable()) folder().walk(name, add);
}

void Home::read(const pb::FileRequest::Read& read, pb::FileReply& reply) {
  root_of(read.name(), readable(), "input");
  const os::Fd found = folder().find(read.name());
  if (!found || Stamp::of(path_of(found)).kind != Stamp::Kind::regular) {
    throw Error(ErrorCode::conflict, read.name() + " went missing while it was sent.");
  }
  const os::Fd file = os::open_file(path_of(found), O_RDONLY);
  std::string& data = *reply.mutable_data();
  data.resize(block_bytes);
  const ssize_t got = ::pread(file.get(), data.data(), data.size(), static_cast<off_t>(read.offset()));
  if (got < 0) os::throw_errno("Cannot read " + read.name());
  data.resize(static_cast<std::size_t>(got));
}

std::string Home::incoming() const {
  return fmt::format("{}/{}{}-{}-{}", task_.directory, Folder::incoming_prefix, task_.attempt.job(),
                     task_.attempt.task(), task_.attempt.attempt());
}

std::string Home::draft_path(std::size_t index) const { return fmt::format("{}/{:x}-{}", incoming(), id_, index); }

void Home::start_draft(const pb::FileEntry& file) {
  const std::string root = root_of(file.name(), writable_, "output");
  if (received_.size() >= most_files) too_many_files();
  folder().find(file.is_directory() ? file.name()
                                    : parent_of(file.name()));  // Refuses an escape before the bytes come.
  draft_ = Draft{.file = file};
  draft_->file.set_root(root == file.name() ? "" : root);
  if (file.is_directory()) return;
  if (::mkdir(incoming().c_str(), 0777) != 0 && errno != EEXIST) os::throw_errno("Cannot write in " + task_.directory);
  const int fd = ::open(draft_path(received_.size()).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        (file.is_executable() ? 0777U : 0666U) & ~(file.withheld() & 0077U));
  if (fd < 0 && errno == ENOENT) throw Error(ErrorCode::conflict, incoming() + " was removed while it was in use.");
  if (fd < 0) os::throw_errno("Cannot write " + file.name());
  draft_->fd = os::Fd(fd);
}

void Home::write(const pb::FileRequest::Write& write) {
  const pb::FileEntry& file = write.file();
  if (!draft_) start_draft(file);
  if (!draft_->file.is_directory()) {
    os::write_all(draft_->fd.get(), write.data(), file.name());
    draft_->digester.add(write.data());
    draft_->size += write.data().size();
    if (file.hash().empty()) return;
    if (file.name() != draft_->file.name() || file.size() != draft_->size ||
        file.hash() != bytes_of(draft_->digester.digest())) {
      throw Error(ErrorCode::conflict, file.name() + " arrived damaged at the server.");
    }
    if (::fsync(draft_->fd.get()) != 0) os::throw_errno("Cannot sync " + file.name());
    draft_->file.set_hash(file.hash());
  }
  received_.push_back(std::move(draft_->file));
  draft_.reset();
}

void Home::commit(pb::FileReply& reply, const std::stop_token& stop) {
  if (draft_ || writable_.empty()) throw Error(ErrorCode::conflict, "The outputs have not all arrived.");
  const auto check_lease = [&] {
    if (!is_held_ || stop.stop_requested()) throw Error(ErrorCode::expired, "The attempt has lost its lease.");
  };
  check_lease();
  // The reply lists them all, and a worker takes one that is too large for a broken connection.
  std::size_t bytes = 0;
  for (const pb::FileEntry& file : received_) bytes += file.ByteSizeLong();
  if (bytes > limits::frame_bytes / 2) too_many_files();
  refuse_leftovers(folder(), received_);
  std::set<std::string> changed;
  // With those above it: another attempt may have made one, and not yet have synced it.
  const auto note = [&](const std::string& directory) {
    for (std::string name = directory; changed.insert(name).second;) name = parent_of(name);
  };
  // Whatever is likely to fail does so before the first file has its name.
  for (const pb::FileEntry& file : received_) {
    const os::Fd parent = folder().make_directory(file.is_directory() ? file.name() : parent_of(file.name()), note);
    const std::string target = fs::path(path_of(parent)) / fs::path(file.name()).filename();
    if (!file.is_directory() && Stamp::of_link(target).kind == Stamp::Kind::directory) {
      throw Error(ErrorCode::bad_input, file.name() + " is a directory in the job's directory. Remove it.");
    }
    if (file.is_directory() && file.withheld() != 0) {
      std::error_code ignored;
      fs::permissions(path_of(parent), static_cast<fs::perms>(file.withheld() & 0055U), fs::perm_options::remove,
                      ignored);
    }
  }
  for (std::size_t index = 0; index < received_.size(); ++index) {
    const pb::FileEntry& file = received_[index];
    if (file.is_directory()) continue;
    const os::Fd parent = folder().find(parent_of(file.name()));
    check_lease();
    if (::renameat(AT_FDCWD, draft_path(index).c_str(), parent.get(), fs::path(file.name()).filename().c_str()) != 0) {
      os::throw_errno(fmt::format("Cannot move {} into place", file.name()));
    }
    note(parent_of(file.name()));
  }
  std::error_code ignored;
  fs::remove_all(incoming(), ignored);  // With what a server that crashed left there.
  for (const std::string& directory : changed) os::sync_directory(path_of(folder().find(directory)));
  for (pb::FileEntry& file : std::exchange(received_, {})) {
    if (file.is_directory() && file.root().empty()) {
      pb::FileState& state = *reply.add_directories();
      state.set_name(file.name());
      worker::Tree(task_.directory + "/" + file.name()).read(state, {}, known_.hashes, stop);
    }
    *reply.add_files() = std::move(file);
  }
}

void Home::discard() {
  writable_.clear();
  if (!draft_ && received_.empty()) return;
  for (std::size_t index = 0; index <= received_.size(); ++index) ::unlink(draft_path(index).c_str());
  ::rmdir(incoming().c_str());
  draft_.reset();
  received_.clear();
}

}  // namespace taskbag::sandbox
