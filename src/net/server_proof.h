#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// All who hold a narrower key could prove it to each other. So the server also signs each such connection, with an
// Ed25519 key that follows from the admin key.
namespace taskbag::net {

inline constexpr std::size_t key_bytes = 32;  // Of a shared key, and of the server's public one.
inline constexpr std::size_t proof_bytes = 64;

// A key for one purpose, which does not lead back to the admin key.
std::string derived_key(std::string_view purpose, const std::string& admin_key);

std::string public_server_key(const std::string& admin_key);
// `connection` is a secret that only the two ends of one connection share, so a proof is of no use on another.
std::string server_proof(std::string_view connection, const std::string& admin_key);
bool proves_server(std::string_view proof, std::string_view connection, std::string_view public_key);

}  // namespace taskbag::net
