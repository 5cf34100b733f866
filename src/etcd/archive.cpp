#include "etcd/archive.h"

#include <fmt/core.h>

#include "os/host.h"
#include "proto/cluster.pb.h"
#include "taskbag/error.h"

namespace taskbag::etcd {

namespace {

// A job's summary stands under each of these that applies.
constexpr std::string_view by_id = "jobs/";
constexpr std::string_view by_name = "names/";
constexpr std::string_view by_lifetime = "lifetimes/";
// The jobs that were removed last, each in the slot that its id gives it.
constexpr std::string_view removals = "removed/";
constexpr std::int64_t removal_slots = 256;

// So that the newest job comes first: etcd can page only upwards without reading everything.
std::string newest_first(std::string_view folder, std::uint64_t job) { return numbered(folder, ~job); }
std::string name_folder(std::string_view name) { return fmt::format("{}{}:{}/", by_name, name.size(), name); }
std::string chunks_of(JobId job) { return numbered("archive/", number(job)); }

std::vector<std::string> keys_of(const pb::JobSummary& job) {
  std::vector keys{newest_first(by_id, job.id()), newest_first(name_folder(job.name()), job.id())};
  if (job.forget_at() != 0) keys.push_back(numbered(numbered(by_lifetime, job.forget_at()), job.id()));
  return keys;
}

class Archive final : public store::Archive {
 public:
  Archive(Place place, Fence reign) : client_(std::move(place)), reign_(std::move(reign)) {}

  void add_chunk(JobId job, std::uint32_t index, std::string_view chunk) override {
    if (index == 0) {
      commit_once(erasure_of(job));
      seed_ = 0;
    }
    auto [txn, checksum] = stage_block(client_, stamp_, chunks_of(job), index, chunk, seed_);
    commit_once(txn);
    seed_ = checksum;
    chunks_ = index + 1;
  }

  void add_summary(const pb::JobSummary& summary) override {
    pb::ArchivedJob job;
    *job.mutable_summary() = summary;
    job.mutable_summary()->clear_notes();
    job.set_chunks(chunks_);
    Txn txn(client_);
    for (const std::string& key : keys_of(summary)) txn.put(key, job.SerializeAsString());
    commit_once(txn);
  }

  void remove(JobId job) override {
    commit_once(erasure_of(job).put(numbered(removals, number(job) % removal_slots), std::to_string(number(job))));
  }

  std::vector<JobId> removed_by_others() override {
    std::vector<JobId> jobs;
    if (has_named_removals_) return jobs;
    const api::TxnResponse page =
        client_.commit(Txn(client_).get(removals, end_of(std::string(removals)), removal_slots));
    has_named_removals_ = true;
    if (value_at(page, 0).empty()) return jobs;
    for (const api::KeyValue& entry : page.responses(0).range().kvs()) {
      jobs.push_back(JobId{std::strtoull(entry.value().c_str(), nullptr, 10)});
    }
    return jobs;
  }

  void sync() override {}

  std::optional<pb::JobSummary> find(JobId job) override { return first_in(newest_first(by_id, number(job))); }
  std::optional<pb::JobSummary> newest_named(std::string_view name) override { return first_in(name_folder(name)); }
  std::optional<pb::JobSummary> next_to_forget() override { return first_in(std::string(by_lifetime)); }

  std::vector<pb::JobSummary> list(JobId before, std::size_t limit) override {
    std::vector<pb::JobSummary> summaries;
    if (before == JobId{} || limit == 0) return summaries;
    const api::TxnResponse page = client_.commit(Txn(client_).get(
        newest_first(by_id, number(before) - 1), end_of(std::string(by_id)), static_cast<std::int64_t>(limit)));
    if (value_at(page, 0).empty()) return summaries;
    for (const api::KeyValue& entry : page.responses(0).range().kvs()) {
      summaries.push_back(decoded<pb::ArchivedJob>(entry.value()).summary());
    }
    return summaries;
  }

  void read(JobId job, const std::function<void(std::string_view chunk)>& on_chunk) override {
    const std::uint32_t chunks = first_job_in(newest_first(by_id, number(job))).chunks();
    if (chunks > 0) read_blocks(client_, chunks_of(job), 0, chunks - 1, 0, [&](auto chunk, auto) { on_chunk(chunk); });
  }

 private:
  Txn erasure_of(JobId job) {
    Txn txn(client_);
    if (const auto summary = find(job)) {
      for (const std::string& key : keys_of(*summary)) txn.erase(key);
    }
    return txn.erase(chunks_of(job), end_of(chunks_of(job)));
  }

  // A sending that was given up on can still arrive, and a late removal would erase the chunks written since. So each
  // write changes the stamp, and holds only under the one that it was made for.
  void commit_once(const Txn& writes) {
    const std::string mine = std::to_string(os::random_id());
    while (stamp_.value != mine) {
      Txn txn = writes;
      txn.if_equal(reign_.key, reign_.value).if_equal(stamp_.key, stamp_.value).put(stamp_.key, mine);
      const api::TxnResponse response = client_.commit(txn.else_get(reign_.key).else_get(stamp_.key));
      if (!response.succeeded() && value_at(response, 0) != reign_.value) throw_deposed();
      stamp_.value = response.succeeded() ? mine : value_at(response, 1);
    }
  }

  pb::ArchivedJob first_job_in(const std::string& folder) {
    return decoded<pb::ArchivedJob>(value_at(client_.commit(Txn(client_).get(folder, end_of(folder), 1)), 0));
  }

  std::optional<pb::JobSummary> first_in(const std::string& folder) {
    const pb::ArchivedJob job = first_job_in(folder);
    return job.has_summary() ? std::optional(job.summary()) : std::nullopt;
  }

  Client client_;
  Fence reign_;
  Fence stamp_{.key = "stamp"};
  bool has_named_removals_ = false;
  std::uint64_t seed_ = 0;  // These two are of the job that is being added.
  std::uint32_t chunks_ = 0;
};

}  // namespace

std::unique_ptr<store::Archive> open_archive(Place place, Fence reign) {
  return std::make_unique<Archive>(std::move(place), std::move(reign));
}

}  // namespace taskbag::etcd
