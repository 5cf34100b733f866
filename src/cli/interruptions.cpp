#include "cli/interruptions.h"

#include <csignal>

#include "cli/signal_exit.h"

namespace taskbag::cli {

Interruptions::Interruptions(Console& console, BagClient& bag)
    : console_(console), bag_(bag), signals_(loop_, {SIGINT, SIGTERM}, [this](int signal) { receive(signal); }) {
  thread_ = bag.run_beside(loop_);
}

Interruptions::~Interruptions() {
  loop_.stop();
  thread_.join();
}

void Interruptions::apply_to(std::vector<std::uint64_t> jobs, std::string sequel) {
  loop_.post([this, jobs = std::move(jobs), sequel = std::move(sequel)] {
    jobs_ = jobs;
    sequel_ = sequel;
    if (any()) obey();
  });
}

void Interruptions::receive(int signal) {
  count_ += signal == SIGINT || any() ? 1 : 2;
  if (count_ > 2) return exit_by_signal(SIGINT);
  if (!jobs_.empty()) obey();
}

void Interruptions::obey() {
  const bool drain = count_ == 1;
  // Standard error may be the same stuck pipe, so the command's own thread writes to it.
  bag_.loop().post([&console = console_, drain, sequel = sequel_] {
    if (!drain) return console.notice("Stopping the running tasks.");
    console.notice("Letting the running tasks finish, and starting no more. Press Ctrl-C again to stop them.");
    console.notice("Continue later with: " + sequel);
  });
  if (!session_) {
    Address address = bag_.host().address();
    address.first_patience = address.patience;
    session_.emplace(loop_, std::move(address));
  }
  cancel_jobs(*session_, jobs_, drain);
}

void cancel_jobs(client::Session& session, const std::vector<std::uint64_t>& jobs, bool drain) {
  for (const std::uint64_t job : jobs) {
    pb::Request request;
    request.mutable_cancel()->set_job(job);
    request.mutable_cancel()->set_drain(drain);
    session.request(std::move(request));
  }
}

}  // namespace taskbag::cli
