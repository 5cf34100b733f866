#pragma once

#include <cstdint>
#include <string_view>

#include "workflow/graph.h"

// The numbers in other systems' files.
namespace taskbag::workflow {

// Refuses anything but a finite number. `what` names it in the message.
double parse_number(std::string_view text, std::string_view what);
// Rounds up, to between 0 and `most`.
std::uint64_t whole(double number, double most);

// Makes negative runtimes and sizes zero, and counts them for one warning.
class Amounts {
 public:
  double runtime(double seconds);
  std::uint64_t size(double bytes);
  void warn(Graph& graph) const;

 private:
  std::size_t negative_runtimes_ = 0;
  std::size_t negative_sizes_ = 0;
};

}  // namespace taskbag::workflow
