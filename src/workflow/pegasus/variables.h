#pragma once

#include <string>

namespace taskbag::workflow::pegasus {

// Replaces each ${NAME} that is set in the environment.
std::string fill_variables(std::string text);
// The same. `unset` gets the first name that is not set, unless it holds one already.
std::string fill_variables(std::string text, std::string& unset);

// The same for a YAML file, which may not parse until this is done. An unset variable loses its braces, so that the
// file can still be read, and the first one is described in the result. That is empty if all are set.
std::string fill_yaml_variables(std::string& text, const std::string& file);

}  // namespace taskbag::workflow::pegasus
