#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "cli/bag_client.h"
#include "cli/gateway_options.h"
#include "client/values.h"
#include "gateway/tokens.h"
#include "os/file.h"
#include "os/text.h"
#include "view/json.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

using gateway::Token;

constexpr std::size_t most_tokens = 10'000;
constexpr std::size_t token_bytes = 1500;  // So that the most of them fit in one reply.

// The tokens of a bag, or of a file.
class Ring {
 public:
  Ring(const Arguments& arguments, Console& console) : file_(arguments.text("--tokens")) {
    if (!file_.empty()) {
      while (!(lock_ = os::try_lock(file_.string() + ".lock")))
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      if (exists(file_)) tokens_ = gateway::read_tokens(os::read_file(file_));
      return;
    }
    if (!bag_address(arguments).broker.empty()) refuse("RabbitMQ keeps no tokens. Name a file with --tokens.");
    pb::Request request;
    request.set_list_values(std::string(gateway::token_prefix));
    const pb::Reply reply = bag_.emplace(arguments, console).call(std::move(request));
    for (const pb::Value& value : reply.values().values()) {
      versions_[tokens_.emplace_back(gateway::read_token(value.value())).id] = value.version();
    }
    std::ranges::sort(tokens_, {}, &Token::created);
  }

  const std::vector<Token>& tokens() const { return tokens_; }

  // Without a token, it removes the one that has the id.
  void set(const std::string& id, const Token* token) {
    if (bag_) {
      bag_->call(client::swap_value(std::string(gateway::token_prefix) + id, versions_[id],
                                    token != nullptr ? token_line(*token) : ""));
      return;
    }
    std::string text;
    for (const Token& other : tokens_) text += other.id == id ? "" : token_line(other) + '\n';
    os::replace_file(file_, token != nullptr ? text + token_line(*token) + '\n' : text);
  }

 private:
  std::filesystem::path file_;
  os::Fd lock_;
  std::optional<BagClient> bag_;
  std::vector<Token> tokens_;
  std::map<std::string, std::uint64_t> versions_;
};

std::vector<std::string> scope_names(const Token& token) {
  std::vector<std::string> names;
  std::ranges::transform(token.scopes, std::back_inserter(names), &gateway::Scope::text);
  return names;
}

Json token_json(const Token& token) {
  Json entry = Json::object().set("id", token.id).set("name", token.name);
  entry.set("scopes", Json::array_of(scope_names(token))).set("created", Json::time(token.created));
  return entry.set("expires", Json::time(token.expires));
}

void create(const Arguments& arguments, Console& console) {
  if (arguments.has("TOKEN")) refuse("A new token's name follows --name, and each scope --scope.");
  std::vector<gateway::Scope> scopes;
  std::ranges::transform(arguments.list("--scope"), std::back_inserter(scopes), gateway::Scope::parse);
  if (scopes.empty()) refuse("Say what the token may do, as in: taskbag token create --scope put:orders");
  const auto [secret, token] = make_token(arguments.text("--name"), std::move(scopes), arguments.time("--expires"));
  if (token_line(token).size() > token_bytes)
    refuse("The token's name and scopes are too long. Try one such as put:eu-*.");
  Ring ring(arguments, console);
  if (ring.tokens().size() >= most_tokens)
    refuse("There are {}, which is the limit.", os::counted(most_tokens, "token"));
  ring.set(token.id, &token);
  console.out(arguments.json() ? token_json(token).set("token", secret).line() : secret + '\n');
}

void list(const Arguments& arguments, Console& console) {
  const Ring ring(arguments, console);
  Json all = Json::array();
  std::vector<Row> rows{{"ID", "NAME", "SCOPES", "CREATED", "EXPIRES"}};
  for (const Token& token : ring.tokens()) {
    all.add(token_json(token));
    rows.push_back({token.id, printable(token.name), printable(fmt::to_string(fmt::join(scope_names(token), " "))),
                    os::format_time(from_micros(token.created)),
                    token.expires == 0 ? "never" : os::format_time(from_micros(token.expires))});
  }
  console.out(arguments.json() ? Json::object().set("tokens", all).line() : table(rows));
}

void revoke(const Arguments& arguments, Console& console) {
  const std::string named = arguments.text("TOKEN");
  if (named.empty() || named.starts_with("tb_"))
    refuse("Name the token by its id or its name. See: taskbag token list");
  Ring ring(arguments, console);
  const auto is_meant = [&](const Token& token) { return token.id == named || token.name == named; };
  const auto count = std::ranges::count_if(ring.tokens(), is_meant);
  if (count != 1) {
    refuse(R"({} the id or the name "{}". See: taskbag token list)",
           count == 0 ? "No token has" : "Several tokens have", named);
  }
  const Token& token = *std::ranges::find_if(ring.tokens(), is_meant);
  ring.set(token.id, nullptr);
  arguments.json() ? console.out(token_json(token).line()) : console.notice("Revoked " + token.id + ".");
}

Exit run(const Arguments& typed, Console& console) {
  const Arguments arguments = with_gateway_environment(typed);
  const std::string action = arguments.choice("ACTION", {"list", "create", "revoke"});
  if (action != "create") arguments.refuse_any({"--scope", "--name", "--expires"}, "is for taskbag token create.");
  (action == "list" ? list : action == "create" ? create : revoke)(arguments, console);
  return Exit::ok;
}

}  // namespace

Command token_command() {
  return {"token",
          "Make, list and revoke the tokens that HTTP clients show",
          {{"ACTION", "create|list|revoke", "create prints the token, which is not stored and cannot be shown again"},
           {"[TOKEN]", "", "For revoke: its id or its name"},
           {"--scope...", "SCOPE",
            "read, put:QUEUE, take:QUEUE, call:INTERFACE, control, submit or admin. A name may end in *"},
           {"--name", "NAME", "What it is for"},
           {"--expires", "TIME", "When it stops working (default: never)"},
           {"--tokens", "FILE", "Keep them in this file in place of the bag ($TASKBAG_TOKENS)"}},
          R"(
  taskbag token create --scope put:orders --name shop
  taskbag token create --scope read --expires +7d
  taskbag token revoke shop)",
          run};
}

}  // namespace taskbag::cli
