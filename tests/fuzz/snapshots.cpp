#include "bag_in_memory.h"
#include "cli/backup_file.h"
#include "notation.h"
#include "targets.h"

namespace taskbag::fuzz {

namespace {

void read_snapshot(std::string_view input) {
  Stored stored{.chunks = {encode(input)}};
  is_accepted([&] { image_of(replay(stored).bag); });
}

// The entries of a backup, which also fill the archive and the logs. What a server takes, it must be able to use.
void restore_backup(std::string_view input) {
  BagInMemory bag;
  pb::Request request;
  pb::BackupBlock& block = *request.mutable_restore();
  bag.request(1, request);
  block.set_data(encode(input));
  block.set_is_last(true);
  bag.request(1, request);
  bag.use_everything();
  bag.close();
}

void read_backup_file(std::string_view input) {
  const Folder folder;
  is_accepted([&] { cli::BackupReader(folder.write("backup", input)).next(); });
}

}  // namespace

void snapshots(std::string_view input) {
  const unsigned choice = take_choice(input, 8);
  if (choice == 2) return read_backup_file(input);
  choice % 2 == 0 ? read_snapshot(input) : restore_backup(input);
}

}  // namespace taskbag::fuzz
