#include <fmt/core.h>

#include <sstream>

#include "fleet/provider.h"
#include "view/layout.h"

namespace taskbag::fleet {

namespace {

using bag::Resources;

std::vector<std::string> identity(const Order& order) {
  return {"TASKBAG_LABEL=" + order.label, "TASKBAG_TYPE=" + order.type};
}

// What the commands are told is in their environment, and never spliced into them.
class CommandProvider final : public Provider {
 public:
  CommandProvider(net::Loop& loop, Source source)
      : source_(std::move(source)), tools_(loop, source_.directory, Duration(source_.timeout)) {}

  void start(const Order& order, Done done) override {
    run("the --start command", source_.start, particulars(order), std::move(done));
  }

  void stop(const Order& order, Done done) override {
    run("the --stop command", source_.stop, identity(order), std::move(done));
  }

  bool can_list() const override { return !source_.list.empty(); }

  void list(const std::string& prefix, Listed listed) override {
    run("the --list command", source_.list, {"TASKBAG_PREFIX=" + prefix},
        [prefix, listed = std::move(listed)](const Outcome& outcome) {
          Listing listing{.failure = outcome.failure};
          std::istringstream words(outcome.output);
          for (std::string label; words >> label;) {
            if (label.starts_with(prefix)) listing.machines[label];
          }
          listed(listing);
        });
  }

  std::string preview(const Order& order) const override {
    std::string text = "env";
    for (const std::string& variable : particulars(order)) text += " " + shell_word(variable) + " \\\n ";
    return text + " /bin/sh -c " + shell_word(source_.start) + '\n';
  }

 private:
  std::vector<std::string> particulars(const Order& order) const {
    std::vector<std::string> env = identity(order);
    env.insert(env.end(),
               {fmt::format("TASKBAG_CORES={}", order.size[Resources::cores]),
                fmt::format("TASKBAG_MEMORY={}", order.size[Resources::memory]),
                fmt::format("TASKBAG_GPUS={}", order.size[Resources::gpus]), "TASKBAG_WORKER_ACCESS=" + source_.access,
                "TASKBAG_WORKER=" + shell_line(worker_words(source_, order))});
    return env;
  }

  void run(std::string name, const std::string& script, std::vector<std::string> env, Done done) {
    tools_.run({.name = std::move(name), .argv = {"/bin/sh", "-c", script}, .env = std::move(env)}, std::move(done));
  }

  Source source_;
  Tools tools_;
};

}  // namespace

std::unique_ptr<Provider> command_provider(net::Loop& loop, const Source& source) {
  return std::make_unique<CommandProvider>(loop, source);
}

}  // namespace taskbag::fleet
