#include "sandbox/workspace.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <thread>

#include "sandbox/folder.h"
#include "sandbox/limits.h"
#include "worker/contents.h"
#include "worker/witness.h"

namespace taskbag::sandbox {

namespace {

namespace fs = std::filesystem;
using worker::Stamp;

constexpr Duration pause_after_break = std::chrono::milliseconds(50);

// Starts `work` again after any number of errors with this code, or else after a few.
void repeat_on(ErrorCode code, const std::stop_token& stop, const std::function<void()>& work) {
  for (int left = tries;; left -= code == ErrorCode::unreachable ? 0 : 1) {
    try {
      return work();
    } catch (const Error& error) {
      if (error.code() != code || left == 1 || stop.stop_requested()) throw;
    }
    std::this_thread::sleep_for(pause_after_break);
  }
}

void unlock_tree(const fs::path& directory) {
  std::error_code error;
  fs::permissions(directory, fs::perms::owner_all, error);
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end; entry.increment(error)) {
    if (Stamp::of_link(entry->path()).kind == Stamp::Kind::directory) unlock_tree(entry->path());
  }
}

}  // namespace

void remove_tree(const fs::path& directory) {
  std::error_code error;
  fs::remove_all(directory, error);
  if (!error) return;
  unlock_tree(directory);
  fs::remove_all(directory, error);
}

Workspace::Workspace(std::string directory, const pb::JobContext& job, pb::Assignment assignment, Cache& cache)
    : directory_(std::move(directory)), job_(job), assignment_(std::move(assignment)), cache_(cache) {}

pb::FileRequest Workspace::request() const {
  pb::FileRequest request;
  *request.mutable_attempt() = assignment_.attempt();
  return request;
}

// A declared input that the server lacks is left out. The task is then refused just as it would be there.
void Workspace::fetch_inputs(FileLine& line, const std::stop_token& stop) {
  repeat_on(ErrorCode::conflict, stop, [&] {
    clear();
    fs::create_directories(directory_);
    pb::FileReply listed;
    repeat_on(ErrorCode::unreachable, stop, [&] {
      pb::FileRequest list = request();
      list.set_list(true);
      line.send(list, stop);
      listed = line.receive(stop);
    });
    fingerprint_ = listed.fingerprint();
    for (const pb::FileEntry& file : listed.files()) place(file, line, stop);
  });
}

void Workspace::place(const pb::FileEntry& file, FileLine& line, const std::stop_token& stop) {
  if (inner_name(file.name()) != file.name() || (!file.is_directory() && file.hash().size() != sizeof(os::Digest))) {
    throw Error(ErrorCode::bad_input, fmt::format("The server lists {}, which cannot be in a sandbox.", file.name()));
  }
  const std::string parent = file.is_directory() ? file.name() : parent_of(file.name());
  fs::create_directories(path_to(parent));
  for (std::string name = parent; name != "." && placed_.try_emplace(name).second;) name = parent_of(name);
  if (file.is_directory()) return;
  const std::string path = path_to(file.name());
  cache_.provide(file, path, [&](const os::Fd& target) { download(file, target, line, stop); }, stop);
  placed_[file.name()] = {file.hash(), Stamp::of(path)};
}

void Workspace::download(const pb::FileEntry& file, const os::Fd& target, FileLine& line,
                         const std::stop_token& stop) const {
  pb::FileRequest read = request();
  read.mutable_read()->set_name(file.name());
  const Error damaged(ErrorCode::conflict, file.name() + " arrived damaged, or changed while it was sent.");
  os::Digester digester;
  std::uint64_t received = 0;
  repeat_on(ErrorCode::unreachable, stop, [&] {
    for (std::uint64_t asked = received; received < file.size();) {
      for (; asked < file.size() && line.unanswered() < window; asked += block_bytes) {
        read.mutable_read()->set_offset(asked);
        line.send(read, stop);
      }
      const pb::FileReply block = line.receive(stop);
      if (block.data().size() != std::min<std::uint64_t>(block_bytes, file.size() - received)) {
        line.hang_up();
        throw Error(damaged);
      }
      digester.add(block.data());
      os::write_all(target.get(), block.data(), path_to(file.name()));
      received += block.data().size();
    }
  });
  if (bytes_of(digester.digest()) != file.hash()) throw Error(damaged);
}

