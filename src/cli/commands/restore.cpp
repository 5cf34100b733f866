#include "cli/backup_file.h"
#include "cli/bag_client.h"
#include "cli/json.h"
#include "os/text.h"

namespace taskbag::cli {

namespace {

Exit run(const Arguments& arguments, Console& console) {
  BackupReader file(arguments.text("FILE"));
  BagClient bag(arguments, console);
  pb::Request request;
  const pb::BackupBlock& block = *request.mutable_restore();
  bag.call(request);  // An empty block opens it.
  while (!block.is_last()) {
    *request.mutable_restore() = file.next();
    bag.call(request);
  }
  console.say(
      fmt::format("Restored {} and {}.\n", os::counted(block.jobs(), "job"), os::counted(block.queues(), "queue")));
  if (arguments.json()) console.out(Json::object().set("jobs", block.jobs()).set("queues", block.queues()).line());
  return Exit::ok;
}

}  // namespace

Command restore_command() {
  return {"restore",
          "Put a backup into a new bag, all of it or nothing\n"
          "Tasks that were running count as lost with their workers, and run again.",
          {{"FILE", "", "A file that `taskbag backup` wrote"}},
          R"(
  taskbag restore --dir new-bag nightly.backup)",
          run};
}

}  // namespace taskbag::cli
