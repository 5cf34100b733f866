// What the program would otherwise take from libraries that other distributions lack.
#include <fmt/format-inl.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

// Debian has no static fmt. The include above gives its functions, and these are the templates that it leaves to the
// shared library. Another release may leave others, and then that library stays linked.
#if FMT_VERSION / 10000 == 9
namespace fmt::detail {
template std::locale locale_ref::get<std::locale>() const;
template char decimal_point_impl<char>(locale_ref);
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template dragonbox::decimal_fp<double> dragonbox::to_decimal<double>(double) noexcept;
template dragonbox::decimal_fp<float> dragonbox::to_decimal<float>(float) noexcept;
}  // namespace fmt::detail
#endif

// The static libstdc++ refers to arc4random, which alone would raise the oldest usable glibc from 2.34 to 2.36.
// NOLINTNEXTLINE(readability-identifier-naming): the linker sets the name.
extern "C" std::uint32_t __wrap_arc4random() {
  std::uint32_t value = 0;
  if (::getentropy(&value, sizeof value) != 0) std::abort();
  return value;
}
