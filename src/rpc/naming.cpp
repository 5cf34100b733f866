#include "rpc/naming.h"

#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/core/demangle.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "os/hash.h"
#include "taskbag/error.h"
#include "taskbag/limits.h"

namespace taskbag::rpc {

namespace {

std::string configured_queue(const std::string& interface) {
  const char* setting = std::getenv("TASKBAG_QUEUES");
  std::vector<std::string> pairs;
  boost::split(pairs, std::string(setting != nullptr ? setting : ""), boost::is_any_of(",;\n"));
  for (const std::string& pair : pairs) {
    const std::size_t sign = pair.find('=');
    const std::string name = boost::trim_copy(pair.substr(0, sign));
    std::string queue = sign == std::string::npos ? "" : boost::trim_copy(pair.substr(sign + 1));
    if (name.empty() != queue.empty()) {
      throw Error(ErrorCode::bad_input, fmt::format(R"(TASKBAG_QUEUES has "{}" in place of INTERFACE=QUEUE.)", pair));
    }
    if (!name.empty() && name == interface) return queue;
  }
  return interface;
}

}  // namespace

std::string queue_for(const std::string& interface, std::string chosen) {
  constexpr std::size_t longest = limits::name_bytes - durable_suffix.size();
  if (chosen.empty()) chosen = configured_queue(interface);
  if (chosen.size() <= longest) return chosen;
  throw Error(ErrorCode::bad_input,
              fmt::format("The queue of {:.80} can have a name of at most {} bytes. Choose a shorter one.", interface,
                          longest));
}

std::string full_name(std::string_view interface, const Method& method) {
  return fmt::format("{}.{}{}", interface, method.name, method.types);
}

std::string token_for(std::string_view full_name) { return fmt::format("#{:014x}", os::hash(full_name) >> 8U); }

std::string nobody_serves(std::string_view queue) { return fmt::format(R"(Nobody serves the queue "{}".)", queue); }

namespace signature {

std::string qualified_name(const std::type_info& type) { return boost::core::demangle(type.name()); }

bool Speller::begin_struct(const std::type_info& type) {
  text_ += qualified_name(type);
  if (std::ranges::any_of(structs_, [&](const std::type_info* seen) { return *seen == type; })) return false;
  structs_.push_back(&type);
  return true;
}

void Speller::end_list(std::string_view close) {
  if (text_.ends_with(',')) text_.pop_back();
  text_ += close;
}

}  // namespace signature
}  // namespace taskbag::rpc
