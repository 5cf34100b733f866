#pragma once

#include <filesystem>
#include <memory>

#include "store/archive.h"

namespace taskbag::store {

// The archive in a bag's directory. Nothing is opened or created until it is needed.
class SqliteArchive final : public Archive {
 public:
  explicit SqliteArchive(const std::filesystem::path& directory);
  ~SqliteArchive() override;

  void add_chunk(JobId job, std::uint32_t index, std::string_view chunk) override;
  void add_summary(const pb::JobSummary& summary) override;
  void remove(JobId job) override;
  void sync() override;
  std::optional<pb::JobSummary> find(JobId job) override;
  std::optional<pb::JobSummary> newest_named(std::string_view name) override;
  std::vector<pb::JobSummary> list(JobId before, std::size_t limit) override;
  std::optional<pb::JobSummary> next_to_forget() override;
  void read(JobId job, const std::function<void(std::string_view chunk)>& on_chunk) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taskbag::store
