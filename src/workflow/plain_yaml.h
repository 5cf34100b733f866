#pragma once

#include <deque>
#include <string_view>

#include "workflow/yaml_tree.h"

namespace taskbag::workflow {

// A short cut for the YAML that generators write: maps, lists and one-line scalars without escapes. libfyaml is too
// slow for a million jobs, but it alone judges anything else: on that, and on any mistake, this returns null. `taken`
// counts the items that have gone to `lists`, each of which was complete.
const YamlNode* read_plain_yaml(std::string_view text, const LongLists& lists, std::deque<YamlNode>& nodes,
                                std::size_t& taken);

}  // namespace taskbag::workflow
