#include <array>

#include "net/tcp.h"
#include "os/text.h"
#include "rabbit/url.h"
#include "targets.h"
#include "worker/shell_words.h"
#include "workflow/command.h"
#include "workflow/job_settings.h"
#include "workflow/sweep.h"

namespace taskbag::fuzz {

namespace {

// A line each for --range, for --param, and for every word of the command. `kind` is a program, a script or a call.
workflow::Draft draft(std::string_view input, unsigned kind) {
  workflow::SweepInput sweep{.shell = kind == 1, .is_call = kind == 2, .origin = workflow::Origin::elsewhere};
  if (const std::string_view range = take_field(input, "\n"); !range.empty()) sweep.ranges.emplace_back(range);
  if (const std::string_view param = take_field(input, "\n"); !param.empty()) sweep.params.emplace_back(param);
  while (!input.empty()) sweep.command.emplace_back(take_field(input, sweep.shell ? "\n%%\n" : "\n"));
  if (sweep.is_call && sweep.command.size() < 3) sweep.command.resize(3);
  return workflow::draft_sweep(sweep);
}

void expand_sweep(std::string_view input) {
  const unsigned kind = take_choice(input, 3);
  if (asks_for_much(input)) return;
  const pb::JobSpec spec = draft(input, kind).spec;
  const auto expand = [&](std::string_view cell) {
    return workflow::expand(spec.sweep(), std::vector(spec.columns_size(), cell));
  };
  const pb::Command plain = expand("1");
  const pb::Command odd = expand("'\"; $(a) `b` \\\n");
  expect(plain.argv_size() == odd.argv_size(), "a value never adds an argument");
  if (spec.sweep().shell()) expect(plain.argv(2) == odd.argv(2), "a value never becomes part of a script");
}

void split_script(std::string_view input) {
  constexpr std::array<std::string_view, 3> arguments{"sh", "a b", ""};
  worker::shell_words(input, arguments, worker::Environment({}, {}));
}

void read_quantities(std::string_view input) {
  is_accepted([&] { os::format_size(os::parse_size(input)); });
  is_accepted([&] { os::format_time(os::parse_time(input, Time(std::chrono::years(60)))); });
  const Duration duration = os::parse_duration(input);
  expect(duration >= Duration(), "no duration is negative");
  os::format_duration(duration);
}

// A line for each "--option value".
void read_options(std::string_view input) {
  workflow::Options options;
  while (!input.empty()) {
    std::string_view line = take_field(input, "\n");
    const std::string key(take_field(line, " "));
    options.values[key].emplace_back(line);
  }
  is_accepted([&] { workflow::default_policy(options); });
  workflow::job_settings(options);
}

void read_address(std::string_view input) {
  is_accepted([&] { rabbit::Url::parse(input).name(); });
  net::Endpoint::parse(input).text();
}

}  // namespace

void templates(std::string_view input) {
  constexpr std::array readers{expand_sweep, split_script, read_quantities, read_options, read_address};
  const auto read = readers.at(take_choice(input, readers.size()));
  is_accepted([&] { read(input); });
}

}  // namespace taskbag::fuzz
