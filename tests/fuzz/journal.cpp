#include "bag_in_memory.h"
#include "journal/sqlite_journal.h"
#include "notation.h"
#include "store/logs.h"
#include "targets.h"

namespace taskbag::fuzz {

namespace {

// Each line is a batch whose checksum was right.
void replay_records(std::string_view input) {
  Stored stored;
  while (!input.empty()) stored.batches.push_back(encode(take_field(input, "\n")));
  image_of(replay(stored).bag);
}

// Each three bytes of `damage` are a place in the file, and bits to flip there.
void spoil(const Folder& folder, const std::string& name, std::string_view damage) {
  std::string bytes = os::read_file(folder.path() / name);
  for (; damage.size() >= 3; damage.remove_prefix(3)) {
    const std::size_t place = (static_cast<std::uint8_t>(damage[0]) * 256U) + static_cast<std::uint8_t>(damage[1]);
    char& byte = bytes[place % bytes.size()];
    byte = static_cast<char>(byte ^ damage[2]);
  }
  folder.write(name, bytes);
}

void read_damaged_journal(std::string_view damage) {
  const Folder folder;
  std::filesystem::resize_file(folder.write("journal.ballast", ""), GiB);  // Sparse, to save filling a real one.
  std::string seen;
  const auto see = [&](std::string_view bytes) { seen += bytes; };
  {
    const auto sound = journal::open_sqlite_journal(folder.path());
    sound->read(see, see);
    const journal::Epoch epoch = sound->take_over().epoch;
    sound->append({epoch, 1}, "replaced ");
    sound->snapshot({epoch, 1}, 0, "snapshot ", true);
    sound->append({epoch, 2}, "two ");
    sound->append({epoch, 3}, "three");
  }
  spoil(folder, "journal.db", damage);
  journal::open_sqlite_journal(folder.path())->read(see, see);
  expect(seen == "snapshot two three", "a damaged journal is refused, or gives all that was written");
}

void read_damaged_log(std::string_view damage) {
  const Folder folder;
  const JobId job{1};
  pb::Output output;
  output.set_data("data");
  for (std::uint32_t chunk = 0; chunk < 6; ++chunk) {
    output.set_task(chunk % 2);
    output.set_attempt(1 + (chunk / 4));
    output.set_position(chunk % 4 / 2 * output.data().size());
    store::Logs(folder.path()).append(job, output);
  }
  spoil(folder, "logs/1.log", damage);
  store::Logs logs(folder.path());
  logs.read(job, 1, 0, 0, [](const pb::Output& chunk) {
    expect(chunk.task() == 1 && chunk.data() == "data", "a damaged log gives only what the task wrote");
    return true;
  });
  logs.append(job, output);
}

}  // namespace

void journal(std::string_view input) {
  const unsigned choice = take_choice(input, 16);
  is_accepted([&] {
    if (choice == 1) return read_damaged_journal(input);
    if (choice == 2) return read_damaged_log(input);
    replay_records(input);
  });
}

}  // namespace taskbag::fuzz
