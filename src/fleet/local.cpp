#include <boost/algorithm/string/split.hpp>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "fleet/provider.h"
#include "os/kernel_file.h"
#include "view/layout.h"

namespace taskbag::fleet {

namespace {

// The processes of the workers whose labels start so. Their arguments tell, even if another process started them.
std::multimap<std::string, pid_t> workers_here(const std::string& prefix) {
  std::multimap<std::string, pid_t> workers;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto pid = os::first_number(entry.path().filename().native());
    if (!pid) continue;
    std::vector<std::string> words;
    boost::split(words, os::read_kernel_file(entry.path() / "cmdline"), [](char letter) { return letter == '\0'; });
    const auto option = std::find(std::ranges::find(words, "worker"), words.end(), "--allocation");
    if (words.end() - option > 1 && option[1].starts_with(prefix)) workers.emplace(option[1], *pid);
  }
  return workers;
}

class LocalProvider final : public Provider {
 public:
  LocalProvider(net::Loop& loop, Source source)
      : source_(std::move(source)), tools_(loop, source_.directory, Duration(source_.timeout)) {}

  void start(const Order& order, Done done) override {
    // The shell leaves the worker to init, so nobody here has to outlive it.
    std::vector<std::string> argv{"/bin/sh", "-c", R"(exec > "$0" && { "$@" 2>&1 & })",
                                  prepared_log_path(source_, order.label)};
    std::ranges::move(worker_words(source_, order), std::back_inserter(argv));
    tools_.run({.name = "the worker's shell", .argv = std::move(argv)}, std::move(done));
  }

  void stop(const Order& order, Done done) override {
    for (const auto& [label, pid] : workers_here(order.label)) {
      if (label != order.label) continue;
      ::kill(pid, SIGTERM);
      ::kill(pid, SIGCONT);
    }
    tools_.answer({}, std::move(done));
  }

  bool can_list() const override { return true; }

  void list(const std::string& prefix, Listed listed) override {
    Listing listing;
    for (const auto& [label, pid] : workers_here(prefix)) listing.machines[label];
    tools_.answer({}, [listing, listed = std::move(listed)](const Outcome&) { listed(listing); });
  }

  std::string preview(const Order& order) const override { return shell_line(worker_words(source_, order)) + '\n'; }

 private:
  Source source_;
  Tools tools_;
};

}  // namespace

std::unique_ptr<Provider> local_provider(net::Loop& loop, const Source& source) {
  return std::make_unique<LocalProvider>(loop, source);
}

}  // namespace taskbag::fleet
