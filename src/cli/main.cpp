#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "cli/parser.h"
#include "cli/signal_exit.h"
#include "worker/worker.h"

namespace {

using taskbag::ErrorCode;
using taskbag::cli::Exit;

Exit exit_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::bad_input:
    case ErrorCode::unknown_name:
    case ErrorCode::conflict:
      return Exit::bad_input;
    case ErrorCode::full:
    case ErrorCode::expired:
    case ErrorCode::dead:
      return Exit::not_ok;
    default:
      return Exit::no_server;
  }
}

void prepare_process() {
  // A closed stream's number must not go to one of the bag's files. Writes to it still fail.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // The write then fails, as on a full disk.
  taskbag::cli::exit_on_signals();
}

Exit run(const std::vector<std::string>& words) {
  taskbag::cli::Console console;
  try {
    const Exit exit = taskbag::cli::parse_and_run(words, console);
    console.flush();
    return exit;
  } catch (const taskbag::cli::OutputFailed& failure) {
    if (failure.reader_is_gone) return Exit::output_closed;
    console.notice(failure.what());
    return Exit::not_ok;
  } catch (const taskbag::Error& error) {
    console.notice(error.what());
    return exit_for(error.code());
  } catch (const std::exception& error) {
    console.notice(error.what());
    return Exit::no_server;
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (const auto status = taskbag::worker::run_guardian_if_asked(argc, argv)) return *status;
  prepare_process();
  return static_cast<int>(run({argv, argv + argc}));
}
