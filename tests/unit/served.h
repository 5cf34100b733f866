#pragma once

#include <gmock/gmock.h>
#include <google/protobuf/message_lite.h>  // First, or clang-tidy confuses the one in net/frame.h with gtest's.

#include <atomic>
#include <mutex>
#include <thread>

#include "client/session.h"
#include "journal/sqlite_journal.h"
#include "scratch.h"
#include "server/server.h"
#include "taskbag/client.h"

// A real server on a thread of the test, which can restart it and make its disk fail.
namespace taskbag::server {

struct Faults {
  // How many of the next appends fail, and whether each has reached the disk all the same.
  std::atomic<int> failures = 0;
  std::atomic<bool> after_writing = false;
  std::atomic<int> openings = 0;
  std::atomic<std::size_t> largest_chunk = 0;
  std::mutex disk;  // Appends hang while a test holds it.
};

// The real journal, with appends that fail on request.
class FaultyJournal : public journal::Journal {
 public:
  FaultyJournal(const std::filesystem::path& directory, Faults& faults)
      : real_(journal::open_sqlite_journal(directory)), faults_(faults) {
    ++faults.openings;
  }

  void append(journal::Position position, std::string_view batch) override {
    const std::scoped_lock lock(faults_.disk);
    const bool fails = faults_.failures > 0;
    if (!fails || faults_.after_writing) real_->append(position, batch);
    if (!fails) return;
    --faults_.failures;
    throw Error(ErrorCode::system, "Input/output error");
  }
  void snapshot(journal::Position position, std::uint32_t index, std::string_view chunk, bool last) override {
    real_->snapshot(position, index, chunk, last);
    faults_.largest_chunk = std::max(faults_.largest_chunk.load(), chunk.size());
  }
  void read(const Visitor& on_chunk, const Visitor& on_batch) override { real_->read(on_chunk, on_batch); }
  journal::Position take_over() override { return real_->take_over(); }
  bool untidy() const override { return real_->untidy(); }
  void tidy() override { real_->tidy(); }
  bool has_reserve() const override { return real_->has_reserve(); }
  void restore_reserve() override { real_->restore_reserve(); }

 private:
  std::unique_ptr<journal::Journal> real_;
  Faults& faults_;
};

inline auto fails_with(ErrorCode code) { return testing::Throws<Error>(testing::Property(&Error::code, code)); }

class Served : public testing::Test {
 protected:
  Served() { start(); }
  ~Served() override { stop(); }

  void start(Options options = {}) {
    options.open_journal = [this] { return std::make_unique<FaultyJournal>(scratch.path(), faults); };
    server.emplace(BagLock::take(scratch.path()).value(), std::move(options));
    thread = std::thread([this] { server->run(); });
  }

  void stop() {
    if (!server) return;
    server->stop();
    thread.join();
    server.reset();
  }

  pb::Reply call(const pb::Request& request) const {
    net::Loop loop;
    return client::Session(loop, address).call(request);
  }

  pb::Queues::Queue queue(const std::string& name = "q") const {
    pb::Request request;
    request.mutable_list_queues()->set_queue(name);
    return call(request).queues().queues(0);
  }

  // Takes and finishes all that is ready.
  std::vector<std::string> drain() const {
    Client client(address);
    std::vector<std::string> payloads;
    for (std::vector<Task> tasks; !(tasks = client.take_many("q", 1000, {})).empty(); client.finish(tasks)) {
      for (const Task& task : tasks) payloads.push_back(task.payload());
    }
    return payloads;
  }

  Scratch scratch;
  Address address{.directory = scratch.path()};
  Faults faults;
  std::optional<Server> server;
  std::thread thread;
};

}  // namespace taskbag::server
