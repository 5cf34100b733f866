#include "taskbag/rpc/server.h"

#include <semaphore.h>

#include <cerrno>
#include <thread>

#include "client/patience.h"
#include "rpc/directory.h"
#include "rpc/durable.h"
#include "taskbag/consumer.h"

namespace taskbag::rpc {

namespace {

// A semaphore. That of GCC 12's library can sleep through a release.
class Seats {
 public:
  explicit Seats(unsigned count) { ::sem_init(&semaphore_, 0, count); }
  Seats(const Seats&) = delete;
  ~Seats() { ::sem_destroy(&semaphore_); }

  bool take(Duration timeout) {
    if (::sem_trywait(&semaphore_) == 0) return true;
    const auto end = std::lldiv(to_micros(os::now() + std::min(timeout, client::longest_wait)), 1'000'000);
    const timespec deadline{end.quot, 1000 * end.rem};
    while (::sem_timedwait(&semaphore_, &deadline) != 0) {
      if (errno != EINTR) return false;
    }
    return true;
  }
  void give_back() { ::sem_post(&semaphore_); }

 private:
  sem_t semaphore_{};
};

}  // namespace

struct Server::State {
  State(std::vector<Service> services, std::shared_ptr<Transport> way, const ServerOptions& options)
      : directory(std::move(services), options.codecs),
        transport(std::move(way)),
        size{std::max(options.threads, 1U), std::max({options.prefetch, options.threads, 1U})},
        seats(size.threads),
        station(transport->station(size)) {}

  ~State() {
    stop();
    for (std::thread& thread : threads) thread.join();
  }

  void start(bool takes_durable_calls) {
    for (const std::string_view queue : directory.queues()) station->listen(std::string(queue));
    if (const std::optional<Address> keeper = transport->keeper(); keeper && takes_durable_calls)
      consume_durable_calls(*keeper);
    const Station::Handler handler = [this](const Request& request, Answer& result) { result = answer(request); };
    while (threads.size() < size.threads) {
      threads.emplace_back([this, handler] { serve(handler); });
    }
  }

  void serve(const Station::Handler& handler) try {
    while (station->answer_next(handler)) {
    }
  } catch (const Error& error) {
    {
      const std::scoped_lock lock(starting);
      failure = error;
    }
    stop();
  }

  void consume_durable_calls(const Address& keeper) {
    // One that this server cannot run fails, and is tried again: a newer server may be on its way.
    const auto handle = [this](const Message& task, Results& results) {
      const Request call = read_durable_call(task.queue, task.payload);
      const Answer result = answer(call);
      if (result.status != Status::ok && result.status != Status::threw) throw Unsupported(result.body);
      results.answer(durable_result(call, result));
    };
    const std::scoped_lock lock(starting);
    for (const std::string_view name : directory.queues()) {
      const std::string queue = std::string(name) + std::string(durable_suffix);
      if (consumer) {
        consumer->also(queue);
      } else {
        consumer.emplace(keeper, queue, handle,
                         ConsumerOptions{.threads = size.threads, .prefetch = 16 * size.threads});
      }
    }
  }

  // Ordinary and durable calls come on different threads, and share the seats.
  Answer answer(const Request& request) {
    if (!seats.take(request.timeout)) return {Status::expired};
    Answer result = directory.answer(request);
    seats.give_back();
    return result;
  }

  void stop() {
    station->close();
    const std::scoped_lock lock(starting);
    if (consumer) consumer->stop();
    is_stopped = true;
    stopped.notify_all();
  }

  const Directory directory;
  const std::shared_ptr<Transport> transport;
  const Station::Size size;

  Seats seats;

  std::mutex starting;  // A durable call can run, and stop the server, before its consumer is in place.
  std::condition_variable stopped;
  bool is_stopped = false;
  std::optional<Error> failure;

  std::unique_ptr<Station> station;
  std::optional<Consumer> consumer;
  std::vector<std::thread> threads;
};

Server::Server(std::vector<Service> services, const std::shared_ptr<Transport>& via, const ServerOptions& options)
    : state_(std::make_unique<State>(std::move(services), via, options)) {
  state_->start(options.takes_durable_calls);
}

Server::~Server() = default;

void Server::wait() {
  if (state_->consumer) state_->consumer->wait();
  std::unique_lock lock(state_->starting);
  state_->stopped.wait(lock, [&] { return state_->is_stopped; });
  if (state_->failure) throw Error(*state_->failure);
}

void Server::stop() { state_->stop(); }

}  // namespace taskbag::rpc
