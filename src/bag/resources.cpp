#include "bag/resources.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/text.h"

namespace taskbag::bag {

Resources::Resources(const List& list) {
  for (const pb::Resource& resource : list) set(resource.name(), static_cast<std::int64_t>(resource.amount()));
}

Resources::List Resources::to_list() const {
  List list;
  for (const auto& [name, amount] : amounts_) {
    if (amount <= 0) continue;
    pb::Resource& resource = *list.Add();
    resource.set_name(name);
    resource.set_amount(static_cast<std::uint64_t>(amount));
  }
  return list;
}

std::int64_t Resources::operator[](std::string_view name) const {
  const auto found = amounts_.find(name);
  return found == amounts_.end() ? 0 : found->second;
}

void Resources::set(std::string_view name, std::int64_t amount) { amounts_[std::string(name)] = amount; }

Resources& Resources::operator+=(const Resources& other) {
  for (const auto& [name, amount] : other.amounts_) amounts_[name] += amount;
  return *this;
}

Resources& Resources::operator-=(const Resources& other) {
  for (const auto& [name, amount] : other.amounts_) amounts_[name] -= amount;
  return *this;
}

bool Resources::covers(const Resources& needs) const {
  return std::ranges::all_of(needs.amounts_,
                             [&](const auto& need) { return need.second <= 0 || (*this)[need.first] >= need.second; });
}

std::string Resources::describe() const {
  std::string text;
  for (const auto& [name, amount] : amounts_) {
    if (amount <= 0) continue;
    if (!text.empty()) text += ", ";
    if (name == memory) {
      text += os::format_size(static_cast<std::uint64_t>(amount)) + " memory";
    } else {
      const bool singular = amount == 1 && (name == cores || name == gpus);
      text += fmt::format("{} {}", amount, name.substr(0, name.size() - (singular ? 1 : 0)));
    }
  }
  return text;
}

}  // namespace taskbag::bag
