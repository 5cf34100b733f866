#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace taskbag::gateway {

enum class Right {
  none,  // Not even a token.
  read,  // Jobs, their logs, workers, nodes and the depths of queues.
  put,   // These two are to one queue,
  take,
  call,     // and this to one interface's queue.
  control,  // Retry and cancel. It includes `read`.
  submit,   // New commands and outgoing HTTP. It includes `control`.
  admin,
};

// "read", "put:QUEUE" and so on. A name that ends in * stands for all that start so.
struct Scope {
  // Throws `bad_input`.
  static Scope parse(std::string_view text);
  std::string text() const;
  bool grants(Right needed, std::string_view name) const;

  Right right = Right::none;
  std::string subject;
};

// What is stored of a token, from which it cannot be worked out.
struct Token {
  bool may(Right right, std::string_view subject = {}) const;
  // Throws a 403.
  void check(Right right, std::string_view subject = {}) const;

  std::string id;
  std::string hash;
  std::string name;
  std::vector<Scope> scopes;
  std::int64_t created = 0;
  std::int64_t expires = 0;  // 0 for never.
};

}  // namespace taskbag::gateway
