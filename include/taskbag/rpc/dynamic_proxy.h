#pragma once

#include "taskbag/rpc/client.h"

namespace taskbag::rpc {

// Calls methods by name, with no declaration at hand. Among overloads the server takes the one that the arguments fit
// best, unless the name says which, as in "add(int32,int32)". Its calls are never sent twice. Safe across threads.
class DynamicProxy {
 public:
  DynamicProxy(Client client, std::string interface, ProxyOptions options = {})
      : stub_(std::move(client), std::move(interface), std::move(options)) {}

  template <class Result = void, class... Arguments>
  Future<Result> call(std::string method, const Arguments&... arguments) const {
    const auto write = [&](codec::Writer& out) { signature::write_arguments(out, arguments...); };
    return stub_.call<Result>(target(std::move(method)), std::ref(write), std::nullopt, false);
  }

  // The arguments are a JSON list, and the result is JSON, whichever codec they travel in.
  Future<std::string> call_json(std::string method, std::string_view arguments) const;
  // The same as a durable call. Returns its id.
  std::string submit_json(std::string method, std::string_view arguments) const;

 private:
  std::shared_ptr<const Target> target(std::string method) const;

  Stub stub_;
};

}  // namespace taskbag::rpc
