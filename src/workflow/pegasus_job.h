#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "workflow/graph.h"

// What a Pegasus job means, whichever format states it.
namespace taskbag::workflow {

// Values by namespace and key.
using Profiles = std::map<std::pair<std::string, std::string>, std::string>;

// Replaces an earlier value. Letter case matters only in the keys of "env".
void set_profile(Profiles& profiles, std::string_view space, std::string_view key, std::string_view value);
// `stronger` wins where both have a value.
Profiles overlay(Profiles weaker, const Profiles& stronger);

// Sets the recipe's needs, retries and timeout, and its command's environment.
void apply_profiles(const Profiles& profiles, Recipe& recipe);
std::optional<double> profiled_runtime(const Profiles& profiles);

// Refuses anything but a finite number. `what` names it in the message.
double parse_number(std::string_view text, std::string_view what);

// Splits at white space, and honours and removes quotes. Nothing if a quote is left open.
std::optional<std::vector<std::string>> split_arguments(std::string_view text);

}  // namespace taskbag::workflow
