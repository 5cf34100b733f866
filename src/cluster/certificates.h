#pragma once

#include <filesystem>
#include <string>

#include "etcd/channel.h"

// A cluster's own authority, and the certificates by which etcd's members and their clients know each other.
namespace taskbag::cluster {

// Both in PEM.
struct Credentials {
  std::string certificate;
  std::string key;
};

Credentials new_authority();
Credentials read_authority(const std::filesystem::path& directory);

// Gives a directory the authority and a new certificate, which with no `host` is only a client's.
void write_credentials(const std::filesystem::path& directory, const Credentials& authority, const std::string& host);
etcd::TlsFiles tls_files(const std::filesystem::path& directory);

}  // namespace taskbag::cluster
