#include "bag/answers.h"

#include "bag/invariant.h"
#include "bag/strings.h"
#include "taskbag/limits.h"

namespace taskbag::bag {

namespace {

constexpr std::size_t page_entries = 256;
constexpr std::size_t page_bytes = 64 * KiB;

}  // namespace

void Answers::add(QueueTaskId id, std::string_view answer, Time now) {
  if (pages_.empty() || id < pages_.begin()->first) pages_.emplace(0, std::make_shared<Page>());
  const auto place = page_at(pages_, id);
  Page& page = unshared(place->second);
  const auto after = std::ranges::lower_bound(page.entries, id, {}, &Entry::id);
  require(after == page.entries.end() || after->id != id, "a queue task was answered twice");
  page.entries.insert(after, {id, now, std::string(answer)});
  page.bytes += answer.size();
  ++size_;
  bytes_ += answer.size();
  set_oldest(place, std::min(page.oldest, now));
  split_if_large(place);
}

void Answers::split_if_large(Pages::iterator place) {
  Page& page = *place->second;
  if (page.entries.size() == 1 || (page.entries.size() <= page_entries && page.bytes <= page_bytes)) return;
  const auto middle = page.entries.begin() + std::ssize(page.entries) / 2;
  const auto upper = pages_.emplace_hint(std::next(place), middle->id, std::make_shared<Page>());
  upper->second->entries.assign(std::move_iterator(middle), std::move_iterator(page.entries.end()));
  page.entries.erase(middle, page.entries.end());
  for (const auto half : {place, upper}) {
    recount(half);
    split_if_large(half);
  }
}

void Answers::recount(Pages::iterator place) {
  Page& page = *place->second;
  if (page.entries.capacity() > 2 * page.entries.size()) page.entries.shrink_to_fit();
  Time oldest = Time::max();
  page.bytes = 0;
  for (const Entry& entry : page.entries) {
    page.bytes += entry.answer.size();
    oldest = std::min(oldest, entry.given);
  }
  set_oldest(place, oldest);
}

void Answers::set_oldest(Pages::iterator place, Time oldest) {
  const Time before = std::exchange(place->second->oldest, oldest);
  if (before == oldest) return;
  by_age_.erase({before, place->first});
  if (!place->second->entries.empty()) by_age_.emplace(oldest, place->first);
}

// Returns the next page.
template <class Condition>
Answers::Pages::iterator Answers::remove_if(Pages::iterator place, Condition is_unwanted) {
  Page& page = unshared(place->second);
  // A short answer that is moved onto a long one would keep that one's memory.
  for (Entry& entry : page.entries) {
    if (is_unwanted(entry)) std::string().swap(entry.answer);
  }
  size_ -= std::erase_if(page.entries, is_unwanted);
  bytes_ -= page.bytes;
  recount(place);
  bytes_ += page.bytes;
  return page.entries.empty() ? pages_.erase(place) : std::next(place);
}

void Answers::remove(Range range) {
  const auto is_inside = [&](const Entry& entry) { return entry.id >= range.first && entry.id < range.end; };
  for (auto place = page_at(pages_, range.first); place != pages_.end() && place->first < range.end;) {
    place = place->second->within(range).empty() ? std::next(place) : remove_if(place, is_inside);
  }
}

void Answers::advance(Time now) {
  const auto has_expired = [&](const Entry& entry) { return entry.given + limits::answer_lifetime <= now; };
  while (next_timer().value_or(Time::max()) <= now && size_ > 0) {
    remove_if(pages_.find(by_age_.begin()->second), has_expired);
  }
}

std::optional<Time> Answers::next_timer() const {
  return by_age_.empty() ? std::nullopt : std::optional(by_age_.begin()->first + limits::answer_lifetime);
}

std::optional<QueueTaskId> Answers::first_from(QueueTaskId id) const {
  for (auto place = page_at(pages_, id); place != pages_.end(); ++place) {
    const std::span<const Entry> rest = place->second->within({id, UINT64_MAX});
    if (!rest.empty()) return rest.front().id;
  }
  return std::nullopt;
}

void Answers::save(const std::string& queue, Snapshot& snapshot) const {
  for (const auto& [key, page] : pages_) {
    snapshot.emplace_back([queue, page = page](pb::Piece& piece) {
      pb::Piece::Answers& image = *piece.mutable_answers();
      image.set_queue(queue);
      for (const Entry& entry : page->entries) {
        image.add_ids(entry.id);
        image.add_times(to_micros(entry.given));
        append(*image.mutable_answers(), entry.answer);
      }
    });
  }
}

void Answers::restore(const pb::Piece::Answers& image) {
  StringReader answers(image.answers());
  for (int row = 0; row < image.ids_size(); ++row) add(image.ids(row), answers.next(), from_micros(image.times(row)));
}

}  // namespace taskbag::bag
