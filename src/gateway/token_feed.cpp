#include "gateway/token_feed.h"

#include <fmt/core.h>

#include "os/file.h"

namespace taskbag::gateway {

namespace {

// The file may be a mounted secret or on NFS, where the kernel tells of no change.
constexpr Duration between_looks = std::chrono::seconds(1);

}  // namespace

TokenFeed::TokenFeed(net::Loop& loop, Tokens& tokens, BagLink* bag, std::filesystem::path file,
                     std::function<void(const std::string&)> on_notice)
    : tokens_(tokens),
      bag_(bag),
      is_loaded_(bag == nullptr),
      file_(std::move(file)),
      on_notice_(std::move(on_notice)),
      look_(loop, [this] { look_at_file(); }) {
  if (!file_.empty()) {
    read_file();
    look_.after(between_looks);
  }
  if (bag == nullptr) return;
  tokens_.follow_bag([this] { return is_loaded_ && bag_->is_up(); });
  bag->on_connect.emplace_back([this] {
    is_loaded_ = false;
    ask_bag();
  });
  bag->on_push.emplace_back([this](const pb::Reply& reply) {
    if (reply.changes().values()) ask_bag();
  });
}

void TokenFeed::resolve(const Tokens::Doubt& doubt, const http::Exchange& exchange, bool is_head,
                        std::function<void()> judge) {
  pb::Request request;
  request.set_get_value(doubt.key());
  bag_->request(std::move(request), [this, doubt, exchange, is_head, judge = std::move(judge)](pb::Reply& reply) {
    if (is_head ? !exchange.is_receiving() : !exchange.is_open()) return;
    exchange.attempt([&] {
      if (reply.has_failure()) throw http::Refusal(503, "The bag does not answer. Nothing was changed.");
      tokens_.settle(doubt, reply.value().value(), [&] { exchange.attempt(judge); });
    });
  });
}

void TokenFeed::ask_bag() {
  pb::Request request;
  request.set_list_values(std::string(token_prefix));
  bag_->request_here(std::move(request), [this](pb::Reply& reply) {
    if (reply.has_failure())
      return on_notice_("The gateway cannot read the bag's tokens. " + reply.failure().message());
    std::vector<Token> all;
    for (const pb::Value& value : reply.values().values()) {
      try {
        all.push_back(read_token(value.value()));
      } catch (const Error& error) {
        on_notice_(fmt::format("A token is left out. {}", error.what()));
      }
    }
    tokens_.set(Tokens::Source::bag, all);
    is_loaded_ = true;
  });
}

void TokenFeed::read_file() {
  try {
    std::string text = os::read_file(file_);
    if (text != text_) tokens_.set(Tokens::Source::file, read_tokens(text));
    text_ = std::move(text);
  } catch (const Error& error) {
    throw Error(ErrorCode::bad_input, fmt::format("Cannot use the tokens in {}. {}", file_.string(), error.what()));
  }
}

// A file that is gone or damaged may be an attempt to revoke.
void TokenFeed::look_at_file() {
  look_.after(between_looks);
  try {
    read_file();
  } catch (const Error& error) {
    tokens_.set(Tokens::Source::file, {});
    if (std::exchange(text_, std::nullopt)) on_notice_(error.what());
  }
}

}  // namespace taskbag::gateway
