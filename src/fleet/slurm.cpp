#include "fleet/slurm.h"

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "os/clock.h"
#include "os/kernel_file.h"
#include "taskbag/error.h"
#include "view/layout.h"

namespace taskbag::fleet {

namespace {

using namespace std::chrono_literals;
using bag::Resources;

// A user's defaults for two of the tools are filters, which would hide allocations. Two of sbatch's are refused
// options.
std::vector<std::string> without_defaults(std::vector<std::string> argv) {
  std::vector<std::string> words{"env"};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view entry = *variable;
    if (entry.starts_with("SQUEUE_") || entry.starts_with("SCANCEL_") || entry.starts_with("SBATCH_ARRAY_INX=") ||
        entry.starts_with("SBATCH_WAIT="))
      words.insert(words.end(), {"-u", std::string(entry.substr(0, entry.find('=')))});
  }
  if (words.size() > 1) argv.insert(argv.begin(), words.begin(), words.end());
  return argv;
}

// Slurm tells of a job that no node or limit admits in sbatch's error, or else as the reason why it is pending for
// good.
bool says_too_large(std::string_view words) {
  constexpr std::array signs{"node configuration is not available",
                             "More processors requested",
                             "Memory required by task",
                             "can not be satisfied",
                             "PartitionConfig",
                             "MaxMemPerLimit",
                             "PerNode",
                             "PerJob"};
  const auto has = [&](std::string_view sign) { return words.find(sign) != std::string_view::npos; };
  return std::ranges::any_of(signs, has) && !has("WallDuration");
}

Listing read_queue(const Outcome& outcome, const std::string& prefix) {
  Listing listing{.failure = outcome.failure};
  std::istringstream lines(outcome.output);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string label;
    std::string state;
    std::string reason;
    std::getline(fields >> label >> state >> std::ws, reason);
    if (!label.starts_with(prefix)) continue;
    const bool is_pending = state != "RUNNING" && state != "COMPLETING";
    listing.machines[label] = {is_pending, is_pending && reason != "None" ? reason : "", says_too_large(reason)};
  }
  return listing;
}

class SlurmProvider final : public Provider {
 public:
  SlurmProvider(net::Loop& loop, Source source)
      : source_(std::move(source)), tools_(loop, source_.directory, Duration(source_.timeout)) {}

  void start(const Order& order, Done done) override {
    prepared_log_path(source_, order.label);
    const auto judge = [done = std::move(done)](Outcome outcome) {
      outcome.is_too_large = says_too_large(outcome.failure);
      done(outcome);
    };
    run(sbatch(order), judge, script(order));
  }

  void stop(const Order& order, Done done) override {
    run({"scancel", own_jobs(), "--name=" + order.label}, std::move(done));
  }

  bool can_list() const override { return true; }

  void list(const std::string& prefix, Listed listed) override {
    run({"squeue", "--noheader", "--all", own_jobs(), "--format=%j %T %r"},
        [prefix, listed = std::move(listed)](const Outcome& outcome) { listed(read_queue(outcome, prefix)); });
  }

  std::string preview(const Order& order) const override {
    return shell_line(sbatch(order)) + " <<'SCRIPT'\n" + script(order) + "SCRIPT\n";
  }

 private:
  static std::string own_jobs() { return fmt::format("--user={}", ::getuid()); }

