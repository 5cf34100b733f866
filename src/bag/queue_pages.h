#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bag/id_set.h"
#include "bag/snapshot.h"
#include "taskbag/ids.h"

namespace taskbag::bag {

struct QueueTask {
  std::uint32_t attempt = 0;
  std::int32_t priority = 0;
  std::uint16_t retries = 0;
  std::uint16_t failures = 0;
  std::uint8_t losses = 0;
  bool started = false;
  bool expired = false;
};

// A queue's tasks by id, packed into pages so that a task needs no allocation of its own.
class QueuePages {
 public:
  // Ids must rise.
  void add(QueueTaskId id, const QueueTask& task, std::string_view payload);
  // Every id in the range must be present.
  void remove(Range range);

  // Calls visit(id, const QueueTask&, payload) for each id that is present.
  template <class Visitor>
  void read(Range range, Visitor visit) const {
    for (auto entry = first_page(pages_, range); in(entry, range); ++entry) {
      const Page& page = *entry->second;
      for (const Slot& slot : slots_in(page, range)) {
        if (slot.present) visit(page.first + slot.index, slot.task, page.payload(slot));
      }
    }
  }

  // Calls visit(id, QueueTask&) for each id that is present.
  template <class Visitor>
  void change(Range range, Visitor visit) {
    for (auto entry = first_page(pages_, range); in(entry, range); ++entry) {
      Page& page = unshared(entry->second);
      for (Slot& slot : slots_in(page, range)) {
        if (slot.present) visit(page.first + slot.index, slot.task);
      }
    }
  }

  std::optional<QueueTaskId> first_from(QueueTaskId id) const;
  std::uint64_t size() const { return size_; }
  std::uint64_t payload_bytes() const { return payload_bytes_; }

  void save(const std::string& queue, Snapshot& snapshot) const;
  void restore(const pb::Piece::QueueTasks& image);

 private:
  struct Slot {
    QueueTask task;
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
    std::uint16_t index = 0;  // Its id, less the page's first.
    bool present = true;
  };

  struct Page {
    QueueTaskId first = 0;
    std::vector<Slot> slots;
    std::string data;
    std::size_t present = 0;
    std::size_t present_bytes = 0;

    std::string_view payload(const Slot& slot) const { return {data.data() + slot.offset, slot.size}; }
    void repack();
    void save(pb::Piece::QueueTasks& image) const;
  };

  using Pages = std::map<QueueTaskId, std::shared_ptr<Page>>;

  template <class AnyPages>
  static auto first_page(AnyPages& pages, Range range) {
    const auto after = pages.upper_bound(range.first);
    return after == pages.begin() ? after : std::prev(after);
  }

  bool in(Pages::const_iterator entry, Range range) const { return entry != pages_.end() && entry->first < range.end; }

  template <class AnyPage>
  static auto slots_in(AnyPage& page, Range range) {
    const auto id = [&](const Slot& slot) { return page.first + slot.index; };
    return std::span(std::ranges::lower_bound(page.slots, range.first, {}, id),
                     std::ranges::lower_bound(page.slots, range.end, {}, id));
  }

  Page& page_for(QueueTaskId id, std::size_t bytes);

  Pages pages_;
  std::uint64_t size_ = 0;
  std::uint64_t payload_bytes_ = 0;
};

}  // namespace taskbag::bag
