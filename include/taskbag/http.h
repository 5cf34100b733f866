#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "taskbag/address.h"
#include "taskbag/error.h"
#include "taskbag/ids.h"
#include "taskbag/units.h"

// HTTP calls as the tasks of a job, made by a bag's workers. docs/http-tasks.md has the rules.
namespace taskbag {

struct HttpCall {
  std::string method{};  // By default POST with a body, and else GET.
  std::string url{};
  std::vector<std::string> headers{};  // "Name: value". ${NAME} stands for a variable of the worker's, and ${$} for $.
  std::string body{};
};

struct HttpJobOptions {
  std::string name = "http";
  std::uint32_t retries = 0;          // For no reply, a timeout, 408, 429, 5xx and a 403 that is a rate limit.
  std::optional<Duration> timeout{};  // Of one attempt. By default a minute.
  std::uint32_t max_running = 0;      // 0 for no cap.
  std::optional<Time> start_at{};
  std::optional<Duration> lifetime{};  // The job is forgotten this long after its end.
};

// What the last attempt at a call brought.
struct HttpReply {
  // The value of the first header with that name, in any letter case.
  std::optional<std::string> header(std::string_view name) const;

  bool ok = false;                   // The status is 2xx, and all of the body is here.
  std::uint32_t status = 0;          // 0 if there was no reply.
  std::vector<std::string> headers;  // "Name: value", without Set-Cookie.
  std::string body;
  std::string cause;        // Why it is not ok.
  bool is_passing = false;  // It is not ok, in a way that retries are for.
  Duration retry_after{};   // How long the other end asks to be left alone, which an ok reply can do too.
  std::uint32_t attempts = 0;
};

// Needs a running server, and the right to submit commands. Its methods block, and throw `Error`. For one thread at a
// time.
class HttpJobs {
 public:
  explicit HttpJobs(Address address = {});
  ~HttpJobs();

  // Returns once the job is durable. If any call is malformed it throws `bad_input`, and none is made.
  JobId submit(const std::vector<HttpCall>& calls, const HttpJobOptions& options = {});
  // False if the job has not ended by then. It goes on.
  bool wait(JobId job, std::optional<Duration> timeout = {});
  // Waits for the job's end. The replies are in the order of the calls.
  std::vector<HttpReply> replies(JobId job);
  void cancel(JobId job);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taskbag
