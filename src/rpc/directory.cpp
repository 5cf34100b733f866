#include "rpc/directory.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "os/text.h"
#include "rpc/codecs.h"
#include "rpc/exceptions.h"
#include "rpc/naming.h"
#include "taskbag/limits.h"
#include "taskbag/rpc/errors.h"

namespace taskbag::rpc {

namespace {

// Leaves room for what a durable call's result has before it.
constexpr std::size_t largest_result = limits::payload_bytes - KiB;

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(ErrorCode::bad_input, fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace

Directory::Directory(std::vector<Service> services, std::vector<const codec::Codec*> codecs)
    : services_(std::move(services)), codecs_(std::move(codecs)) {
  for (Service& service : services_) {
    service.queue = queue_for(service.interface, std::move(service.queue));
    Queue*& queue = by_name_[service.queue];
    if (queue == nullptr) queue = &queues_.emplace_back();
    for (const Service::Binding& binding : service.bindings) {
      const std::string name = full_name(service.interface, binding);
      const Entry& entry = queue->entries.emplace_back(Entry{&service, &binding, name, token_for(name)});
      if (queue->by_name.emplace(entry.full_name, &entry).second &&
          queue->by_name.emplace(entry.token, &entry).second) {
        continue;
      }
      refuse(R"({} is served twice on the queue "{}". Give each object a queue of its own, and overloads types that )"
             "differ in what travels.",
             name, service.queue);
    }
  }
}

std::vector<std::string_view> Directory::queues() const {
  std::vector<std::string_view> names;
  for (const auto& [name, queue] : by_name_) names.push_back(name);
  return names;
}

Answer Directory::answer(const Request& request) const {
  try {
    const auto queue = by_name_.find(request.queue);
    if (queue == by_name_.end()) refuse(R"(This server does not serve the queue "{}".)", request.queue);
    const codec::Codec& codec = find_codec(request.codec, codecs_);
    const auto known = queue->second->by_name.find(request.method);
    if (known != queue->second->by_name.end()) return run(*known->second, request, codec);
    if (is_token(request.method)) return {Status::unknown_token, {}, "This server does not know that token."};
    return run(resolve(*queue->second, request, codec), request, codec);
  } catch (const Error& error) {
    return {Status::unsupported, {}, std::string(std::string_view(error.what()).substr(0, limits::value_bytes))};
  }
}

const Directory::Entry& Directory::resolve(const Queue& queue, const Request& request, const codec::Codec& codec) {
  const std::string_view asked = request.method;
  std::set<std::string_view> interfaces;
  std::set<std::string_view> methods;
  std::vector<std::string_view> overloads;
  std::map<std::size_t, std::vector<const Entry*>> by_conversions;
  std::string misfit;
  for (const Entry& entry : queue.entries) {
    const std::string& interface = entry.service->interface;
    interfaces.insert(interface);
    if (!asked.starts_with(interface + '.')) continue;
    methods.insert(entry.binding->name);
    const std::string_view method = asked.substr(interface.size() + 1);
    if (method.substr(0, method.find('(')) != entry.binding->name) continue;
    overloads.push_back(entry.full_name);
    if (method != entry.binding->name && !entry.full_name.starts_with(std::string(asked) + "->")) continue;
    try {
      by_conversions[entry.binding->fit(request.arguments, codec)].push_back(&entry);
    } catch (const Error& error) {
      misfit +=
          fmt::format("{}The arguments do not fit {}. {}", misfit.empty() ? "" : " ", entry.full_name, error.what());
    }
  }
  if (methods.empty()) {
    refuse(R"(The queue "{}" has no {}. It serves {}.)", request.queue, asked, fmt::join(interfaces, ", "));
  }
  if (overloads.empty()) refuse("There is no method {}. Its interface has {}.", asked, fmt::join(methods, ", "));
  if (by_conversions.empty() && !misfit.empty()) refuse("{}", misfit);
  if (by_conversions.empty()) {
    refuse("There is no {}. The server has {}: it was built from another version of the interface.", asked,
           fmt::join(overloads, " and "));
  }
  const std::vector<const Entry*>& best = by_conversions.begin()->second;
  if (best.size() > 1) {
    refuse("The arguments fit both {} and {}. Give the method's name with its types.", best[0]->full_name,
           best[1]->full_name);
  }
  return *best.front();
}

Answer Directory::run(const Entry& entry, const Request& request, const codec::Codec& codec) {
  bool has_started = false;
  try {
    std::string result = entry.binding->run(entry.service->object, request.arguments, codec, has_started);
    if (result.size() > largest_result) {
      throw CodecError(fmt::format("{} has run, but a result must be smaller than {}.", entry.full_name,
                                   os::format_size(limits::payload_bytes)));
    }
    return {Status::ok, request.method == entry.full_name ? entry.token : "", std::move(result)};
  } catch (const std::exception& error) {
    if (has_started) return answer_from(error, entry.binding->exceptions, codec);
    return {Status::malformed, {}, fmt::format("The arguments do not fit {}. {}", entry.full_name, error.what())};
  } catch (...) {
    return {Status::threw, "unknown", "It threw something that is not a std::exception."};
  }
}

}  // namespace taskbag::rpc
