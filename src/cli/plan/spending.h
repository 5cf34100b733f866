#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/bag_client.h"

namespace taskbag::cli {

// What the runs of a plan have cost so far. It is kept in the bag, so that one budget holds across --resume.
class Spending {
 public:
  // Reads what is on record under the name of the plan's first job. That counts only if this run `resumes`.
  Spending(BagClient& bag, const std::string& job_name, bool resumes, bool is_rehearsal);

  double earlier() const { return earlier_; }
  // Puts this run's money so far on record, in the background. With none, the work is done and the record goes.
  void record(client::Session& session, std::optional<double> money);
  bool is_on_record() const { return !is_writing_; }

 private:
  void write(client::Session& session);

  std::string key_;
  std::uint64_t version_ = 0;
  double earlier_ = 0;
  std::optional<double> wanted_;
  std::optional<double> written_;
  bool is_writing_ = false;
};

}  // namespace taskbag::cli
