#include "fleet/fleet.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "bag/notes.h"
#include "client/values.h"
#include "os/text.h"
#include "taskbag/values.h"
#include "view/layout.h"

namespace taskbag::fleet {

namespace {

using bag::Resources;
using State = Allocation::State;

constexpr std::string_view key_prefix = "fleets/";
constexpr char format_version = 1;  // The first byte.

std::optional<std::uint64_t> swap(client::Session& session, const std::string& key, std::uint64_t version,
                                  const std::string& value) {
  try {
    return session.call(client::swap_value(key, version, value)).number();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::conflict) throw;
    return std::nullopt;
  }
}

}  // namespace

Size Size::of(const Resources& resources) {
  return {resources[Resources::cores], resources[Resources::memory], resources[Resources::gpus]};
}

bool Size::covers(const Size& other) const { return resources().covers(other.resources()); }

Resources Size::resources() const {
  Resources all;
  all.set(Resources::cores, cores);
  all.set(Resources::memory, memory);
  all.set(Resources::gpus, gpus);
  return all;
}

void Allocation::enter(State next, Time now) {
  state = next;
  since = to_micros(now);
}

std::string_view state_name(State state) {
  constexpr std::array names{"submitting", "queued", "booting", "running", "draining", "stopping"};
  return names.at(static_cast<std::size_t>(state));
}

std::string Fleet::prefix() const { return fmt::format("taskbag-{:010x}-", id >> 24U); }

Order Fleet::order(const Allocation& allocation) const {
  Order order{.label = label(allocation),
              .type = type,
              .size = allocation.size.resources(),
              .worker_arguments = {"--idle-timeout", fmt::format("{}ms", idle_timeout / 1000)}};
  if (time_limit != 0) order.time_limit = Duration(time_limit);
  for (const auto& [resource, amount] : provides) {
    order.worker_arguments.push_back(fmt::format("--resource={}={}", resource, amount));
  }
  return order;
}

std::size_t Fleet::count(State state) const {
  return static_cast<std::size_t>(std::ranges::count(allocations, state, &Allocation::state));
}

std::string Fleet::note() const {
  std::vector<std::string> sentences;
  const auto say = [&](const std::string& text) {
    sentences.push_back(fmt::format(R"(The fleet "{}" {}.)", name, printable(text, 1000)));
  };
  if (!failure.empty()) {
    say(fmt::format("has had {} in a row, and starts nothing before {}: {}", os::counted(failures, "failure"),
                    os::format_time(from_micros(retry_at)), failure));
  } else if (const auto coming = count(State::submitting) + count(State::queued) + count(State::booting); coming > 0) {
    say(fmt::format("waits for {}{}", os::counted(coming, "allocation"),
                    count(State::queued) == 0 || queue_reason.empty() ? "" : " (" + queue_reason + ")"));
  }
  if (!tool_trouble.empty()) say("cannot follow its allocations: " + tool_trouble);
  if (!refusal.empty()) say(refusal);
  return fmt::to_string(fmt::join(sentences, " "));
}

std::string encode(const Fleet& fleet) { return format_version + codec::encode(fleet); }

std::vector<Stored> read_fleets(client::Session& session,
                                const std::function<void(const std::string&)>& on_unreadable) {
  pb::Request request;
  request.set_list_values(std::string(key_prefix));
  const pb::Reply reply = session.call(std::move(request));
  std::vector<Stored> fleets;
  for (int i = 0; i < reply.values().values_size(); ++i) {
    const pb::Value& value = reply.values().values(i);
    try {
      if (!value.value().starts_with(format_version))
        throw Error(ErrorCode::bad_input, "It was made by a newer taskbag. Upgrade this one.");
      fleets.push_back({codec::decode<Fleet>(value.value().substr(1)), value.version()});
    } catch (const Error& error) {
      on_unreadable(fmt::format(R"(The fleet "{}" is left alone. {})", reply.values().keys(i).substr(key_prefix.size()),
                                error.what()));
    }
  }
  return fleets;
}

bool store(client::Session& session, Stored& stored) {
  const auto version = swap(session, std::string(key_prefix) + stored.fleet.name, stored.version, encode(stored.fleet));
  stored.version = version.value_or(stored.version);
  return version.has_value();
}

bool erase(client::Session& session, const Stored& stored) {
  post_note(session, stored.fleet.name, "");
  return swap(session, std::string(key_prefix) + stored.fleet.name, stored.version, "").has_value();
}

void post_note(client::Session& session, const std::string& name, const std::string& text) {
  pb::Request request;
  request.set_get_value(fmt::format("{}{}{}", bag::note_prefix, key_prefix, name));
  for (;;) {
    const pb::Value old = session.call(request).value();
    if (old.value() == text || swap(session, request.get_value(), old.version(), text)) return;
  }
}

}  // namespace taskbag::fleet
