#include "cli/backup_file.h"
#include "cli/bag_client.h"
#include "os/text.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

// Each slice costs a sync. But the server answers nobody while it stores one, and a cluster takes milliseconds for each
// small job in it.
void send_in_slices(BagClient& bag, const pb::BackupBlock& block) {
  const std::size_t slice_bytes = bag.session().welcome().nodes().empty() ? 1 * MiB : 64 * KiB;
  pb::Request request;
  pb::BackupBlock& slice = *request.mutable_restore();
  std::size_t sent = 0;
  do {
    slice.set_offset(block.offset() + sent);
    slice.set_data(block.data().substr(sent, slice_bytes));
    sent += slice.data().size();
    slice.set_is_last(block.is_last() && sent == block.data().size());
    bag.call(request);
  } while (sent < block.data().size());
}

Exit run(const Arguments& arguments, Console& console) {
  BackupReader file(arguments.text("FILE"));
  BagClient bag(arguments, console);
  pb::BackupBlock block;
  send_in_slices(bag, block);  // An empty block opens it.
  while (!block.is_last()) {
    block = file.next();
    send_in_slices(bag, block);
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
