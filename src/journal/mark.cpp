#include "journal/mark.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <charconv>
#include <string>
#include <system_error>

#include "os/hash.h"
#include "taskbag/error.h"

namespace taskbag::journal {
namespace {

// Always the same length, so that writing it changes one sector and no metadata.
std::string encode(Sequence sequence) {
  const std::string digits = fmt::format("{:020}", sequence);
  return fmt::format("{} {:016x}\n", digits, os::hash(digits));
}

}  // namespace

Sequence Mark::read() const {
  if (std::error_code ignored; !std::filesystem::exists(path_, ignored)) return 0;
  const std::string text = os::read_file(path_);
  // A power cut can leave a new file empty, or full of zeros.
  if (text.find_first_not_of('\0') == std::string::npos) return 0;
  Sequence sequence = 0;
  std::from_chars(text.data(), text.data() + text.size(), sequence);
  if (text == encode(sequence)) return sequence;
  throw Error(ErrorCode::system,
              fmt::format("{} is damaged, so there is no telling whether the journal has lost its end. "
                          "To go on with the journal as it is, delete that file.",
                          path_.string()));
}

void Mark::write(Sequence sequence) {
  try {
    if (!file_) file_ = os::open_file(path_, O_WRONLY | O_CREAT);
    const std::string text = encode(sequence);
    if (::pwrite(file_.get(), text.data(), text.size(), 0) < 0) os::throw_errno("Cannot write to " + path_.string());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::full) throw;
  }
}

}  // namespace taskbag::journal
