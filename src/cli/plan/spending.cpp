#include "cli/plan/spending.h"

#include <boost/describe/class.hpp>

#include "cli/plan/records.h"
#include "client/values.h"
#include "os/hash.h"

namespace taskbag::cli {

namespace {

struct Record {
  int version = 1;
  double money = 0;
};
BOOST_DESCRIBE_STRUCT(Record, (), (version, money))

}  // namespace

Spending::Spending(BagClient& bag, const std::string& job_name, bool resumes, bool is_rehearsal)
    : key_(fmt::format("plan-spending/{:016x}{}", os::hash(job_name), is_rehearsal ? "-rehearsal" : "")) {
  pb::Request request;
  request.set_get_value(key_);
  const pb::Value value = bag.call(std::move(request)).value();
  version_ = value.version();
  if (!value.value().empty()) written_ = read_record<Record>(key_, value).money;
  if (resumes) earlier_ = written_.value_or(0);
}

void Spending::record(client::Session& session, std::optional<double> money) {
  wanted_ = money ? std::optional(earlier_ + *money) : std::nullopt;
  if (!is_writing_) write(session);
}

void Spending::write(client::Session& session) {
  is_writing_ = wanted_ != written_;
  if (!is_writing_) return;
  written_ = wanted_;
  session.request(client::swap_value(key_, version_, wanted_ ? codec::encode(Record{.money = *wanted_}) : ""),
                  [this, &session](const pb::Reply& reply) {
                    is_writing_ = false;
                    if (reply.has_failure()) return;  // A later run of the same name has taken the record over.
                    version_ = reply.number();
                    write(session);
                  });
}

}  // namespace taskbag::cli
