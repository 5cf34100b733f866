#include "cli/backup_file.h"
#include "cli/bag_client.h"
#include "cli/scattered_output.h"
#include "net/frame.h"
#include "os/text.h"
#include "proto/journal.pb.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

// It comes before the leader's own blocks, so that those know of every attempt in it, and bring its logs up to date.
// Returns its size.
std::uint64_t add_scattered_output(BagClient& bag, BackupWriter& file) {
  constexpr std::size_t block_bytes = 1 * MiB;
  std::string unwritten;
  pb::BackupBlock block;
  const auto write_block = [&] {
    block.set_data(unwritten.substr(0, block_bytes));
    unwritten.erase(0, block_bytes);
    file.add(block);
    block.set_offset(block.offset() + block.data().size());
  };
  read_scattered_output(bag, [&](std::uint64_t job, const pb::Output& chunk) {
    pb::BackupEntry entry;
    entry.set_job(job);
    *entry.mutable_output() = chunk;
    net::append_frame(unwritten, entry);
    while (unwritten.size() >= block_bytes) write_block();
  });
  if (!unwritten.empty()) write_block();
  return block.offset();
}

Exit run(const Arguments& arguments, Console& console) {
  if (!bag_exists(arguments)) {
    refuse("{} holds no bag. Name the right one with --dir.", bag_name(arguments));
  }
  BackupWriter file(arguments.text("FILE"));
  BagClient bag(arguments, console);
  const std::uint64_t epoch = bag.session().welcome().epoch();
  const std::uint64_t start = add_scattered_output(bag, file);
  pb::BackupBlock block;
  for (std::uint64_t offset = 0; !block.is_last(); offset += block.data().size()) {
    pb::Request request;
    request.set_backup(offset);
    block = std::move(*bag.call(std::move(request)).mutable_backup());
    if (!bag.session().welcome().nodes().empty() && bag.session().welcome().epoch() != epoch) {
      throw Error(ErrorCode::unreachable, "The leader changed during the backup. Run it again.");
    }
    block.set_offset(start + offset);
    file.add(block);
  }
  console.say(fmt::format("Saved {} and {} in {}. It holds the jobs' --env values, so only you may read it.\n",
                          os::counted(block.jobs(), "job"), os::counted(block.queues(), "queue"),
                          arguments.text("FILE")));
  if (bag.missed_output()) {
    console.notice(
        fmt::format("The backup lacks some output, of at most {}.", os::counted(block.jobs_logged_elsewhere(), "job")));
  }
  if (arguments.json()) {
    Json document = Json::object();
    document.set("jobs", block.jobs()).set("queues", block.queues());
    console.out(document.set("lacks_output", bag.missed_output()).line());
  }
  return Exit::ok;
}

}  // namespace

Command backup_command() {
  return {"backup",
          "Save a bag's jobs, results, logs and queues in one file, while it goes on working",
          {{"FILE", "", "It gets mode 0600, since it holds --env values. An older one is replaced only at the end"}},
          R"(
  taskbag backup nightly.backup
  taskbag backup --dir /srv/bag /mnt/safe/bag.backup)",
          run};
}

}  // namespace taskbag::cli
