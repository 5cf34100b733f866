#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "proto/model.pb.h"

namespace taskbag::bag {

// Amounts by name: what a worker has, or what a task needs. Amounts can be negative, as what is free is under prefetch.
class Resources {
 public:
  using List = google::protobuf::RepeatedPtrField<pb::Resource>;

  static constexpr std::string_view cores = "cores";
  static constexpr std::string_view memory = "memory";
  static constexpr std::string_view gpus = "gpus";

  Resources() = default;
  explicit Resources(const List& list);
  List to_list() const;

  std::int64_t operator[](std::string_view name) const;
  void set(std::string_view name, std::int64_t amount);
  Resources& operator+=(const Resources& other);
  Resources& operator-=(const Resources& other);

  auto operator<=>(const Resources&) const = default;
  bool covers(const Resources& needs) const;
  const auto& amounts() const { return amounts_; }

  // "4 cores, 2G memory, 1 licence"
  std::string describe() const;

 private:
  std::map<std::string, std::int64_t, std::less<>> amounts_;
};

}  // namespace taskbag::bag
