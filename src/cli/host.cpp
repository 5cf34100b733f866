#include "cli/host.h"

#include "client/location.h"
#include "os/clock.h"
#include "server/server.h"
#include "taskbag/client.h"

namespace taskbag::cli {

std::filesystem::path bag_directory(const Arguments& arguments) {
  if (!arguments.has("--dir")) return default_directory();
  if (arguments.text("--dir").empty()) refuse("--dir is empty. Name a directory.");
  return arguments.text("--dir");
}

Address bag_address(const Arguments& arguments) {
  if (arguments.has("--access")) {
    arguments.refuse_any({"--dir"}, "and --access each name a bag. Give one of them.");
    if (arguments.text("--access").empty()) refuse("--access is empty. Name an access file.");
  }
  Address address = client::locate(
      {.directory = arguments.has("--dir") ? bag_directory(arguments) : "", .access = arguments.text("--access")});
  if (!address.access.empty()) address.patience = client::remote_patience;
  return address;
}

std::string bag_name(const Arguments& arguments) {
  const Address address = bag_address(arguments);
  return address.access.empty() ? address.directory.string() : "the bag of " + address.access.string();
}

bool bag_exists(const Arguments& arguments) {
  const Address address = bag_address(arguments);
  return !address.access.empty() || server::has_bag(address.directory);
}

Duration time_left(std::optional<Duration> timeout, Duration start) {
  return timeout ? std::max(*timeout - (os::uptime() - start), Duration()) : forever;
}

Option sharing_option() {
  return {"--share", "fair|equal|fifo",
          "How jobs share slots: the same slowdown (default), the same number, or in order"};
}

dispatch::Sharing chosen_sharing(const Arguments& arguments) {
  const std::string name = arguments.choice("--share", {"fair", "equal", "fifo"});
  return name == "fair"    ? dispatch::Sharing::fair
         : name == "equal" ? dispatch::Sharing::equal
                           : dispatch::Sharing::fifo;
}

Host::Host(const Arguments& arguments, Console& console, std::optional<Duration> time_limit)
    : address_(bag_address(arguments)),
      time_limit_(time_limit),
      sharing_(chosen_sharing(arguments)),
      console_(console),
      closer_([this] {
        // A bag that is left open refuses other hosts. The lock is held to the end, so that nobody opens it again.
        mutex_.lock();
        close();
      }) {}

Host::~Host() {
  const std::scoped_lock guard(mutex_);
  close();
}

void Host::close() {
  if (!thread_.joinable()) return;
  server_->stop();
  thread_.join();
}

Address Host::address() {
  Address address = address_;
  address.time_limit = time_limit_;
  if (address.access.empty()) address.open_bag = [this] { return open(); };
  return address;
}

bool Host::open() {
  const std::scoped_lock guard(mutex_);
  if (is_serving_ || server::has_daemon(address_.directory)) return true;
  if (abstains_) return false;
  if (thread_.joinable()) thread_.join();
  if (failure_) std::rethrow_exception(failure_);
  auto lock = server::BagLock::take(address_.directory);
  if (!lock) return true;
  server_ = std::make_unique<server::Server>(
      std::move(*lock),
      server::Options{.sharing = sharing_, .on_notice = [this](const std::string& text) { console_.notice(text); }});
  is_serving_ = true;
  thread_ = std::thread([this] {
    try {
      server_->run();
    } catch (const std::exception& error) {
      failure_ = std::make_exception_ptr(Error(ErrorCode::system, error.what()));
    }
    is_serving_ = false;
  });
  return true;
}

}  // namespace taskbag::cli
