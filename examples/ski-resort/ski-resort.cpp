// Keeps each skier's lift rides, as they come from the queue "rides", and answers for them. See README.md.
#include <boost/describe/class.hpp>
#include <taskbag/queue.h>
#include <taskbag/rpc.h>

#include <array>
#include <atomic>
#include <compare>
#include <iostream>
#include <map>
#include <mutex>
#include <set>

namespace ski {

struct Ride {
  int resort = 0;
  int season = 0;
  int day = 0;
  int skier = 0;
  int time = 0;
  int lift = 0;

  auto operator<=>(const Ride&) const = default;
};
BOOST_DESCRIBE_STRUCT(Ride, (), (resort, season, day, skier, time, lift))

struct Resort {
  virtual ~Resort() = default;
  virtual std::vector<Ride> rides(int skier) = 0;
  virtual std::size_t total() = 0;
};

TASKBAG_INTERFACE(Resort, (rides, idempotent), (total, idempotent))

class RideBook : public Resort {
 public:
  // Nobody boards one lift twice in a minute. So a ride that is known already was sent again, and a set drops it.
  void add(const Ride& ride) {
    Shard& shard = shard_of(ride.skier);
    const std::scoped_lock lock(shard.mutex);
    if (shard.by_skier[ride.skier].insert(ride).second) ++total_;
  }

  std::vector<Ride> rides(int skier) override {
    Shard& shard = shard_of(skier);
    const std::scoped_lock lock(shard.mutex);
    const auto found = shard.by_skier.find(skier);
    return found != shard.by_skier.end() ? std::vector(found->second.begin(), found->second.end())
                                         : std::vector<Ride>();
  }

  std::size_t total() override { return total_; }

 private:
  // Each has its own lock, so that threads seldom wait for each other.
  struct Shard {
    std::mutex mutex;
    std::map<int, std::set<Ride>> by_skier;
  };

  Shard& shard_of(int skier) { return shards_.at(static_cast<unsigned>(skier) % shards_.size()); }

  std::array<Shard, 64> shards_;
  std::atomic<std::size_t> total_ = 0;
};

}  // namespace ski

int main() try {
  ski::RideBook book;
  const taskbag::Queue<ski::Ride> rides(taskbag::Client(), "rides", taskbag::codec::json());
  const taskbag::Consumer consumer = rides.consume([&](const ski::Ride& ride) { book.add(ride); }, {.threads = 4});
  taskbag::rpc::Server(book).wait();
} catch (const taskbag::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
