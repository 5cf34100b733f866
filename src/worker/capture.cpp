#include "worker/capture.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "taskbag/limits.h"

namespace taskbag::worker {

namespace {

constexpr std::size_t largest_pipe = 1 * MiB;

std::string_view last_bytes(std::string_view text) {
  return text.substr(text.size() - std::min(text.size(), limits::tail_bytes));
}

}  // namespace

Capture::Capture(net::Loop& loop, EventBatch& events, const Order& order, std::function<void()> on_closed)
    : loop_(loop), events_(events), order_(order), on_closed_(std::move(on_closed)) {}

void Capture::open(os::Fd output, os::Fd errors) {
  pipes_[0].fd = std::move(output);
  pipes_[1].fd = std::move(errors);
  for (Pipe& pipe : pipes_) {
    if (pipe.fd) pipe.watch.emplace(loop_, pipe.fd.get(), [this, &pipe] { on_readable(pipe); });
  }
}

void Capture::resume() {
  for (Pipe& pipe : pipes_) {
    if (pipe.watch) pipe.watch->reading(true);
  }
}

void Capture::empty_pipes() {
  for (Pipe& pipe : pipes_) {
    // Bounded, since a leftover process may write as fast as this reads.
    for (std::size_t total = 0; pipe.fd && total <= largest_pipe;) {
      const std::size_t got = read(pipe);
      if (got == 0) break;
      total += got;
    }
  }
}

void Capture::close() {
  empty_pipes();
  for (Pipe& pipe : pipes_) close(pipe);
}

std::vector<ino_t> Capture::pipe_inodes() const {
  std::vector<ino_t> inodes;
  for (const Pipe& pipe : pipes_) {
    struct stat status{};
    if (pipe.fd && ::fstat(pipe.fd.get(), &status) == 0) inodes.push_back(status.st_ino);
  }
  return inodes;
}

void Capture::on_readable(Pipe& pipe) {
  if (pipe.watch && events_.congested()) {
    pipe.watch->reading(false);
    return;
  }
  read(pipe);
  if (!is_open()) on_closed_();
}

std::size_t Capture::read(Pipe& pipe) {
  std::array<char, 64 * KiB> buffer;  // Clearing it would cost more than the read.
  const ssize_t got = ::read(pipe.fd.get(), buffer.data(), buffer.size());
  if (got <= 0) {
    if (got == 0 || errno != EAGAIN) close(pipe);
    return 0;
  }
  const std::string_view data(buffer.data(), static_cast<std::size_t>(got));
  events_.wrote(order_, pipe.is_stderr, position_, data);
  position_ += data.size();
  if (pipe.is_stderr) tail_ = last_bytes(tail_.append(last_bytes(data)));
  return data.size();
}

void Capture::close(Pipe& pipe) {
  pipe.watch.reset();
  pipe.fd.close();
}

}  // namespace taskbag::worker
