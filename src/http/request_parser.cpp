#include "http/request_parser.h"

#include <boost/beast/http/basic_parser.hpp>
#include <fmt/core.h>

#include <algorithm>

#include "os/text.h"

namespace taskbag::http {

namespace {

namespace beast = boost::beast::http;
using Code = boost::beast::error_code;
using Text = boost::beast::string_view;

class Parser final : public beast::basic_parser<true> {
 public:
  explicit Parser(Request& request) : request_(request) {
    header_limit(limits::header_bytes);
    body_limit(limits::body_bytes);
  }

  int version = 0;
  bool has_odd_coding = false;

 private:
  void on_request_impl(beast::verb, Text method, Text target, int http_version, Code&) override {
    request_.method = method;
    request_.target = target;
    request_.headers.clear();
    request_.body.clear();
    version = http_version;
  }
  void on_field_impl(beast::field field, Text name, Text value, Code&) override {
    if (is_header_done()) return;  // A trailer must not pass for a header.
    if (field == beast::field::transfer_encoding && !boost::beast::iequals(value, "chunked")) has_odd_coding = true;
    if (field == beast::field::content_encoding && !boost::beast::iequals(value, "identity")) has_odd_coding = true;
    std::string& all = request_.headers;
    all.append(1, '\n').append(name);
    const auto lower = [](char letter) {
      return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
    };
    std::transform(all.end() - std::ssize(name), all.end(), all.end() - std::ssize(name), lower);
    all.append(1, ':').append(value);
  }
  std::size_t on_body_impl(Text body, Code&) override {
    request_.body += body;
    return body.size();
  }
  std::size_t on_chunk_body_impl(std::uint64_t, Text body, Code& code) override { return on_body_impl(body, code); }

  void on_response_impl(int, Text, int, Code&) override {}
  void on_header_impl(Code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, Code&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, Code&) override {}
  void on_finish_impl(Code&) override {}

  Request& request_;
};

}  // namespace

struct RequestParser::State {
  Request& request;
  std::optional<Parser> parser{request};
};

RequestParser::RequestParser(Request& request) : state_(new State{request}) {}

RequestParser::~RequestParser() = default;

void RequestParser::reset() { state_->parser.emplace(state_->request); }

std::size_t RequestParser::put(std::string_view bytes) {
  Code code;
  const std::size_t used = state_->parser->put(boost::asio::const_buffer(bytes.data(), bytes.size()), code);
  if (code == beast::error::header_limit ||
      (code == beast::error::need_more && bytes.size() - used > limits::header_bytes)) {
    throw Refusal(431, fmt::format("A request's head can have at most {}.", os::format_size(limits::header_bytes)));
  }
  if (code == beast::error::body_limit) {
    throw Refusal(413, fmt::format("A request's body can have at most {}.", os::format_size(limits::body_bytes)));
  }
  if (code && code != beast::error::need_more)
    throw Refusal(400, fmt::format("This is not HTTP/1.1: {}.", code.message()));
  if (state_->parser->has_odd_coding) throw Refusal(415, "The body is compressed. Send it as it is.");
  return used;
}

bool RequestParser::has_head() const { return state_->parser->is_header_done(); }
bool RequestParser::is_done() const { return state_->parser->is_done(); }
bool RequestParser::is_body_within(std::size_t bytes) const {
  return state_->parser->content_length().value_or(UINT64_MAX) <= bytes;
}
bool RequestParser::keeps_alive() const { return state_->parser->keep_alive(); }
bool RequestParser::knows_chunks() const { return state_->parser->version >= 11; }

}  // namespace taskbag::http
