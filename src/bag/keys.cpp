#include "bag/keys.h"

#include <algorithm>

namespace taskbag::bag {

const Keys::Entry& Keys::at(std::uint64_t serial) const {
  return (*pages_[(serial / page_entries) - (first_ / page_entries)])[serial % page_entries];
}

void Keys::add(const Entry& entry) {
  if (size() == most_) drop_oldest();
  if (end_ % page_entries == 0) pages_.push_back(std::make_shared<std::vector<Entry>>());
  unshared(pages_.back()).push_back(entry);
  serial_by_low_[entry.low] = end_++;
}

void Keys::drop_oldest() {
  // If the clock was set back, a key can expire and come again while its first entry is still here.
  const auto found = serial_by_low_.find(at(first_).low);
  if (found->second == first_) serial_by_low_.erase(found);
  if (++first_ % page_entries == 0) pages_.pop_front();
}

void Keys::advance(Time now) {
  while (size() > 0 && at(first_).time + limits::key_lifetime <= now) drop_oldest();
}

const Keys::Entry* Keys::find(std::uint64_t high, std::uint64_t low, Time now) const {
  const auto found = serial_by_low_.find(low);
  if (found == serial_by_low_.end()) return nullptr;
  const Entry& entry = at(found->second);
  return entry.high == high && entry.time + limits::key_lifetime > now ? &entry : nullptr;
}

// The pieces do not follow the pages, whose edges differ between replicas.
void Keys::save(Snapshot& snapshot) const {
  const auto pages = std::make_shared<const Pages>(pages_);
  const std::size_t start = first_ % page_entries;
  for (std::size_t from = start; from < start + size(); from += page_entries) {
    snapshot.emplace_back([pages, from, to = std::min(from + page_entries, start + size())](pb::Piece& piece) {
      for (std::size_t index = from; index < to; ++index) {
        const Entry& entry = (*(*pages)[index / page_entries])[index % page_entries];
        const auto time = static_cast<std::uint64_t>(to_micros(entry.time));
        for (const std::uint64_t field : {entry.high, entry.low, entry.body, entry.answer, time}) {
          piece.mutable_keys()->add_entries(field);
        }
      }
    });
  }
}

void Keys::restore(const pb::Piece::Keys& image) {
  const auto& fields = image.entries();
  for (int index = 0; index + 4 < fields.size(); index += 5) {
    add({fields[index], fields[index + 1], fields[index + 2], fields[index + 3],
         from_micros(static_cast<std::int64_t>(fields[index + 4]))});
  }
}

}  // namespace taskbag::bag
