#include "bag/queue_pages.h"

#include "bag/strings.h"
#include "taskbag/units.h"

namespace taskbag::bag {

namespace {

constexpr std::size_t page_ids = 1024;
constexpr std::size_t page_bytes = 64 * KiB;
// A page is packed again once this much of it is waste, so that a few stragglers cannot pin a long history.
constexpr std::size_t sparseness = 8;

constexpr std::uint32_t started_flag = 1;
constexpr std::uint32_t expired_flag = 2;

}  // namespace

void QueuePages::add(QueueTaskId id, const QueueTask& task, std::string_view payload) {
  Page& page = page_for(id, payload.size());
  page.slots.push_back({.task = task,
                        .offset = static_cast<std::uint32_t>(page.data.size()),
                        .size = static_cast<std::uint32_t>(payload.size()),
                        .index = static_cast<std::uint16_t>(id - page.first)});
  page.data.append(payload);
  ++page.present;
  page.present_bytes += payload.size();
  ++size_;
  payload_bytes_ += payload.size();
}

QueuePages::Page& QueuePages::page_for(QueueTaskId id, std::size_t bytes) {
  Page* full = pages_.empty() ? nullptr : &unshared(pages_.rbegin()->second);
  if (full != nullptr && id - full->first < page_ids && full->data.size() + bytes <= page_bytes) return *full;
  Page& page = *pages_.emplace_hint(pages_.end(), id, std::make_shared<Page>())->second;
  page.first = id;
  if (full != nullptr) {
    if (full->slots.capacity() > full->slots.size() * 33 / 32) full->slots.shrink_to_fit();
    if (full->data.capacity() > full->data.size() * 33 / 32) full->data.shrink_to_fit();
    // The next page will most likely be like the last one.
    page.slots.reserve(full->slots.size());
    page.data.reserve(std::min(full->data.size(), page_bytes));
  }
  return page;
}

void QueuePages::remove(Range range) {
  for (auto entry = first_page(pages_, range); in(entry, range);) {
    Page& page = unshared(entry->second);
    for (Slot& slot : slots_in(page, range)) {
      slot.present = false;
      --page.present;
      page.present_bytes -= slot.size;
      --size_;
      payload_bytes_ -= slot.size;
    }
    if (page.present == 0) {
      entry = pages_.erase(entry);
      continue;
    }
    const std::size_t needed = page.present * sizeof(Slot) + page.present_bytes;
    if (needed * sparseness < page.slots.size() * sizeof(Slot) + page.data.size()) page.repack();
    ++entry;
  }
}

std::optional<QueueTaskId> QueuePages::first_from(QueueTaskId id) const {
  const Range rest{id, UINT64_MAX};
  for (auto entry = first_page(pages_, rest); in(entry, rest); ++entry) {
    for (const Slot& slot : slots_in(std::as_const(*entry->second), rest)) {
      if (slot.present) return entry->first + slot.index;
    }
  }
  return std::nullopt;
}

void QueuePages::Page::repack() {
  std::erase_if(slots, [](const Slot& slot) { return !slot.present; });
  slots.shrink_to_fit();
  std::string packed;
  packed.reserve(present_bytes);
  for (Slot& slot : slots) {
    packed.append(payload(slot));
    slot.offset = static_cast<std::uint32_t>(packed.size() - slot.size);
  }
  data.swap(packed);
}

void QueuePages::Page::save(pb::Piece::QueueTasks& image) const {
  image.mutable_payloads()->mutable_data()->reserve(present_bytes);
  for (const Slot& slot : slots) {
    if (!slot.present) continue;
    append(*image.mutable_ranges(), Range::of(first + slot.index));
    append(*image.mutable_payloads(), payload(slot));
    image.add_attempts(slot.task.attempt);
    image.add_priorities(slot.task.priority);
    image.add_retries(slot.task.retries);
    image.add_failures(slot.task.failures);
    image.add_losses(slot.task.losses);
    image.add_flags((slot.task.started ? started_flag : 0) | (slot.task.expired ? expired_flag : 0));
  }
}

void QueuePages::save(const std::string& queue, Snapshot& snapshot) const {
  for (const auto& [first, page] : pages_) {
    snapshot.emplace_back([queue, page = page](pb::Piece& piece) {
      piece.mutable_queue_tasks()->set_queue(queue);
      page->save(*piece.mutable_queue_tasks());
    });
  }
}

void QueuePages::restore(const pb::Piece::QueueTasks& image) {
  StringReader payloads(image.payloads());
  int row = 0;
  for (const Range range : ranges_in(image.ranges())) {
    for (QueueTaskId id = range.first; id < range.end; ++id, ++row) {
      const QueueTask task{.attempt = image.attempts(row),
                           .priority = image.priorities(row),
                           .retries = static_cast<std::uint16_t>(image.retries(row)),
                           .failures = static_cast<std::uint16_t>(image.failures(row)),
                           .losses = static_cast<std::uint8_t>(image.losses(row)),
                           .started = (image.flags(row) & started_flag) != 0,
                           .expired = (image.flags(row) & expired_flag) != 0};
      add(id, task, payloads.next());
    }
  }
}

}  // namespace taskbag::bag
