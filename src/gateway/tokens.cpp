#include "gateway/tokens.h"

#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/describe/class.hpp>
#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <array>

#include "os/clock.h"
#include "taskbag/error.h"
#include "taskbag/values.h"

namespace taskbag::gateway {

namespace {

constexpr std::size_t id_digits = 12;
constexpr int format_version = 1;

// All that a token of any version has.
struct Versioned {
  int version = 0;
};
BOOST_DESCRIBE_STRUCT(Versioned, (), (version))

struct Stored {
  int version = format_version;
  std::string sha256;
  std::string name;
  std::vector<std::string> scopes;
  std::int64_t created = 0;
  std::int64_t expires = 0;
};
BOOST_DESCRIBE_STRUCT(Stored, (), (version, sha256, name, scopes, created, expires))

template <class Bytes>
std::string hex(const Bytes& bytes) {
  std::string text(2 * bytes.size(), '\0');
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), text.begin());
  return text;
}

// A secret is random, so a plain hash is as good as a slow one. Comparing hashes tells nothing about it.
std::string hash_of(std::string_view secret) {
  static const EVP_MD* const sha256 = ::EVP_MD_fetch(nullptr, "SHA256", nullptr);
  std::array<unsigned char, 32> digest{};
  if (::EVP_Digest(secret.data(), secret.size(), digest.data(), nullptr, sha256, nullptr) != 1) throw std::bad_alloc();
  return hex(digest);
}

bool has_expired(const Token& token) { return token.expires != 0 && to_micros(os::now()) >= token.expires; }

}  // namespace

NewToken make_token(std::string name, std::vector<Scope> scopes, std::optional<Time> expires) {
  std::array<unsigned char, 24> noise{};
  if (::RAND_bytes(noise.data(), noise.size()) != 1) throw Error(ErrorCode::system, "The system has no randomness.");
  const std::string secret = "tb_" + hex(noise);
  const std::string hash = hash_of(secret);
  return {secret,
          {hash.substr(0, id_digits), hash, std::move(name), std::move(scopes), to_micros(os::now()),
           expires ? std::max<std::int64_t>(to_micros(*expires), 1) : 0}};
}

std::string token_line(const Token& token) {
  Stored stored{.sha256 = token.hash, .name = token.name, .created = token.created, .expires = token.expires};
  for (const Scope& scope : token.scopes) stored.scopes.push_back(scope.text());
  return codec::encode(stored, codec::json());
}

Token read_token(std::string_view line) {
  if (const int version = codec::decode<Versioned>(line, codec::json()).version; version > format_version) {
    throw Error(ErrorCode::bad_input,
                fmt::format("A token is of version {}, from a newer taskbag. Upgrade this one.", version));
  }
  const auto stored = codec::decode<Stored>(line, codec::json());
  Token token{stored.sha256.substr(0, id_digits), stored.sha256, stored.name, {}, stored.created, stored.expires};
  for (const std::string& scope : stored.scopes) token.scopes.push_back(Scope::parse(scope));
  return token;
}

std::vector<Token> read_tokens(std::string_view lines) {
  std::vector<Token> tokens;
  for (int number = 1; !lines.empty(); ++number) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    try {
      if (line.find_first_not_of(" \t\r") != line.npos) tokens.push_back(read_token(line));
    } catch (const Error& error) {
      throw Error(error.code(),
                  fmt::format("Line {} is not what `taskbag token create` writes. {}", number, error.what()));
    }
  }
  return tokens;
}

void Tokens::set(Source source, const std::vector<Token>& tokens) {
  std::erase_if(by_hash_, [&](const auto& entry) { return entry.second.first == source; });
  for (const Token& token : tokens) by_hash_.try_emplace(token.hash, source, token);
}

std::string Tokens::Doubt::key() const { return std::string(token_prefix) + hash_.substr(0, id_digits); }

void Tokens::settle(const Doubt& doubt, std::string_view stored, const std::function<void()>& judge) {
  const auto known = by_hash_.find(doubt.hash_);
  if (known != by_hash_.end() && known->second.first == Source::bag) by_hash_.erase(known);
  for (const Token& token : read_tokens(stored)) by_hash_.try_emplace(token.hash, Source::bag, token);
  std::function<bool()> is_current = std::exchange(is_current_, {});
  judge();
  is_current_ = std::move(is_current);
}

const Token& Tokens::authenticate(const http::Request& request, bool may_be_stale) const {
  constexpr std::string_view scheme = "Bearer ";
  const std::string_view header = request.header("authorization").value_or("");
  if (!header.starts_with(scheme) && !boost::istarts_with(header, scheme)) {
    throw http::Refusal(401,
                        "This needs the header `Authorization: Bearer TOKEN`. Make one with: taskbag token create");
  }
  std::string hash = hash_of(header.substr(header.rfind(' ') + 1));
  const auto found = by_hash_.find(hash);
  if (is_current_ &&
      (found == by_hash_.end() || (found->second.first == Source::bag && !may_be_stale && !is_current_())))
    throw Doubt(std::move(hash));
  if (found == by_hash_.end()) throw http::Refusal(401, "The token is unknown, or has been revoked.");
  if (has_expired(found->second.second)) throw http::Refusal(401, "The token has expired.");
  return found->second.second;
}

bool Tokens::is_valid(const std::string& hash) const {
  const auto found = by_hash_.find(hash);
  return found != by_hash_.end() && !has_expired(found->second.second);
}

}  // namespace taskbag::gateway
