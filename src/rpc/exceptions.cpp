#include "rpc/exceptions.h"

#include <algorithm>

#include "taskbag/limits.h"
#include "taskbag/rpc/errors.h"

namespace taskbag::rpc {

using signature::qualified_name;

Answer answer_from(const std::exception& error, const Declared& declared, const codec::Codec& codec) {
  Answer answer{Status::threw, qualified_name(typeid(error)), error.what()};
  answer.label.resize(std::min(answer.label.size(), limits::method_bytes));
  answer.body.resize(std::min(answer.body.size(), limits::value_bytes));
  // Its very type goes before a base that is listed earlier.
  const auto exact = std::ranges::find_if(declared, [&](const auto& kind) { return *kind.type == typeid(error); });
  for (auto kind = exact != declared.end() ? exact : declared.begin(); kind != declared.end(); ++kind) {
    try {
      const std::optional<std::string> fields = kind->pack(error, codec);
      if (!fields) continue;
      answer.label = qualified_name(*kind->type);
      if (!fields->empty() && answer.body.size() + fields->size() < limits::payload_bytes)
        answer.body += '\0' + *fields;
    } catch (const Error&) {  // Without its fields it arrives as a RemoteError.
    }
    break;
  }
  return answer;
}

std::exception_ptr exception_from(const Answer& answer, const Declared& declared, const codec::Codec& codec) {
  const std::string message = answer.body.substr(0, answer.body.find('\0'));
  const std::string_view fields =
      std::string_view(answer.body).substr(std::min(message.size() + 1, answer.body.size()));
  for (const signature::Exception& kind : declared) {
    try {
      if (qualified_name(*kind.type) == answer.label) return kind.unpack(message, fields, codec);
    } catch (const Error&) {  // The server has another version of it.
    }
  }
  return std::make_exception_ptr(RemoteError(answer.label, message));
}

}  // namespace taskbag::rpc
