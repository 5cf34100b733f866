#include "workflow/json_events.h"

#include <boost/json/basic_parser_impl.hpp>

#include <algorithm>
#include <functional>
#include <utility>

#include "workflow/refusal.h"

namespace taskbag::workflow {

namespace {

namespace json = boost::json;
using Kind = JsonEvent::Kind;
using Failure = json::error_code&;

constexpr std::size_t deepest_nesting = 64;

// Has the members that Boost.JSON asks for.
class Handler {
 public:
  static constexpr std::size_t max_object_size = SIZE_MAX;
  static constexpr std::size_t max_array_size = SIZE_MAX;
  static constexpr std::size_t max_key_size = SIZE_MAX;
  static constexpr std::size_t max_string_size = SIZE_MAX;

  Handler(std::string_view text, JsonVisitor* visitor)
      : unread_(text), next_break_(text.find('\n')), visitor_(visitor) {}

  static bool on_document_begin(Failure /*error*/) { return true; }
  static bool on_document_end(Failure /*error*/) { return true; }
  static bool on_comment_part(json::string_view /*text*/, Failure /*error*/) { return true; }
  static bool on_comment(json::string_view /*text*/, Failure /*error*/) { return true; }
  bool on_object_begin(Failure /*error*/) { return emit(Kind::object); }
  bool on_array_begin(Failure /*error*/) { return emit(Kind::list); }
  bool on_object_end(std::size_t /*size*/, Failure /*error*/) { return leave(); }
  bool on_array_end(std::size_t /*size*/, Failure /*error*/) { return leave(); }
  bool on_key_part(json::string_view text, std::size_t /*size*/, Failure /*error*/) { return keep(text); }
  bool on_string_part(json::string_view text, std::size_t /*size*/, Failure /*error*/) { return keep(text); }
  bool on_number_part(json::string_view text, Failure /*error*/) { return keep(text); }
  bool on_string(json::string_view text, std::size_t /*size*/, Failure /*error*/) { return scalar(text); }
  bool on_int64(std::int64_t /*value*/, json::string_view text, Failure /*error*/) { return scalar(text); }
  bool on_uint64(std::uint64_t /*value*/, json::string_view text, Failure /*error*/) { return scalar(text); }
  bool on_double(double /*value*/, json::string_view text, Failure /*error*/) { return scalar(text); }
  bool on_bool(bool truth, Failure /*error*/) { return emit(Kind::scalar, truth ? "true" : "false"); }
  bool on_null(Failure /*error*/) { return emit(Kind::null); }
  bool on_key(json::string_view text, std::size_t /*size*/, Failure /*error*/) {
    key_ = complete(text, escaped_key_);
    return true;
  }

 private:
  bool keep(std::string_view part) {
    parts_ += part;
    return true;
  }

  // The parser gives no positions, but text without escapes points into the file, and so tells the line.
  std::string_view complete(std::string_view last, std::string& buffer) {
    const std::less<> is_before;
    if (parts_.empty() && !is_before(last.data(), unread_.begin()) && is_before(last.data(), unread_.end())) {
      for (; next_break_ < static_cast<std::size_t>(last.data() - unread_.begin()); ++line_) {
        unread_.remove_prefix(next_break_ + 1);
        next_break_ = unread_.find('\n');
      }
      return last;
    }
    buffer.assign(parts_).append(last);
    parts_.clear();
    return buffer;
  }

  bool scalar(std::string_view last) { return emit(Kind::scalar, complete(last, escaped_value_)); }
  bool emit(Kind kind, std::string_view text = {}) {
    visitor_->visit({kind, std::exchange(key_, {}), text, line_});
    return true;
  }
  bool leave() {
    visitor_->leave();
    return true;
  }

  std::string_view unread_;  // From the start of the current line.
  std::size_t next_break_;
  std::size_t line_ = 1;
  JsonVisitor* visitor_;
  std::string_view key_;
  std::string parts_, escaped_key_, escaped_value_;
};

}  // namespace

void walk_json(std::string_view text, const std::string& file, JsonVisitor& visitor) {
  json::parse_options options;
  options.max_depth = deepest_nesting;
  json::basic_parser<Handler> parser(options, text, &visitor);
  json::error_code error;
  const std::size_t read = parser.write_some(false, text.data(), text.size(), error);
  if (!error && read == text.size()) return;
  const std::string_view before = text.substr(0, read);
  const Place place{file, static_cast<std::size_t>(std::ranges::count(before, '\n')) + 1};
  if (error == json::error::too_deep) {
    refuse(place, "the nesting is more than {} deep, which is the limit.", deepest_nesting);
  }
  const bool at_end = error == json::error::incomplete || read == text.size();
  refuse(place, "this is not valid JSON ({}, at column {}). {}", error ? error.message() : "text after the end",
         read - (before.rfind('\n') + 1) + 1,
         at_end ? "The file seems to be cut short: copy or generate it again." : "Correct it.");
}

}  // namespace taskbag::workflow
