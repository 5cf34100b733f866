#include "cli/host.h"

#include "server/server.h"

namespace taskbag::cli {

std::filesystem::path bag_directory(const Arguments& arguments) {
  if (!arguments.has("--dir")) return default_directory();
  if (arguments.text("--dir").empty()) refuse("--dir is empty. Name a directory.");
  return arguments.text("--dir");
}

bool bag_exists(const Arguments& arguments) { return server::has_bag(bag_directory(arguments)); }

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

Host::Host(const Arguments& arguments, Console& console)
    : directory_(bag_directory(arguments)), sharing_(chosen_sharing(arguments)), console_(console), closer_([this] {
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
  return {.directory = directory_, .open_bag = [this] { return open(); }};
}

bool Host::open() {
  const std::scoped_lock guard(mutex_);
  if (is_serving_ || server::has_daemon(directory_)) return true;
  if (abstains_) return false;
  if (thread_.joinable()) thread_.join();
  if (failure_) std::rethrow_exception(failure_);
  auto lock = server::BagLock::take(directory_);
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
