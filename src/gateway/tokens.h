#pragma once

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

  // Replaces those that came from there.
  void set(Source source, const std::vector<Token>& tokens);
  // Until a bag's tokens are set, it cannot tell that one is wrong.
  void expect_bag() { awaits_bag_ = true; }

  // Throws a 401. The result lasts until the next set().
  const Token& authenticate(const http::Request& request) const;
  // For a stream, which outlasts the check of its request.
  bool is_valid(const std::string& hash) const;

 private:
  std::map<std::string, std::pair<Source, Token>, std::less<>> by_hash_;
  bool awaits_bag_ = false;
};

}  // namespace taskbag::gateway
