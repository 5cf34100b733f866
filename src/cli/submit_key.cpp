#include "cli/submit_key.h"

#include "os/hash.h"

namespace taskbag::cli {

pb::Request keyed_request(const Arguments& arguments, std::uint64_t contents) {
  if (arguments.text("--key").empty()) refuse("--key is empty. Nothing was stored.");
  pb::Request request;
  request.set_key(arguments.text("--key"));
  // Times count as they were typed, since "+30s" is another one at each try. A body of 0 would mean none.
  request.set_body(os::hash(arguments.text("--at"), os::hash(arguments.text("--expires"), contents)) | 1U);
  return request;
}

SubmitKey::SubmitKey(const Arguments& arguments, const std::vector<NewJob>& jobs) {
  if (!arguments.has("--key")) return;
  std::uint64_t body = 0;
  for (const NewJob& job : jobs) {
    pb::JobSpec spec = job.draft.spec;
    spec.clear_start_at();
    spec.clear_expires_at();
    // The PATH that comes along unasked differs between a login shell and cron.
    if (spec.env_size() > std::ssize(arguments.list("--env"))) spec.mutable_env()->erase(spec.env().begin());
    body = os::hash(spec.SerializeAsString(), body);
    for (const pb::Tasks& part : job.draft.parts) body = os::hash(part.SerializeAsString(), body);
  }
  request_ = keyed_request(arguments, body);
}

std::optional<std::uint64_t> SubmitKey::find(BagClient& bag, Console& console) const {
  if (request_.key().empty()) return std::nullopt;
  pb::Request request = request_;
  request.mutable_find_key();
  const pb::Reply reply = bag.call(std::move(request));
  if (!reply.has_number()) return std::nullopt;
  console.notice(fmt::format(R"(The key "{}" has already made job {}, so nothing new is submitted.)", request_.key(),
                             reply.number()));
  return reply.number();
}

}  // namespace taskbag::cli
