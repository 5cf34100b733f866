#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "fleet/review.h"

namespace taskbag::fleet {

// Has a fleet's provider do what the stored fleet says, and gathers what it answers.
class Errands {
 public:
  Errands(net::Loop& loop, const Source& source, std::function<void()> on_news);

  const News& news() const { return news_; }
  void start(const Fleet& fleet, const Allocation& allocation);
  // Stops and lists what is due. Returns how soon that may be needed again, if at all.
  std::optional<Duration> run(const Fleet& fleet, Time now);

 private:
  void stop(const Fleet& fleet, const Allocation& allocation, Time now);
  void list(const Fleet& fleet, Time now);

  std::function<void()> on_news_;
  News news_;
  std::set<std::uint64_t> stopping_;
  std::map<std::uint64_t, Time> next_stop_;
  bool is_listing_ = false;
  std::unique_ptr<Provider> provider_;
};

}  // namespace taskbag::fleet