void Workspace::deliver_outputs(pb::Result& result, FileLine& line, const std::stop_token& stop) {
  const std::vector<std::string> outputs = declared_outputs(assignment_.command());
  pb::FileReply committed;
  if (!outputs.empty()) {
    repeat_on(ErrorCode::conflict, stop,
              [&] { repeat_on(ErrorCode::unreachable, stop, [&] { committed = upload(outputs, line, stop); }); });
  } else if (const std::optional<std::string> name = first_change()) {
    throw Error(ErrorCode::bad_input,
                fmt::format("It changed {} in its sandbox, where that would be lost. Make it a step that declares "
                            "its outputs, or use a worker without --sandbox.",
                            *name));
  }
  for (const pb::FileEntry& file : committed.files()) {
    const std::string path = path_to(file.name());
    // Whoever has another name for the file could change it.
    if (file.is_directory() || inner_name(file.name()) != file.name() || fs::hard_link_count(path) != 1 ||
        fs::canonical(path) != path) {
      continue;
    }
    cache_.take_back(std::exchange(placed_[file.name()].hash, file.hash()), path);  // An input may have had this name.
    cache_.adopt(file, path);
  }
  translate(result, committed);
}

pb::FileReply Workspace::upload(const std::vector<std::string>& outputs, FileLine& line,
                                const std::stop_token& stop) const {
  const auto send = [&](const pb::FileRequest& next) {
    if (line.unanswered() == window) line.receive(stop);
    line.send(next, stop);
  };
  pb::FileRequest next = request();
  next.set_begin(true);
  send(next);
  std::set<std::string> sent;
  const auto send_file = [&](pb::FileEntry entry, const os::Fd& found, const Stamp&) {
    if (!sent.insert(entry.name()).second) return;
    pb::FileEntry& file = *next.mutable_write()->mutable_file() = std::move(entry);
    std::string& block = *next.mutable_write()->mutable_data();
    block.clear();
    if (file.is_directory()) return send(next);
    const os::Fd source(::open(path_of(found).c_str(), O_RDONLY | O_CLOEXEC));
    if (!source) os::throw_errno("Cannot read " + file.name());
    os::Digester digester;
    for (std::uint64_t left = file.size(); file.hash().empty(); send(next)) {
      block.resize(std::min<std::uint64_t>(left, block_bytes));
      block.resize(os::read_some(source.get(), block.data(), block.size(), file.name()));
      digester.add(block);
      left -= block.size();
      if (left == 0 || block.empty()) file.set_hash(bytes_of(digester.digest()));
    }
  };
  const Folder folder(directory_);
  for (const std::string& name : outputs) folder.walk(name, send_file);
  next.set_commit(true);
  send(next);
  while (line.unanswered() > 1) line.receive(stop);
  return line.receive(stop);
}

std::optional<std::string> Workspace::first_change() const {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(directory_)) {
    std::string name = entry.path().native().substr(directory_.size() + 1);
    if (!placed_.contains(name)) return name;
  }
  for (const auto& [name, placed] : placed_) {
    Stamp now = Stamp::of_link(path_to(name));
    now.changed = placed.stamp.changed;  // The cache changes that when it lets go of a file.
    if (placed.hash.empty() ? now.kind != Stamp::Kind::directory : now != placed.stamp) return name;
  }
  return std::nullopt;
}

void Workspace::translate(pb::Result& result, const pb::FileReply& committed) const {
  const pb::Command& command = assignment_.command();
  if (job_.has_sweep() && command.directory().empty()) {
    result.clear_evidence();
    result.set_fingerprint(fingerprint_);
  }
  if (!result.has_evidence()) return;
  const std::string& home = command.directory().empty() ? job_.directory() : command.directory();
  result.mutable_evidence()->set_command(worker::outline(home, job_.env(), command).command());
  pb::FileState place;
  worker::describe_as_empty(place);
  for (pb::FileState& file : *result.mutable_evidence()->mutable_files()) {
    if (!file.name().starts_with('/')) file.clear_stamp();
    if (file.role() != pb::FileState::OUTPUT || file.hash() == place.hash()) continue;
    // The directory at home may have held files already.
    for (const pb::FileState& merged : committed.directories()) {
      if (merged.name() != inner_name(file.name())) continue;
      file.set_hash(merged.hash());
      file.set_size(merged.size());
    }
  }
}

void Workspace::clear() {
  for (const auto& [name, placed] : std::exchange(placed_, {})) cache_.take_back(placed.hash, path_to(name));
  remove_tree(directory_);
}

}  // namespace taskbag::sandbox
