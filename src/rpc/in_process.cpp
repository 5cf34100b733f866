#include <algorithm>
#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <set>

#include "client/patience.h"
#include "rpc/naming.h"
#include "taskbag/error.h"
#include "taskbag/rpc/transport.h"

namespace taskbag::rpc {

namespace {

// A route's listener, for as long as the route lasts.
struct Ear {
  template <class Tell>
  void tell(Tell tell) {
    const std::scoped_lock lock(mutex);
    if (listener != nullptr) tell(*listener);
  }

  std::mutex mutex;
  Route::Listener* listener = nullptr;
};

struct Letter {
  void answer(Answer answer) const {
    ear->tell([&](Route::Listener& listener) { listener.answered(id, std::move(answer)); });
  }

  std::shared_ptr<Ear> ear;
  std::uint64_t id = 0;
  std::string method;
  std::string codec;
  std::string arguments;
  Duration deadline{};
};

// No ear is told anything under its lock.
struct Hub {
  struct Lane {
    std::size_t stations = 0;
    std::deque<Letter> letters;
  };

  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::string, Lane, std::less<>> lanes;  // Those that are served.
  std::list<std::string> waiting;                  // Lanes with letters, in the order of their turns.
  std::set<std::shared_ptr<Ear>> ears;
};

class LocalRoute final : public Route {
 public:
  LocalRoute(std::shared_ptr<Hub> hub, Listener& listener) : hub_(std::move(hub)) {
    ear_->listener = &listener;
    const std::scoped_lock lock(hub_->mutex);
    hub_->ears.insert(ear_);
  }

  ~LocalRoute() override {
    ear_->tell([&](Listener&) { ear_->listener = nullptr; });
    const std::scoped_lock lock(hub_->mutex);
    hub_->ears.erase(ear_);
  }

  std::optional<std::string> send(const Request& request, bool /*can_gather*/) override {
    const std::scoped_lock lock(hub_->mutex);
    const auto lane = hub_->lanes.find(request.queue);
    if (lane == hub_->lanes.end()) {
      if (request.waits_for_server) return nobody_serves(request.queue);
      throw Error(ErrorCode::unreachable, nobody_serves(request.queue));
    }
    if (lane->second.letters.empty()) hub_->waiting.push_back(lane->first);
    lane->second.letters.push_back({ear_, request.id, std::string(request.method), std::string(request.codec),
                                    std::string(request.arguments), client::deadline_after(request.timeout)});
    hub_->changed.notify_all();
    return std::nullopt;
  }

  void hurry() override {}

 private:
  std::shared_ptr<Hub> hub_;
  std::shared_ptr<Ear> ear_ = std::make_shared<Ear>();
};

class LocalStation final : public Station {
 public:
  explicit LocalStation(std::shared_ptr<Hub> hub) : hub_(std::move(hub)) {}

  ~LocalStation() override {
    std::unique_lock lock(hub_->mutex);
    std::vector<Letter> orphans;
    for (const std::string& queue : queues_) {
      if (--hub_->lanes.at(queue).stations > 0) continue;
      std::ranges::move(hub_->lanes.extract(queue).mapped().letters, std::back_inserter(orphans));
      hub_->waiting.remove(queue);
    }
    lock.unlock();
    for (const Letter& letter : orphans) letter.answer({Status::returned});
  }

  void listen(const std::string& queue) override {
    std::unique_lock lock(hub_->mutex);
    if (queues_.insert(queue).second) ++hub_->lanes[queue].stations;
    hub_->changed.notify_all();
    const std::set<std::shared_ptr<Ear>> ears = hub_->ears;
    lock.unlock();
    for (const auto& ear : ears) ear->tell([](Route::Listener& listener) { listener.reachable(); });
  }

  bool answer_next(const Handler& handler) override {
    std::unique_lock lock(hub_->mutex);
    auto turn = hub_->waiting.end();
    hub_->changed.wait(lock, [&] {
      turn = std::ranges::find_if(hub_->waiting, [&](const std::string& queue) { return queues_.contains(queue); });
      return is_closed_ || turn != hub_->waiting.end();
    });
    if (is_closed_) return false;
    const std::string queue = *turn;
    std::deque<Letter>& letters = hub_->lanes.at(queue).letters;
    const Letter letter = std::move(letters.front());
    letters.pop_front();
    hub_->waiting.splice(hub_->waiting.end(), hub_->waiting, turn);
    if (letters.empty()) hub_->waiting.pop_back();
    lock.unlock();

    Answer answer{Status::expired};
    const Duration left = letter.deadline - os::uptime();
    if (left > Duration()) handler({letter.id, queue, letter.method, letter.codec, letter.arguments, left}, answer);
    letter.answer(std::move(answer));
    return true;
  }

  void close() override {
    const std::scoped_lock lock(hub_->mutex);
    is_closed_ = true;
    hub_->changed.notify_all();
  }

 private:
  std::shared_ptr<Hub> hub_;
  std::set<std::string> queues_;
  bool is_closed_ = false;
};

class InProcess final : public Transport {
 public:
  std::unique_ptr<Route> route(Route::Listener& listener) override {
    return std::make_unique<LocalRoute>(hub_, listener);
  }
  std::unique_ptr<Station> station(Station::Size /*size*/) override { return std::make_unique<LocalStation>(hub_); }

 private:
  std::shared_ptr<Hub> hub_ = std::make_shared<Hub>();
};

}  // namespace

std::shared_ptr<Transport> in_process() { return std::make_shared<InProcess>(); }

}  // namespace taskbag::rpc
