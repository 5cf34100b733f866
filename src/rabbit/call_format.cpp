#include "rabbit/call_format.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "os/clock.h"
#include "taskbag/limits.h"

namespace taskbag::rabbit {

namespace {

using std::chrono::milliseconds;

// In the order of rpc::Status. The later ones are a transport's own, and never travel.
constexpr std::array<std::string_view, 9> status_names{
    "ok", "threw", "unknown_token", "unsupported", "malformed", "expired", "returned", "lost", "refused"};
constexpr std::string_view media_prefix = "application/";
constexpr std::uint64_t longest_expiration = UINT32_MAX;

bool has_media_type(std::string_view codec) { return codec == "json" || codec == "msgpack"; }

std::string_view codec_for(std::string_view content_type) {
  if (content_type.empty()) return "json";
  if (!content_type.starts_with(media_prefix)) return content_type;
  const std::string_view subtype = content_type.substr(0, content_type.find(';')).substr(media_prefix.size());
  return has_media_type(subtype) ? subtype : content_type;
}

// Empty for a time that is too long for the broker to count.
std::string expiration_after(Duration timeout) {
  if (timeout > milliseconds(longest_expiration)) return {};
  return std::to_string(std::max<std::int64_t>(std::chrono::ceil<milliseconds>(timeout).count(), 1));
}

// The broker delivers no call that it has held past its expiration. So such a wait, or one below zero, only shows that
// the two clocks differ, and a difference can shorten a call's time but never use it up.
Duration time_left(const Properties& properties, Duration held_here) {
  const std::uint64_t millis = number_from(properties.expiration).value_or(UINT64_MAX);
  if (millis > longest_expiration) return forever;
  const Duration expiration = milliseconds(millis);
  const std::int64_t sent_at = std::max<std::int64_t>(number_in(properties.headers, "sent_at").value_or(0), 0);
  const std::int64_t arrival = to_micros(os::now() - held_here);
  const Duration waited(arrival > sent_at ? arrival - sent_at : 0);
  return expiration - held_here - (waited < expiration ? waited : Duration());
}

}  // namespace

QueueShape call_queue(const std::string& name) {
  return {name, {{"x-expires", call_queue_lifetime / milliseconds(1)}}, true};
}

Properties properties_of(const rpc::Request& request) {
  Properties properties{
      .content_type = std::string(has_media_type(request.codec) ? media_prefix : "").append(request.codec),
      .correlation_id = std::to_string(request.id),
      .reply_to = std::string(direct_reply_queue),
      .expiration = expiration_after(request.timeout)};
  if (request.method.size() <= short_text_bytes) {
    properties.type = request.method;
  } else {
    properties.headers = {{"method", std::string(request.method.substr(0, limits::method_bytes))}};
  }
  properties.headers.emplace_back("sent_at", to_micros(os::now()));
  return properties;
}

rpc::Request request_in(const Held& call, Duration now) {
  const Properties& properties = call.delivery.properties;
  return {.queue = call.queue,
          .method = properties.type.empty() ? text_in(properties.headers, "method") : properties.type,
          .codec = codec_for(properties.content_type),
          .arguments = call.delivery.body,
          .timeout = time_left(properties, now - call.arrival)};
}

Properties properties_of(const rpc::Answer& answer, const Delivery& call) {
  Properties properties{.correlation_id = call.properties.correlation_id};
  if (answer.status != rpc::Status::ok) {
    const std::size_t index = std::min(static_cast<std::size_t>(answer.status), status_names.size() - 1);
    properties.headers.emplace_back("status", std::string(status_names[index]));
  }
  if (!answer.label.empty()) properties.headers.emplace_back("label", answer.label.substr(0, limits::method_bytes));
  return properties;
}

rpc::Answer answer_in(Delivery&& delivery) {
  const Table& headers = delivery.properties.headers;
  const bool has_status = std::ranges::count(headers, "status", &Table::value_type::first) > 0;
  const std::string_view name = has_status ? text_in(headers, "status") : "ok";
  const auto* const found = std::ranges::find(status_names, name);
  if (found == status_names.end()) {
    return {rpc::Status::malformed, "", fmt::format(R"(The server answered with the unknown status "{}".)", name)};
  }
  return {static_cast<rpc::Status>(found - status_names.begin()), std::string(text_in(headers, "label")),
          std::move(delivery.body)};
}

}  // namespace taskbag::rabbit
