#include "worker/contents.h"

#include <algorithm>
#include <filesystem>

#include "worker/fingerprint.h"

namespace taskbag::worker {

namespace {

std::string bytes_of(const os::Digest& digest) { return {digest.begin(), digest.end()}; }

os::Digest digest_of(std::string_view text) {
  os::Digester digester;
  digester.add(text);
  return digester.digest();
}

constexpr int deepest = 2048;  // As deep as a path can lead without links.

}  // namespace

// A directory's hash is made of its entries' names and hashes, so a link hashes like a copy of what it leads to.
class Tree::Hashing {
 public:
  Hashing(const Tree& tree, FileHashes& hashes, const std::stop_token& stop)
      : tree_(tree), hashes_(hashes), stop_(stop) {}

  std::optional<os::Digest> of(const Entry& entry, int depth = 0) {
    const auto& [name, stamp] = entry;
    if (stamp.kind == Stamp::Kind::other || depth > deepest) return std::nullopt;
    if (stamp.kind == Stamp::Kind::absent) return os::Digest{};
    if (stamp.kind == Stamp::Kind::regular) {
      const std::optional<os::Digest> hash = hashes_.remembered(stamp);
      return hash ? hash : hashes_.read(tree_.path_ + name, stamp, stop_);
    }
    const auto [known, is_new] = directories_.try_emplace(stamp.identity);
    if (!is_new) return known->second;
    known->second = digest_of(name + '/');  // Until it is finished, for links that lead back to it.
    const Listing& listing = tree_.listings_.at(stamp.identity);
    os::Digester whole;
    for (std::size_t index = listing.first; index < listing.end; ++index) {
      const Entry& child = tree_.entries_[index];
      const std::optional<os::Digest> hash = of(child, depth + 1);
      if (!hash) return std::nullopt;
      whole.add(child.name.substr(child.name.rfind('/')) + '\0' + static_cast<char>(child.stamp.kind));
      whole.add(bytes_of(*hash));
    }
    return known->second = whole.digest();
  }

 private:
  const Tree& tree_;
  FileHashes& hashes_;
  const std::stop_token& stop_;
  std::map<decltype(Stamp::identity), os::Digest> directories_;
};

Tree::Tree(std::string path) : path_(std::move(path)), entries_{{.stamp = Stamp::of(path_)}} {
  // The list grows meanwhile. A directory that links lead back to is listed only once.
  for (std::size_t next = 0; next < entries_.size();) {
    const Entry entry = entries_[next++];
    if (entry.stamp.kind == Stamp::Kind::directory && !listings_.contains(entry.stamp.identity))
      listings_[entry.stamp.identity] = list(entry.name);
  }
}

Tree::Listing Tree::list(const std::string& folder) {
  const std::ptrdiff_t first = std::ssize(entries_);
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path_ + folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries_.push_back({folder + "/" + entry->path().filename().native(), Stamp::of(entry->path())});
  }
  is_complete_ &= !error;
  std::ranges::sort(entries_.begin() + first, entries_.end(), {}, &Entry::name);
  return {static_cast<std::size_t>(first), entries_.size()};
}

pb::FileState::Kind Tree::kind() const {
  constexpr std::array kinds{pb::FileState::ABSENT, pb::FileState::REGULAR, pb::FileState::DIRECTORY,
                             pb::FileState::OTHER};
  return kinds.at(static_cast<std::size_t>(entries_.front().stamp.kind));
}

// The device is left out, since each host numbers a shared one in its own way.
std::uint64_t Tree::stamp() const {
  std::uint64_t hash = 0;
  for (const auto& [name, stamp] : entries_) {
    hash = mix(mix(os::hash(name, hash), stamp.identity.second), stamp.size);
    hash = mix(mix(hash, static_cast<std::uint64_t>(stamp.modified)), static_cast<std::uint64_t>(stamp.changed));
  }
  return hash;
}

Duration Tree::time_to_tick() const {
  Duration longest{};
  for (const Entry& entry : entries_) longest = std::max(longest, entry.stamp.time_to_tick());
  return longest;
}

void Tree::describe(pb::FileState& state) const {
  std::uint64_t size = 0;
  bool is_proof = is_complete_;
  for (const auto& [name, stamp] : entries_) {
    if (stamp.kind == Stamp::Kind::regular) size += stamp.size;
    is_proof &= stamp.kind != Stamp::Kind::other && stamp.is_settled();
  }
  state.set_kind(kind());
  state.set_size(size);
  state.set_stamp(is_proof && kind() != pb::FileState::ABSENT ? stamp() : 0);
  state.clear_hash();
}

void Tree::read(pb::FileState& state, const pb::FileState& known, FileHashes& hashes,
                const std::stop_token& stop) const {
  describe(state);
  if (state.stamp() != 0 && state.stamp() == known.stamp()) {
    state.set_hash(known.hash());
    return;
  }
  if (!is_complete_ || kind() == pb::FileState::ABSENT) return;
  if (const auto hash = Hashing(*this, hashes, stop).of(entries_.front())) state.set_hash(bytes_of(*hash));
}

void describe_as_empty(pb::FileState& state) {
  state.set_kind(pb::FileState::DIRECTORY);
  state.set_hash(bytes_of(digest_of({})));
}

bool is_unchanged(const pb::FileState& before, const pb::FileState& now) {
  static const std::string of_nothing = bytes_of(digest_of({}));
  if (before.kind() != now.kind()) return false;
  if (before.kind() == pb::FileState::ABSENT || (before.stamp() != 0 && before.stamp() == now.stamp())) return true;
  if (before.role() == pb::FileState::OUTPUT && before.kind() == pb::FileState::DIRECTORY &&
      before.hash() == of_nothing)
    return true;
  return !before.hash().empty() && before.hash() == now.hash();
}

}  // namespace taskbag::worker
