#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "gateway/scopes.h"
#include "http/message.h"
#include "taskbag/units.h"

namespace taskbag::gateway {

// In a bag, each token is the value of this key and its id. In a file, each is a line.
inline constexpr std::string_view token_prefix = "token/";

struct NewToken {
  std::string secret;
  Token token;
};
NewToken make_token(std::string name, std::vector<Scope> scopes, std::optional<Time> expires = {});

// As it is stored. The readers throw `bad_input`.
std::string token_line(const Token& token);
Token read_token(std::string_view line);
std::vector<Token> read_tokens(std::string_view lines);

// The tokens that a gateway accepts.
class Tokens {
 public:
  enum class Source { bag, file, own };

  // Only the bag can judge this token: it may have been made a moment ago, or revoked while the bag was out of reach.
  class Doubt : public std::exception {
   public:
    explicit Doubt(std::string hash) : hash_(std::move(hash)) {}
    std::string key() const;

   private:
    friend Tokens;
    std::string hash_;
  };

  // Replaces those that came from there.
  void set(Source source, const std::vector<Token>& tokens);
  // `is_current` tells whether the bag's tokens are as they were last set, but for a change that is on its way.
  void follow_bag(std::function<bool()> is_current) { is_current_ = std::move(is_current); }
  // Takes what the bag has under the doubt's key, and runs `judge`, which must not throw, with nothing in doubt.
  void settle(const Doubt& doubt, std::string_view stored, const std::function<void()>& judge);

  // Throws a 401, or a Doubt. The result lasts until the next change.
  const Token& authenticate(const http::Request& request, bool may_be_stale) const;
  // For a stream, which outlasts the check of its request.
  bool is_valid(const std::string& hash) const;

 private:
  std::map<std::string, std::pair<Source, Token>, std::less<>> by_hash_;
  std::function<bool()> is_current_;  // Empty if there is no bag to ask.
};

}  // namespace taskbag::gateway
