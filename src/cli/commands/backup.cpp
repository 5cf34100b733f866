#include "cli/backup_file.h"
#include "cli/bag_client.h"
#include "os/text.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& arguments, Console& console) {
  if (!bag_exists(arguments)) {
    refuse("{} holds no bag. Name the right one with --dir.", bag_name(arguments));
  }
  BackupWriter file(arguments.text("FILE"));
  BagClient bag(arguments, console);
  pb::BackupBlock block;
  while (!block.is_last()) {
    pb::Request request;
    request.set_backup(block.offset() + block.data().size());
    block = std::move(*bag.call(std::move(request)).mutable_backup());
    file.add(block);
  }
  console.say(fmt::format("Saved {} and {} in {}. It holds the jobs' --env values, so only you may read it.\n",
                          os::counted(block.jobs(), "job"), os::counted(block.queues(), "queue"),
                          arguments.text("FILE")));
  if (block.jobs_logged_elsewhere() > 0) {
    console.notice(fmt::format("Other nodes hold output of {}, which is not in the backup. Save it with: {} JOB",
                               os::counted(block.jobs_logged_elsewhere(), "job"), bag.hint("log")));
  }
  if (arguments.json()) {
    Json document = Json::object();
    document.set("jobs", block.jobs()).set("queues", block.queues());
    console.out(document.set("jobs_logged_elsewhere", block.jobs_logged_elsewhere()).line());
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
