#include "cli/output_file.h"

#include <fcntl.h>

#include "cli/arguments.h"
#include "os/file.h"

namespace taskbag::cli {

void write_output(const std::string& file, std::string_view content) {
  try {
    const os::Fd fd(::open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (!fd) os::throw_errno("Cannot write to " + file);
    os::write_all(fd.get(), content, file);
  } catch (const Error& error) {
    refuse("{}. Name another file.", error.what());
  }
}

}  // namespace taskbag::cli
