#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "proto/wire.pb.h"

namespace taskbag::net {

// What it takes to reach a bag over the network.
struct Access {
  std::vector<std::string> addresses;  // HOST:PORT
  std::string key;                     // Raw bytes.
  pb::Scope scope = pb::ADMIN;
};

inline constexpr std::array all_scopes{pb::ADMIN, pb::WORK, pb::READ};

std::string new_key();
// The key of a narrower scope follows from the admin key, and does not lead back to it.
std::string key_for(pb::Scope scope, const std::string& admin_key);
// "admin", "worker" or "read".
std::string_view scope_name(pb::Scope scope);

// DIRECTORY/access.json, worker-access.json or read-access.json.
std::filesystem::path access_path(const std::filesystem::path& directory, pb::Scope scope = pb::ADMIN);
// Throws `bad_input` if the file is missing or malformed, or if other users can read it.
Access read_access(const std::filesystem::path& file);
// Writes the files of all three scopes, each private and in one step.
void write_access(const std::filesystem::path& directory, const Access& admin);

}  // namespace taskbag::net
