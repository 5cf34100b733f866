#pragma once

#include <google/protobuf/repeated_field.h>

#include <cstdint>
#include <map>
#include <vector>

namespace taskbag::bag {

// The ids from `first` up to, but not including, `end`.
struct Range {
  std::uint64_t first = 0;
  std::uint64_t end = 0;

  static Range of(std::uint64_t id) { return {id, id + 1}; }
  std::uint64_t size() const { return end - first; }
  bool operator==(const Range&) const = default;
};

// Ids as runs, so that work done in batches costs per batch and not per id.
class IdSet {
 public:
  void add(Range range);
  void add(const IdSet& other);
  void remove(Range range);
  void remove(const IdSet& other);

  bool empty() const { return size_ == 0; }
  std::uint64_t size() const { return size_; }
  bool contains(std::uint64_t id) const;
  std::uint64_t front() const { return runs_.begin()->second; }

  std::vector<Range> ranges() const { return lowest(size_); }
  std::vector<Range> lowest(std::uint64_t count) const;
  std::vector<Range> within(Range range) const;

 private:
  // From end to first: ids mostly leave from the front of a run, which then keeps its key.
  std::map<std::uint64_t, std::uint64_t> runs_;
  std::uint64_t size_ = 0;
};

// Messages hold ranges as flat pairs (first, count), and spans, which are leases, as triples (first, count, attempt).
using Numbers = google::protobuf::RepeatedField<std::uint64_t>;

struct Span {
  Range ids;
  std::uint32_t attempt = 0;
};

// Each extends the last entry where it can.
void append(Numbers& ranges, Range range);
void append(Numbers& ranges, const IdSet& ids);
void append(Numbers& spans, Span span);

// These throw `bad_input` if the numbers are not what they should be.
std::vector<Range> ranges_in(const Numbers& numbers);
std::vector<Span> spans_in(const Numbers& numbers);
IdSet ids_in(const Numbers& ranges);

}  // namespace taskbag::bag
