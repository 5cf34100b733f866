#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "proto/model.pb.h"
#include "taskbag/units.h"
#include "workflow/shell_script.h"

// A task that makes an HTTP call in place of running a program. No message here shows a header's value.
namespace taskbag::workflow {

// docs/limits.md lists the same.
namespace call_limits {
inline constexpr std::size_t url_bytes = 16 * KiB;
inline constexpr std::size_t header_bytes = 64 * KiB;  // All together, in each direction.
inline constexpr std::size_t body_bytes = 2 * MiB;
inline constexpr std::size_t reply_bytes = 4 * MiB;  // Once unpacked.
inline constexpr int redirects = 5;
inline constexpr Duration timeout = std::chrono::minutes(1);  // Of an attempt whose task has none.
inline constexpr Duration retry_after = std::chrono::hours(1);
}  // namespace call_limits

// Throws `bad_input` unless a worker can send this as it stands.
void check_call(const pb::HttpCall& call);
// The same for a step's call, if it has one, naming the step.
void check_call_of(const pb::Step& step);

// If none is given: POST with a body, and else GET.
std::string method_of(const pb::HttpCall& call);
// "GET https://example.org/"
std::string request_line(const pb::HttpCall& call);
// "https://example.org:8443", in lower case.
std::string origin_of(std::string_view url);

struct Header {
  std::string name;  // In lower case.
  std::string_view value;
};
Header split_header(std::string_view line);
// The value of the first header with that name, which is in lower case.
std::optional<std::string_view> find_header(const google::protobuf::RepeatedPtrField<std::string>& headers,
                                            std::string_view name);

// The template's words are the method, the URL, the body and then each header. Values are escaped to suit their place,
// unless they start the URL or are the whole body. The call has yet to be checked.
pb::HttpCall expand_call(const pb::Template& words, std::span<const Values> row);

}  // namespace taskbag::workflow
