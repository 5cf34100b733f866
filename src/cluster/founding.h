#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cluster/config.h"

// Writes the directories from which nodes start.
namespace taskbag::cluster {

// The address in its usual spelling, if a node and its member can have it beside `others`. Throws `bad_input`.
std::string checked_address(std::string_view address, const Nodes& others);

// Returns the root's configuration.
Config found_cluster(const std::filesystem::path& directory, const std::vector<std::string>& addresses);

// For a node that joins the cluster of `parent`, and inside that one's directory. Returns where it is.
std::filesystem::path write_newcomer(const Config& parent, const pb::Node& node);

// Throws `conflict` if a single server keeps its bag there.
void refuse_plain_bag(const std::filesystem::path& directory);

}  // namespace taskbag::cluster
