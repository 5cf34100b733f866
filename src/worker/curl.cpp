#include "worker/curl.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "os/text.h"
#include "taskbag/error.h"
#include "workflow/http_call.h"
#include "workflow/spelling.h"

// A function of the loaded library, with the type that its header gives it.
#define LOADED(name) reinterpret_cast<decltype(&(name))>(::dlsym(library_, #name))

namespace taskbag::worker {

namespace {

namespace call_limits = workflow::call_limits;

struct Receiver {
  // libcurl ends a transfer whose callback takes less than it is given.
  std::size_t refuse(std::string_view what, std::size_t most) {
    transfer.is_too_large = true;
    transfer.fault = fmt::format("its {} can have at most {}", what, os::format_size(most));
    return 0;
  }

  Curl::Transfer transfer;
  std::size_t header_bytes = 0;
};

std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, Receiver* receiver) {
  receiver->header_bytes += size;
  if (receiver->header_bytes > call_limits::header_bytes) return receiver->refuse("headers", call_limits::header_bytes);
  const std::string_view line(data, size);
  pb::HttpReply& reply = receiver->transfer.reply;
  if (line.starts_with("HTTP/")) {
    reply.clear_headers();  // Those of a 100 Continue or a proxy.
  } else if (line.find(':') != std::string_view::npos && line.front() != ' ' && line.front() != '\t' &&
             !workflow::split_header(line).name.starts_with("set-cookie")) {
    reply.add_headers(std::string(workflow::trim(line)));
  }
  return size;
}

std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, Receiver* receiver) {
  std::string& body = *receiver->transfer.reply.mutable_body();
  if (body.size() + size > call_limits::reply_bytes) return receiver->refuse("body", call_limits::reply_bytes);
  body.append(data, size);
  return size;
}

// To libcurl "Name:" removes one of its own headers, and "Name;" is an empty one.
std::vector<std::string> header_lines(const pb::HttpCall& call) {
  std::vector<std::string> lines;
  for (const std::string& line : call.headers()) {
    lines.push_back(workflow::split_header(line).value.empty() ? line.substr(0, line.find(':')) + ";" : line);
  }
  if (!workflow::find_header(call.headers(), "content-type")) lines.emplace_back("Content-Type:");
  if (!workflow::find_header(call.headers(), "expect")) lines.emplace_back("Expect:");
  return lines;
}

}  // namespace

Curl::Curl() : library_(::dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL)) {
  if (library_ == nullptr) {
    throw Error(ErrorCode::system, fmt::format("cannot load libcurl: {}. Install libcurl4 on the worker", ::dlerror()));
  }
}

Curl::Transfer Curl::send(const pb::HttpCall& call) const {
  Receiver receiver;
  std::array<char, CURL_ERROR_SIZE> error{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, LOADED(curl_slist_free_all));
  for (const std::string& line : header_lines(call)) {
    headers.reset(LOADED(curl_slist_append)(headers.release(), line.c_str()));
  }
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(LOADED(curl_easy_init)(), LOADED(curl_easy_cleanup));
  const auto set = [&](CURLoption option, auto value) {
    if (const CURLcode code = LOADED(curl_easy_setopt)(handle.get(), option, value); code != CURLE_OK) {
      throw Error(ErrorCode::system, fmt::format("cannot set up libcurl: {}", LOADED(curl_easy_strerror)(code)));
    }
  };
  const std::string method = workflow::method_of(call);
  set(CURLOPT_URL, call.url().c_str());
  set(CURLOPT_CUSTOMREQUEST, method.c_str());
  set(CURLOPT_NOBODY, method == "HEAD" ? 1L : 0L);
  if (!call.body().empty() || method == "POST" || method == "PUT" || method == "PATCH") {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body().size()));
    set(CURLOPT_POSTFIELDS, call.body().data());
  }
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_USERAGENT, "taskbag");
  set(CURLOPT_ACCEPT_ENCODING, "");
  set(CURLOPT_ERRORBUFFER, error.data());
  set(CURLOPT_HEADERFUNCTION, on_header);
  set(CURLOPT_HEADERDATA, &receiver);
  set(CURLOPT_WRITEFUNCTION, on_body);
  set(CURLOPT_WRITEDATA, &receiver);

  const auto perform_trusting = [&](const char* bundle) {
    set(CURLOPT_CAINFO, bundle);
    return LOADED(curl_easy_perform)(handle.get());
  };
  const auto built_in = [&](CURLINFO place) {
    const char* path = nullptr;
    LOADED(curl_easy_getinfo)(handle.get(), place, &path);
    return path;
  };
  CURLcode code = CURLE_OK;
  if (const char* authorities = std::getenv("SSL_CERT_FILE")) {
    code = perform_trusting(authorities);
  } else if (built_in(CURLINFO_CAPATH) != nullptr && built_in(CURLINFO_CAINFO) != nullptr) {
    // Parsing the system's bundle costs more than all the rest, and its directory nearly always has the same
    // authorities, of which only one is read. A handshake that fails has sent no request.
    code = perform_trusting(nullptr);
    if (code == CURLE_PEER_FAILED_VERIFICATION) code = perform_trusting(built_in(CURLINFO_CAINFO));
  } else {
    code = LOADED(curl_easy_perform)(handle.get());
  }
  Transfer& transfer = receiver.transfer;
  if (code != CURLE_OK && !transfer.is_too_large) {
    transfer.fault = error[0] != '\0' ? error.data() : LOADED(curl_easy_strerror)(code);
  }
  long status = 0;
  const char* redirect = nullptr;
  LOADED(curl_easy_getinfo)(handle.get(), CURLINFO_RESPONSE_CODE, &status);
  LOADED(curl_easy_getinfo)(handle.get(), CURLINFO_REDIRECT_URL, &redirect);
  transfer.reply.set_status(static_cast<std::uint32_t>(status));
  if (redirect != nullptr) transfer.redirect = redirect;
  return std::move(transfer);
}

std::optional<std::time_t> Curl::parse_date(const std::string& text) const {
  const std::time_t time = LOADED(curl_getdate)(text.c_str(), nullptr);
  return time < 0 ? std::nullopt : std::optional(time);
}

}  // namespace taskbag::worker
