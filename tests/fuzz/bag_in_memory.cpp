#include "bag_in_memory.h"

#include <sys/socket.h>

#include "net/unix_socket.h"
#include "notation.h"
#include "server/chunks.h"
#include "store/sqlite_archive.h"
#include "targets.h"

namespace taskbag::fuzz {

namespace {

class JournalInMemory final : public journal::Journal {
 public:
  explicit JournalInMemory(Stored& stored) : stored_(stored) {}

  void read(const Visitor& on_chunk, const Visitor& on_batch) override {
    std::ranges::for_each(stored_.chunks, on_chunk);
    std::ranges::for_each(stored_.batches, on_batch);
  }
  journal::Position take_over() override { return {journal::Epoch{1}, stored_.batches.size()}; }
  void append(journal::Position /*position*/, std::string_view batch) override { stored_.batches.emplace_back(batch); }
  // It keeps every batch, and so needs no snapshot.
  void snapshot(journal::Position /*position*/, std::uint32_t /*index*/, std::string_view /*chunk*/,
                bool /*last*/) override {}
  bool untidy() const override { return false; }
  void tidy() override {}
  bool has_reserve() const override { return true; }
  void restore_reserve() override {}

 private:
  Stored& stored_;
};

}  // namespace

server::Replica replay(Stored& stored) {
  server::Replica replica{std::make_unique<JournalInMemory>(stored)};
  replica.catch_up();
  replica.take_over();
  return replica;
}

std::string image_of(const bag::Bag& bag) {
  std::string image;
  std::string chunk;
  for (bag::Snapshot pieces = bag.snapshot(); !pieces.empty(); image += chunk) server::take_chunk(pieces, chunk);
  return image;
}

BagInMemory::BagInMemory()
    : lock_(server::BagLock::take(folder_.path()).value()),
      doorway_(loop_, {.unix_listener = net::listen_in(folder_.path())}),
      core_(loop_, lock_, options_, doorway_, replay(stored_), std::make_unique<store::SqliteArchive>(folder_.path()),
            [] {}) {}

// A request is read in one round, and its turn is taken in the next.
void settle(net::Loop& loop) {
  for (int round = 0; round < 3; ++round) {
    bool is_over = false;
    loop.post([&] { is_over = true; });
    loop.run_until([&] { return is_over; });
  }
}

void BagInMemory::send(unsigned client, std::string_view bytes) {
  os::Fd& socket = sockets_.at(client);
  const auto write = [&](std::string_view frames) {
    ::send(socket.get(), frames.data(), frames.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    settle(loop_);
  };
  if (!socket) {
    socket = net::connect_to(folder_.path());
    write(client == 0 ? "" : encode(fmt::format("[10{{1:{} 2#{}}}]", net::protocol_version, client)));
  }
  write(bytes);
}

void BagInMemory::hang_up(unsigned client) {
  sockets_.at(client).close();
  settle(loop_);
}

void BagInMemory::request(unsigned client, pb::Request request) {
  request.set_id(++requests_);
  std::string frame;
  net::append_frame(frame, request);
  send(client, frame);
}

void BagInMemory::use_everything() {
  constexpr unsigned user = 3;
  constexpr unsigned worker = 4;
  const auto ask = [&](unsigned client, std::string_view notation) {
    pb::Request message;
    expect(net::decode(encode(notation), message), "the harness's own request is sound");
    request(client, message);
  };
  ask(worker, R"(13{1{1"w" 2{1"cores" 2:2}}})");
  ask(worker, "14{}");
  for (const char* question : {"16{}", "19{}", "24{}", "32{}", "53:0"}) ask(user, question);
  ask(worker, R"(21{1"q" 2:2})");
  for (const char* change : {R"(24{1"q"})", R"(28{1"q"})", R"(20{1"q" 2<"x">})", R"(26"q")", R"(25{1"q"})"}) {
    ask(user, change);
  }
  for (const int job : {1, 2}) {
    ask(user, fmt::format("34{{1:{} 5:1 6:1 10:1}}", job));
    ask(user, fmt::format("35{{1:{} 2:0}}", job));
    ask(worker, fmt::format("15{{1{{1:{} 4{{2:1 3:2}}}}}}", job));
    for (const char* change : {"36{{1:{}}}", "37{{1:{}}}"}) ask(user, fmt::format(fmt::runtime(change), job));
  }
  ask(worker, "11{}");
}

void BagInMemory::close() {
  core_.close();
  const std::string image = image_of(core_.ledger().bag());
  expect(image_of(replay(stored_).bag) == image, "the journal gives back the bag");
  Stored snapshot{.chunks = {image}};
  const server::Replica restored = replay(snapshot);
  expect(restored.bag.jobs().size() == core_.ledger().bag().jobs().size() &&
             restored.bag.stored_bytes() == core_.ledger().bag().stored_bytes(),
         "a snapshot gives back the bag");
}

}  // namespace taskbag::fuzz
