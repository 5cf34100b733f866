#pragma once

#include <string>
#include <utility>

#include "taskbag/error.h"

// A call ends with its result, with an exception that its method declares, or with one of these.
namespace taskbag::rpc {

class CallError : public Error {
 public:
  using Error::Error;
};

// The method ran, and threw something that its declaration does not list.
class RemoteError : public CallError {
 public:
  RemoteError(std::string name, std::string message)
      : CallError(ErrorCode::system, name + ": " + message), name_(std::move(name)), message_(std::move(message)) {}

  const std::string& name() const noexcept { return name_; }  // Of the exception's type.
  const std::string& message() const noexcept { return message_; }

 private:
  std::string name_;
  std::string message_;
};

// The call was on its way, but no answer came in time. It may have run, or be running still.
class Timeout : public CallError {
 public:
  explicit Timeout(const std::string& message) : CallError(ErrorCode::expired, message) {}
};

// No server could be given the call, or the way to the one that had it broke.
class Unreachable : public CallError {
 public:
  Unreachable(const std::string& message, bool may_have_run)
      : CallError(ErrorCode::unreachable, message), may_have_run_(may_have_run) {}

  bool may_have_run() const noexcept { return may_have_run_; }

 private:
  bool may_have_run_;
};

// The server has no such method, or none for these arguments. Nothing ran.
class Unsupported : public CallError {
 public:
  explicit Unsupported(const std::string& message) : CallError(ErrorCode::unknown_name, message) {}
};

// This process could not encode the arguments, or decode the result.
class CodecError : public CallError {
 public:
  explicit CodecError(const std::string& message) : CallError(ErrorCode::bad_input, message) {}
};

}  // namespace taskbag::rpc
