#include "worker/caller.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "os/clock.h"
#include "worker/curl.h"
#include "workflow/http_call.h"
#include "workflow/refusal.h"

namespace taskbag::worker {

namespace {

namespace call_limits = workflow::call_limits;

bool store(int file, const google::protobuf::MessageLite& message) {
  return ::ftruncate(file, 0) == 0 && ::lseek(file, 0, SEEK_SET) == 0 && message.SerializeToFileDescriptor(file);
}

bool load(int file, google::protobuf::MessageLite& message) {
  return ::lseek(file, 0, SEEK_SET) == 0 && message.ParseFromFileDescriptor(file);
}

void fill_in_variables(std::string& header) {
  for (std::size_t open = header.find("${"); open != std::string::npos; open = header.find("${", open)) {
    const std::size_t close = header.find('}', open);
    if (close == std::string::npos) return;
    const std::string name = header.substr(open + 2, close - open - 2);
    const char* found = name == "$" ? "$" : std::getenv(name.c_str());
    if (found == nullptr) {
      workflow::refuse("a header needs a variable that is not set: {0}. Set it for the worker, or pass --env {0}",
                       name);
    }
    const std::string_view value = found;
    header.replace(open, close + 1 - open, value);
    open += value.size();
  }
}

// Turns the call into the one that a redirect asks for, if that is safe. Headers and bodies stay with their origin.
bool follow(const Curl::Transfer& transfer, pb::HttpCall& call) {
  const std::uint32_t status = transfer.reply.status();
  const std::string method = workflow::method_of(call);
  const std::string from = workflow::origin_of(call.url());
  const std::string to = workflow::origin_of(transfer.redirect);
  const bool only_reads = (method == "GET" || method == "HEAD") && call.body().empty();
  const bool is_repeat = status == 307 || status == 308;
  const bool is_move = status == 301 || status == 302 || status == 303;
  const bool is_as_secure = to.starts_with("https://") || (to.starts_with("http://") && from.starts_with("http://"));
  if (!is_as_secure || !(only_reads ? is_repeat || is_move : is_repeat && to == from)) return false;
  if (to != from) call.clear_headers();
  call.set_url(transfer.redirect);
  return true;
}

std::optional<std::int64_t> whole_number(std::string_view text) {
  constexpr std::int64_t plenty = 1'000'000'000'000;
  if (text.empty() || text.find_first_not_of("0123456789.") != std::string_view::npos) return std::nullopt;
  std::int64_t number = plenty;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  return std::min(number, plenty) + (end == text.data() + text.size() ? 0 : 1);
}

// Times count from the reply's own Date, so the two clocks need not agree.
std::optional<Duration> pause_asked_for(const Curl& curl, const pb::HttpReply& reply) {
  constexpr std::int64_t earliest_time = 1'000'000'000;  // Some give x-ratelimit-reset as seconds from now.
  const auto header = [&](std::string_view name) {
    return std::string(workflow::find_header(reply.headers(), name).value_or(""));
  };
  const std::int64_t now = curl.parse_date(header("date")).value_or(to_micros(os::now()) / 1'000'000);
  std::optional<std::int64_t> seconds = whole_number(header("retry-after"));
  if (const auto date = curl.parse_date(header("retry-after")); date && !seconds) seconds = *date - now;
  if (const auto reset = whole_number(header("x-ratelimit-reset")); reset && header("x-ratelimit-remaining") == "0") {
    seconds = std::max(seconds.value_or(0), *reset < earliest_time ? *reset : *reset - now);
  }
  // GitHub need not name a time for these. It asks for a minute, and for longer each time.
  const bool is_refused = reply.status() == 403 || reply.status() == 429;
  if (!seconds && is_refused && reply.body().find("secondary rate limit") != std::string::npos) {
    const char* attempt = std::getenv("TASKBAG_ATTEMPT");
    seconds = 30 << std::clamp<std::int64_t>(whole_number(attempt != nullptr ? attempt : "").value_or(1), 1, 10);
  }
  if (!seconds) return std::nullopt;
  return std::clamp<Duration>(std::chrono::seconds(*seconds), {}, call_limits::retry_after);
}

pb::Result failure(pb::Cause cause, std::string detail, bool is_final) {
  pb::Result result;
  result.set_state(pb::FAILED);
  result.set_cause(cause);
  result.set_detail(std::move(detail));
  result.set_is_final(is_final);
  return result;
}

pb::Result judge(const Curl& curl, Curl::Transfer transfer) {
  if (!transfer.fault.empty() && !transfer.is_too_large) {
    return failure(pb::NO_REPLY, "no reply: " + transfer.fault, false);
  }
  const std::uint32_t status = transfer.reply.status();
  const std::optional<Duration> pause = pause_asked_for(curl, transfer.reply);
  const bool may_pass = status == 408 || status == 429 || status / 100 == 5 || (status == 403 && pause);
  pb::Result result;
  if (transfer.is_too_large) transfer.reply.clear_body();
  if (status / 100 != 2) {
    const std::string_view note = transfer.redirect.empty() ? "" : ", a redirect that is not followed";
    result = failure(pb::HTTP_STATUS, fmt::format("HTTP status {}{}", status, note), !may_pass);
  } else if (transfer.is_too_large) {
    result = failure(pb::NO_REPLY, "the reply is too large: " + transfer.fault, true);
  } else {
    result.set_state(pb::OK);
  }
  result.set_retry_after(pause.value_or(Duration()).count());
  *result.mutable_reply() = std::move(transfer.reply);
  return result;
}

pb::Result make(pb::HttpCall call) try {
  for (std::string& header : *call.mutable_headers()) fill_in_variables(header);
  workflow::check_call(call);
  const Curl curl;
  Curl::Transfer transfer = curl.send(call);
  for (int hops = 0; hops < call_limits::redirects && transfer.fault.empty() && follow(transfer, call); ++hops) {
    transfer = curl.send(call);
  }
  return judge(curl, std::move(transfer));
} catch (const Error& error) {
  return failure(pb::CANNOT_START, error.what(), false);  // Another worker may have what this one lacks.
}

}  // namespace

os::Fd write_call(const pb::HttpCall& call) {
  os::Fd file(::memfd_create(caller_name, MFD_CLOEXEC));
  return file && store(file.get(), call) ? std::move(file) : os::Fd();
}

std::optional<pb::Result> read_result(const os::Fd& file) {
  pb::Result result;
  return load(file.get(), result) ? std::optional(std::move(result)) : std::nullopt;
}

int run_caller() {
  ::prctl(PR_SET_NAME, caller_name);
  pb::HttpCall call;
  if (!load(STDIN_FILENO, call)) return 1;
  const pb::Result result = make(std::move(call));
  const std::string& body = result.reply().body();
  std::FILE* stream = result.state() == pb::OK ? stdout : stderr;
  if (std::fwrite(body.data(), 1, body.size(), stream) == body.size() && std::fflush(stream) == 0 &&
      store(STDIN_FILENO, result)) {
    return 0;
  }
  std::perror("taskbag: Cannot write the reply");
  return 1;
}

}  // namespace taskbag::worker
