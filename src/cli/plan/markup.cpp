#include "cli/plan/markup.h"

#include <array>

#include "view/layout.h"

namespace taskbag::cli {

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char byte : printable(text, 1000)) {
    if (std::string_view(R"(<>&"')").find(byte) == std::string_view::npos) {
      safe += byte;
    } else {
      emit(safe, "&#{};", int{byte});
    }
  }
  return safe;
}

std::string workflow_colour(std::size_t workflow) {
  // The first are Okabe and Ito's, which colour-blind readers can tell apart. Then hues go round by the golden angle.
  static constexpr std::array first{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00"};
  if (workflow < first.size()) return first.at(workflow);
  return fmt::format("hsl({},55%,{}%)", (workflow * 137 + 168) % 360, 36 + (workflow % 3 * 13));
}

}  // namespace taskbag::cli
