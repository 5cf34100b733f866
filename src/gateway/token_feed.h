#pragma once

#include <filesystem>

#include "gateway/bag_link.h"
#include "gateway/tokens.h"

namespace taskbag::gateway {

// Keeps a gateway's tokens as the bag, and a file, have them. Either may be absent.
class TokenFeed {
 public:
  // Throws if the file cannot be read.
  TokenFeed(net::Loop& loop, Tokens& tokens, BagLink* bag, std::filesystem::path file,
            std::function<void(const std::string&)> on_notice);

  bool is_loaded() const { return is_loaded_; }
  // Asks the bag, and then runs `judge`, whose exceptions are sent as problems. So is a failure to ask.
  // A head is judged only if its body has not arrived meanwhile.
  void resolve(const Tokens::Doubt& doubt, const http::Exchange& exchange, bool is_head, std::function<void()> judge);

 private:
  void ask_bag();
  void read_file();
  void look_at_file();

  Tokens& tokens_;
  BagLink* bag_;
  bool is_loaded_;  // Since the bag was last reached.
  std::filesystem::path file_;
  std::optional<std::string> text_;  // Empty while the file is unusable.
  std::function<void(const std::string&)> on_notice_;
  net::Timer look_;
};

}  // namespace taskbag::gateway
