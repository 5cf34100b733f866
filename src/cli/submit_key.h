#pragma once

#include <optional>

#include "cli/submission.h"

namespace taskbag::cli {

// A request with the --key. `contents` is a hash of what is to be stored, but for the times of --at and --expires.
pb::Request keyed_request(const Arguments& arguments, std::uint64_t contents);

// The --key of `run` and `submit`, if there is one.
class SubmitKey {
 public:
  // The jobs must be as drafted, with no owner or kept results.
  SubmitKey(const Arguments& arguments, const std::vector<NewJob>& jobs);

  // The first of the jobs that were made with this key, if any were. Throws `conflict` if they are other jobs.
  std::optional<std::uint64_t> find(BagClient& bag, Console& console) const;
  // For submit().
  const pb::Request& request() const { return request_; }

 private:
  pb::Request request_;
};

}  // namespace taskbag::cli
