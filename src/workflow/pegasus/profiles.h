#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "workflow/graph.h"

// What a Pegasus job means, whichever format states it.
namespace taskbag::workflow::pegasus {

// Values by namespace and key.
using Profiles = std::map<std::pair<std::string, std::string>, std::string>;

// Replaces an earlier value. Letter case matters only in the keys of "env".
void set_profile(Profiles& profiles, std::string_view space, std::string_view key, std::string_view value);
// `stronger` wins where both have a value.
Profiles overlay(Profiles weaker, const Profiles& stronger);

// Sets the recipe's needs, retries and timeout, and its command's environment. A value that is no amount is passed
// over, and its key is added to `unreadable`.
void apply_profiles(const Profiles& profiles, Recipe& recipe, std::set<std::string>& unreadable);
// Removes the runtime from the profiles, and returns it.
std::optional<double> take_runtime(Profiles& profiles);

// Splits at white space, and honours and removes quotes. Each word ends with a NUL, as in a task's arguments.
// Nothing if a quote is left open.
std::optional<std::string> split_arguments(std::string_view text);

}  // namespace taskbag::workflow::pegasus
