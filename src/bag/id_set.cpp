#include "bag/id_set.h"

#include <algorithm>

#include "taskbag/error.h"

namespace taskbag::bag {

namespace {

Range range_at(const Numbers& numbers, int index, int width) {
  if (numbers.size() - index < width || numbers[index] + numbers[index + 1] < numbers[index]) {
    throw Error(ErrorCode::bad_input, "A list of task ids is malformed.");
  }
  return {numbers[index], numbers[index] + numbers[index + 1]};
}

bool extend(Numbers& numbers, Range range, int width) {
  const int last = numbers.size() - width;
  if (last < 0 || numbers[last] + numbers[last + 1] != range.first) return false;
  numbers[last + 1] += range.size();
  return true;
}

}  // namespace

void IdSet::add(Range range) {
  if (range.size() == 0) return;
  auto run = runs_.lower_bound(range.first);
  decltype(runs_)::node_type spare;
  while (run != runs_.end() && run->second <= range.end) {
    range = {std::min(range.first, run->second), std::max(range.end, run->first)};
    size_ -= run->first - run->second;
    spare = runs_.extract(run++);
  }
  size_ += range.size();
  if (spare) {
    spare.key() = range.end;
    spare.mapped() = range.first;
    runs_.insert(run, std::move(spare));
  } else {
    runs_.emplace_hint(run, range.end, range.first);
  }
}

void IdSet::add(const IdSet& other) {
  for (const auto& [end, first] : other.runs_) add(Range{first, end});
}

void IdSet::remove(Range range) {
  if (range.size() == 0) return;
  auto run = runs_.upper_bound(range.first);
  while (run != runs_.end() && run->second < range.end) {
    const Range old{run->second, run->first};
    size_ -= std::min(old.end, range.end) - std::max(old.first, range.first);
    if (old.first < range.first) runs_.emplace_hint(run, range.first, old.first);
    if (old.end > range.end) {
      run->second = range.end;
      return;
    }
    run = runs_.erase(run);
  }
}

void IdSet::remove(const IdSet& other) {
  for (const auto& [end, first] : other.runs_) remove(Range{first, end});
}

bool IdSet::contains(std::uint64_t id) const {
  const auto run = runs_.upper_bound(id);
  return run != runs_.end() && run->second <= id;
}

std::vector<Range> IdSet::lowest(std::uint64_t count) const {
  std::vector<Range> ranges;
  for (auto run = runs_.begin(); run != runs_.end() && count > 0; ++run) {
    ranges.push_back({run->second, run->second + std::min(count, run->first - run->second)});
    count -= ranges.back().size();
  }
  return ranges;
}

std::vector<Range> IdSet::within(Range range) const {
  std::vector<Range> ranges;
  if (range.size() == 0) return ranges;
  for (auto run = runs_.upper_bound(range.first); run != runs_.end() && run->second < range.end; ++run) {
    ranges.push_back({std::max(run->second, range.first), std::min(run->first, range.end)});
  }
  return ranges;
}

void append(Numbers& ranges, Range range) {
  if (extend(ranges, range, 2)) return;
  ranges.Add(range.first);
  ranges.Add(range.size());
}

void append(Numbers& ranges, const IdSet& ids) {
  for (const Range range : ids.ranges()) append(ranges, range);
}

void append(Numbers& spans, Span span) {
  if (!spans.empty() && spans[spans.size() - 1] == span.attempt && extend(spans, span.ids, 3)) return;
  spans.Add(span.ids.first);
  spans.Add(span.ids.size());
  spans.Add(span.attempt);
}

std::vector<Range> ranges_in(const Numbers& numbers) {
  std::vector<Range> ranges;
  for (int index = 0; index < numbers.size(); index += 2) ranges.push_back(range_at(numbers, index, 2));
  return ranges;
}

std::vector<Span> spans_in(const Numbers& numbers) {
  std::vector<Span> spans;
  for (int index = 0; index < numbers.size(); index += 3) {
    const Range ids = range_at(numbers, index, 3);
    spans.push_back({ids, static_cast<std::uint32_t>(numbers[index + 2])});
  }
  return spans;
}

IdSet ids_in(const Numbers& ranges) {
  IdSet ids;
  for (const Range range : ranges_in(ranges)) ids.add(range);
  return ids;
}

}  // namespace taskbag::bag
