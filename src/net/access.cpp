#include "net/access.h"

#include <boost/algorithm/hex.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "net/server_proof.h"
#include "net/tcp.h"
#include "os/file.h"
#include "taskbag/error.h"
#include "taskbag/limits.h"

namespace taskbag::net {

namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

constexpr std::int64_t format_version = 1;

[[noreturn]] void refuse(const std::string& why) { throw Error(ErrorCode::bad_input, why); }

std::string private_text(const fs::path& file) {
  struct stat facts{};
  if (::stat(file.c_str(), &facts) != 0 || ::access(file.c_str(), R_OK) != 0) {
    refuse(fmt::format("Cannot read the access file {}: {}. A server with --listen writes one into its directory.",
                       file.string(), std::strerror(errno)));
  }
  if (!S_ISREG(facts.st_mode) || static_cast<std::size_t>(facts.st_size) > limits::access_bytes) {
    refuse(fmt::format("{} is not an access file. Name the access.json that the server wrote.", file.string()));
  }
  if ((facts.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    refuse(
        fmt::format("The access file {0} holds a key, and is open to other users. Run: chmod 600 {0}", file.string()));
  }
  return os::read_file(file);
}

std::string_view text_of(const json::value& value) {
  return value.is_string() ? value.get_string() : std::string_view();
}

std::string key_in(json::object& fields, std::string_view name) {
  const std::string_view digits = text_of(fields[name]);
  if (digits.size() != 2 * key_bytes || digits.find_first_not_of("0123456789abcdefABCDEF") != std::string_view::npos) {
    refuse(fmt::format(R"(Its "{}" must be {} hexadecimal digits.)", name, 2 * key_bytes));
  }
  return boost::algorithm::unhex(std::string(digits));
}

// No message quotes a value that could be the key. Throws `denied` for a newer format.
Access parse(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  json::error_code error;
  json::value document = json::parse(text, error);
  if (error || !document.is_object()) refuse("It is not a JSON object in UTF-8.");
  json::object& fields = document.get_object();
  const std::int64_t* format = fields["format"].if_int64();
  if (format == nullptr || *format < 1) refuse(R"(It has no number for "format".)");
  if (*format > format_version) {
    throw Error(ErrorCode::denied,
                fmt::format("has format {}, and this taskbag reads formats up to {}. Use a newer taskbag.", *format,
                            format_version));
  }
  Access access;
  const auto* const scope = std::ranges::find(all_scopes, text_of(fields["scope"]), scope_name);
  if (scope == all_scopes.end()) refuse(R"(Its "scope" must be "admin", "worker" or "read".)");
  access.scope = *scope;
  access.key = key_in(fields, "key");
  if (access.scope != pb::ADMIN) access.key += key_in(fields, "server");
  const json::array* addresses = fields["addresses"].if_array();
  if (addresses == nullptr || addresses->empty() || addresses->size() > limits::addresses) {
    refuse(fmt::format(R"(Its "addresses" must be a list of 1 to {} of HOST:PORT.)", limits::addresses));
  }
  for (const json::value& address : *addresses) access.addresses.push_back(Endpoint::parse(text_of(address)).text());
  return access;
}

}  // namespace

std::string new_key() {
  std::string key(key_bytes, '\0');
  if (::getentropy(key.data(), key.size()) != 0) os::throw_errno("Cannot draw a random key");
  return key;
}

// A narrower key is the secret that its holders share, and then the public key by which they know the server.
std::string key_for(pb::Scope scope, const std::string& admin_key) {
  return scope == pb::ADMIN ? admin_key : derived_key(scope_name(scope), admin_key) + public_server_key(admin_key);
}

std::string_view scope_name(pb::Scope scope) {
  return scope == pb::ADMIN ? "admin" : scope == pb::WORK ? "worker" : "read";
}

fs::path access_path(const fs::path& directory, pb::Scope scope) {
  return directory / (scope == pb::ADMIN ? "access.json" : fmt::format("{}-access.json", scope_name(scope)));
}

Access read_access(const fs::path& file) {
  const std::string text = private_text(file);
  try {
    return parse(text);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::denied) refuse(fmt::format("The access file {} {}", file.string(), error.what()));
    refuse(
        fmt::format("The access file {} is malformed. {} Copy it from the server again.", file.string(), error.what()));
  }
}

void write_access(const fs::path& directory, const Access& admin) {
  const std::string addresses = json::serialize(json::array(admin.addresses.begin(), admin.addresses.end()));
  for (const pb::Scope scope : all_scopes) {
    const fs::path file = access_path(directory, scope);
    const std::string key = boost::algorithm::hex_lower(key_for(scope, admin.key));
    const std::string server =
        scope == pb::ADMIN ? "" : fmt::format("  \"server\": \"{}\",\n", key.substr(2 * key_bytes));
    const std::string text =
        fmt::format("{{\n  \"format\": {},\n  \"scope\": \"{}\",\n  \"addresses\": {},\n{}  \"key\": \"{}\"\n}}\n",
                    format_version, scope_name(scope), addresses, server, key.substr(0, 2 * key_bytes));
    // A server must be able to start again on a full disk.
    std::error_code ignored;
    const bool is_private = fs::status(file, ignored).permissions() == (fs::perms::owner_read | fs::perms::owner_write);
    if (!is_private || os::read_file(file) != text) os::replace_file(file, text);
  }
}

}  // namespace taskbag::net
