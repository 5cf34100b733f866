#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gateway/scopes.h"
#include "net/loop.h"
#include "net/tcp.h"
#include "taskbag/address.h"

namespace taskbag::gateway {

struct Options {
  net::Endpoint listen;
  // PEM files, for HTTPS.
  std::filesystem::path certificate;
  std::filesystem::path key;
  bool allows_plain = false;  // Beyond loopback.
  std::filesystem::path routes_file;
  // Tokens beside the bag's. The file is read again when it changes.
  std::filesystem::path tokens_file;
  std::vector<Token> own_tokens;
  std::function<void(const std::string&)> on_notice;
};

// HTTP in front of a bag, or of RabbitMQ. It is an ordinary client, and holds nothing that another gateway would need.
class Gateway {
 public:
  // The address must have been located. It listens from now on, and throws for a bad option.
  Gateway(Address address, Options options);
  ~Gateway();

  // Such as "http://127.0.0.1:8080".
  std::string url() const;
  // Serves until it is stopped, and then lets the requests under way finish. `on_ready` is called once it can first
  // store a task.
  void run(const std::function<void()>& on_ready = {});
  // The same, for a process that has more to lose than its gateway: an exception is only reported.
  void run_despite_errors(std::function<void()> on_ready);
  // Safe from any thread. There is no point in waiting for requests if the bag has gone.
  void stop(bool waits = true);
  net::Loop& loop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taskbag::gateway
