#include "workflow/input_file.h"

#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <system_error>

#include "os/text.h"
#include "workflow/refusal.h"

namespace taskbag::workflow {

namespace {

constexpr std::size_t freely_unpacked_bytes = 64 * MiB;

// Stops a gzip bomb long before it has filled the memory that a file may take.
void check_packing(gzFile file, std::string_view unpacked, const std::string& path) {
  constexpr std::size_t tightest = 200;
  const z_off_t packed = gzoffset(file);
  if (packed > 0 && unpacked.size() / tightest > static_cast<std::size_t>(packed)) {
    refuse("{} unpacks to more than {} times its size, which is the limit past {}. If it is sound, gunzip it first.",
           input_name(path), tightest, os::format_size(freely_unpacked_bytes));
  }
}

// Spreadsheets and PowerShell write it, always with a byte-order mark.
std::string from_utf16(std::string wide, const std::string& path) {
  std::string text(wide.size() / 2 * 3, '\0');
  char* from = wide.data();
  char* to = text.data();
  std::size_t unread = wide.size();
  std::size_t room = text.size();
  if (iconv_t converter = ::iconv_open("UTF-8", "UTF-16"); reinterpret_cast<std::intptr_t>(converter) != -1) {
    ::iconv(converter, &from, &unread, &to, &room);
    ::iconv_close(converter);
  }
  if (unread > 0) refuse("{} starts as UTF-16 text, but cannot be read as that. Save it as UTF-8.", input_name(path));
  text.resize(text.size() - room);
  return text;
}

}  // namespace

std::string input_name(const std::string& path) { return path == "-" ? "standard input" : path; }

std::string read_bytes(const std::string& path, std::size_t limit) {
  const auto refuse_errno = [&] {
    const std::string cause = std::generic_category().message(errno);
    refuse("Cannot read {}: {}.", input_name(path), cause);
  };
  const auto check_size = [&](std::uintmax_t size) {
    if (size <= limit) return;
    refuse("{} holds more than {}, which is the limit for one file. Split it.", input_name(path),
           os::format_size(limit));
  };
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      path == "-" ? gzdopen(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "rb") : gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) refuse_errno();

  std::string content;
  std::error_code no_size;
  if (const auto size = std::filesystem::file_size(path, no_size); !no_size && path != "-") {
    check_size(size);
    content.reserve(size);
  }
  std::string block(64 * KiB, '\0');
  for (int got = 0; (got = gzread(file.get(), block.data(), static_cast<unsigned>(block.size()))) > 0;) {
    const auto size = static_cast<std::size_t>(got);
    check_size(content.size() + size);
    content.append(block, 0, size);
    if (content.size() > freely_unpacked_bytes && gzdirect(file.get()) == 0) check_packing(file.get(), content, path);
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status == Z_ERRNO) refuse_errno();
  if (status != Z_OK) refuse("{} is a gzip file that is damaged or cut short. Copy it again.", input_name(path));
  return content;
}

std::string read_text(const std::string& path) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  std::string text = read_bytes(path);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = from_utf16(std::move(text), path);
  if (const std::size_t nul = text.find('\0'); nul != std::string::npos) {
    const auto breaks = std::ranges::count(std::string_view(text).substr(0, nul), '\n');
    refuse(Place{input_name(path), static_cast<std::size_t>(breaks) + 1},
           "there is a NUL byte, so this is not plain text. Save it as UTF-8 text.");
  }
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  return text;
}

std::string_view take_line(std::string_view& text) {
  std::size_t end = 0;
  while (end < text.size() && text[end] != '\n' && text[end] != '\r') ++end;
  const std::string_view line = text.substr(0, end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
  text.remove_prefix(line.size());
  return line;
}

}  // namespace taskbag::workflow
