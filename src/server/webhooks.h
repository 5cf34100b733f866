#pragma once

#include <string>
#include <string_view>

#include "server/ledger.h"

// A job's webhook is delivered by a job of its own, with one HTTP task. That is recorded in the same batch as the end
// that it tells of, so either both are durable or neither is.
namespace taskbag::server {

// "webhook:7". No user's job has such a name.
std::string delivery_name(JobId job);
bool is_delivery(std::string_view job_name);

// For the jobs that have ended in this turn. It must come before the turn's batch is written.
void queue_webhooks(Ledger& ledger);
// For one of them, which is about to be retried or forgotten.
void queue_webhook_early(Ledger& ledger, JobId job);

}  // namespace taskbag::server
