#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bag/id_set.h"
#include "bag/snapshot.h"
#include "taskbag/ids.h"
#include "taskbag/units.h"

namespace taskbag::bag {

// What one queue's finished tasks have left, by id. They come in any order, and are kept in small pages, which a
// snapshot shares.
class Answers {
 public:
  // The id must not have an answer yet.
  void add(QueueTaskId id, std::string_view answer, Time now);
  void remove(Range range);
  // Removes those that have outlived limits::answer_lifetime.
  void advance(Time now);

  // Calls visit(id, answer) for each that is present.
  template <class Visitor>
  void read(Range range, Visitor visit) const {
    for (auto page = page_at(pages_, range.first); page != pages_.end() && page->first < range.end; ++page) {
      for (const Entry& entry : page->second->within(range)) visit(entry.id, std::string_view(entry.answer));
    }
  }
  std::optional<QueueTaskId> first_from(QueueTaskId id) const;

  std::uint64_t size() const { return size_; }
  std::uint64_t stored_bytes() const { return bytes_ + sizeof(Entry) * size_; }
  std::optional<Time> next_timer() const;

  void save(const std::string& queue, Snapshot& snapshot) const;
  void restore(const pb::Piece::Answers& image);

 private:
  struct Entry {
    QueueTaskId id = 0;
    Time given;
    std::string answer;
  };

  // Never empty.
  struct Page {
    std::vector<Entry> entries;
    std::size_t bytes = 0;
    Time oldest = Time::max();

    std::span<const Entry> within(Range range) const {
      return {std::ranges::lower_bound(entries, range.first, {}, &Entry::id),
              std::ranges::lower_bound(entries, range.end, {}, &Entry::id)};
    }
  };

  // A page has the ids from its key up to the next page's.
  using Pages = std::map<QueueTaskId, std::shared_ptr<Page>>;

  template <class AnyPages>
  static auto page_at(AnyPages& pages, QueueTaskId id) -> decltype(pages.begin()) {
    const auto after = pages.upper_bound(id);
    return after == pages.begin() ? after : std::prev(after);
  }

  template <class Condition>
  Pages::iterator remove_if(Pages::iterator place, Condition is_unwanted);
  void split_if_large(Pages::iterator place);
  void recount(Pages::iterator place);
  void set_oldest(Pages::iterator place, Time oldest);

  Pages pages_;
  std::set<std::pair<Time, QueueTaskId>> by_age_;  // Each page's oldest answer, and its key.
  std::uint64_t size_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace taskbag::bag
