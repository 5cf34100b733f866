#include "folder.h"

#include <fcntl.h>
#include <zlib.h>

#include "os/file.h"

namespace fs = std::filesystem;

namespace taskbag::fuzz {

Folder::Folder() { fs::current_path(path()); }

Folder::~Folder() {
  std::error_code ignored;
  fs::current_path(outside_, ignored);
}

std::string Folder::write(const std::string& name, std::string_view bytes) const {
  const fs::path file = path() / name;
  os::write_all(os::open_file(file, O_WRONLY | O_CREAT | O_TRUNC).get(), bytes, name);
  return file;
}

}  // namespace taskbag::fuzz

// A workflow can name any file as a sub-workflow or a program. The readers open all files with gzopen(), and the linker
// sends those calls here.
// NOLINTBEGIN(*-reserved-identifier, readability-identifier-naming, cert-dcl*): the linker chose the names.
extern "C" gzFile __real_gzopen(const char* path, const char* mode);
extern "C" gzFile __wrap_gzopen(const char* path, const char* mode) {
  const fs::path folder = fs::current_path();
  if ((folder / path).lexically_normal().parent_path() == folder) return __real_gzopen(path, mode);
  errno = ENOENT;
  return nullptr;
}
// NOLINTEND(*-reserved-identifier, readability-identifier-naming, cert-dcl*)
