#include "gateway/scopes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "http/message.h"
#include "rpc/naming.h"
#include "taskbag/error.h"

namespace taskbag::gateway {

namespace {

constexpr std::array<std::string_view, 8> names{"", "read", "put", "take", "call", "control", "submit", "admin"};

bool has_subject(Right right) { return right == Right::put || right == Right::take || right == Right::call; }

// A task there is a remote call, and its answer the call's result.
bool is_for_calls(Right right, std::string_view queue) {
  return (right == Right::put || right == Right::take) && queue.ends_with(rpc::durable_suffix);
}

}  // namespace

Scope Scope::parse(std::string_view text) {
  const std::size_t colon = text.find(':');
  const auto* name = std::find(names.begin() + 1, names.end(), text.substr(0, colon));
  Scope scope{static_cast<Right>(name - names.begin()), colon == text.npos ? "" : std::string(text.substr(colon + 1))};
  if (name == names.end() || (has_subject(scope.right) ? scope.subject.empty() : colon != text.npos) ||
      scope.subject.size() > limits::name_bytes) {
    throw Error(ErrorCode::bad_input,
                fmt::format(R"("{:.80}" is not a scope. Use read, put:QUEUE, take:QUEUE, call:INTERFACE, )"
                            "control, submit or admin.",
                            text));
  }
  if (is_for_calls(scope.right, scope.subject)) {
    throw Error(ErrorCode::bad_input, fmt::format("{} holds remote calls. Use call:INTERFACE.", scope.subject));
  }
  return scope;
}

std::string Scope::text() const {
  return fmt::format("{}{}{}", names.at(static_cast<std::size_t>(right)), has_subject(right) ? ":" : "", subject);
}

bool Scope::grants(Right needed, std::string_view name) const {
  if (right == Right::admin || (right >= Right::control && (needed == Right::read || needed == Right::control)))
    return true;
  if (right != needed || is_for_calls(needed, name)) return false;
  const std::string_view start = std::string_view(subject).substr(0, subject.size() - 1);
  return !has_subject(right) || (subject.ends_with('*') ? name.starts_with(start) : name == subject);
}

bool Token::may(Right right, std::string_view subject) const {
  return std::ranges::any_of(scopes, [&](const Scope& scope) { return scope.grants(right, subject); });
}

void Token::check(Right right, std::string_view subject) const {
  if (may(right, subject)) return;
  const Scope needed = is_for_calls(right, subject) ? Scope{Right::admin} : Scope{right, std::string(subject)};
  throw http::Refusal(403, fmt::format("This needs a token with the scope {:.300}.", needed.text()));
}

}  // namespace taskbag::gateway