  // The last of an option counts, so the user's own come after the sizes and before the name.
  std::vector<std::string> sbatch(const Order& order) const {
    std::vector<std::string> words{"sbatch", "--nodes=1", "--ntasks=1", "--no-requeue",
                                   "--output=" + boost::replace_all_copy(log_path(source_, order.label), "%", "%%")};
    constexpr auto megabyte = static_cast<std::int64_t>(MiB);
    const auto is_given = [&](std::string_view option) {
      return std::ranges::any_of(source_.sbatch_arguments, [&](auto& word) { return word.starts_with(option); });
    };
    const Resources& size = order.size;
    if (size[Resources::cores] > 0) words.push_back(fmt::format("--cpus-per-task={}", size[Resources::cores]));
    if (size[Resources::memory] > 0 && !is_given("--mem-per-"))  // Slurm refuses the two together.
      words.push_back(fmt::format("--mem={}M", (size[Resources::memory] + megabyte - 1) / megabyte));
    if (size[Resources::gpus] > 0 && !is_given("--gpus"))
      words.push_back(fmt::format("--gres=gpu:{}", size[Resources::gpus]));
    if (order.time_limit)
      words.push_back(fmt::format("--time={}", std::chrono::ceil<std::chrono::minutes>(*order.time_limit).count()));
    words.insert(words.end(), source_.sbatch_arguments.begin(), source_.sbatch_arguments.end());
    words.push_back("--job-name=" + order.label);
    return words;
  }

  std::string script(const Order& order) const {
    return "#!/bin/sh\nexec " + shell_line(worker_words(source_, order, true)) + '\n';
  }

  void run(const std::vector<std::string>& argv, Done done, std::string input = {}) {
    tools_.run({.name = argv.front(), .argv = without_defaults(argv), .input = std::move(input)}, std::move(done));
  }

  Source source_;
  Tools tools_;
};

}  // namespace

std::unique_ptr<Provider> slurm_provider(net::Loop& loop, const Source& source) {
  return std::make_unique<SlurmProvider>(loop, source);
}

void check_sbatch_arguments(const std::vector<std::string>& arguments) {
  constexpr std::array reserved{"--job-name", "-J", "--array",   "-a",         "--wrap",     "--wait",
                                "-W",         "-M", "--cluster", "--clusters", "--test-only"};
  for (const std::string& word : arguments) {
    const std::string option = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
    if (std::ranges::count(reserved, option) == 0) continue;
    throw Error(ErrorCode::bad_input,
                fmt::format("sbatch cannot be given {}: each allocation is one job in this cluster's queue, with "
                            "taskbag's own name and script. Leave it out.",
                            option));
  }
}

std::optional<Duration> parse_slurm_time(std::string_view text) {
  const bool has_days = text.find('-') != std::string_view::npos;
  std::vector<std::uint32_t> parts;
  for (const char* next = text.data();; ++next) {
    const auto [end, error] = std::from_chars(next, text.data() + text.size(), parts.emplace_back());
    if (error != std::errc() || parts.size() > (has_days ? 4U : 3U) || parts.back() > 1'000'000) return std::nullopt;
    next = end;
    if (next == text.data() + text.size()) break;
    if (*next != (has_days && parts.size() == 1 ? '-' : ':')) return std::nullopt;
  }
  constexpr std::array<Duration, 4> units{24h, 1h, 1min, 1s};
  std::size_t unit = has_days ? 0 : parts.size() == 3 ? 1 : 2;
  Duration time{};
  for (const std::uint32_t part : parts) time += part * units.at(unit++);
  return time;
}

std::string own_slurm_job() {
  const char* job = std::getenv("SLURM_JOB_ID");
  return job != nullptr ? job : "";
}

std::optional<Duration> slurm_time_left() {
  // Newer versions of Slurm set this, which spares their controller a question.
  if (const char* end = std::getenv("SLURM_JOB_END_TIME"); end != nullptr && os::first_number(end)) {
    return Time(std::chrono::seconds(*os::first_number(end))) - os::now();
  }
  net::Loop loop;
  Tools tools(loop, {}, 30s);
  std::optional<Outcome> answer;
  tools.run({.name = "squeue",
             .argv = without_defaults({"squeue", "--noheader", "--jobs=" + own_slurm_job(), "--format=%L"})},
            [&](const Outcome& outcome) { answer = outcome; });
  loop.run_until([&] { return answer.has_value(); });
  if (!answer->failure.empty()) throw Error(ErrorCode::system, answer->failure);
  return parse_slurm_time(boost::trim_copy(answer->output.substr(0, answer->output.find('\n'))));
}

}  // namespace taskbag::fleet
