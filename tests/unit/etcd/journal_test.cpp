#include "etcd/journal.h"

#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "etcd/archive.h"
#include "etcd/registry.h"
#include "etcd/upkeep.h"
#include "real_etcd.h"
#include "taskbag/error.h"

namespace taskbag::etcd {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using Blocks = std::vector<std::string>;

std::string noise(std::size_t size) {
  std::mt19937 random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

std::optional<ErrorCode> failure_of(auto action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    return error.code();
  }
}

struct Server {
  explicit Server(const Place& place) : journal(place, "node") { journal.client().set_patience(1min); }

  // What is new, with "+" before each chunk of a snapshot.
  Blocks read() {
    Blocks blocks;
    journal.read([&](auto chunk) { blocks.push_back("+" + std::string(chunk)); },
                 [&](auto batch) { blocks.emplace_back(batch); });
    return blocks;
  }
  Server& lead() {
    read();
    position = journal.take_over();
    return *this;
  }
  void append(std::string_view batch) {
    ++position.sequence;
    journal.append(position, batch);
  }

  Journal journal;
  journal::Position position;
};

class EtcdJournal : public testing::Test {
 protected:
  RealEtcd etcd;
  Client client{etcd.place(), 1min};
  Server first{etcd.place()};
  Server second{etcd.place()};
};

TEST_F(EtcdJournal, AStandbyGetsEachBatchOnceHoweverLarge) {
  first.lead().append("one");
  EXPECT_THAT(second.read(), ElementsAre("one"));
  const Blocks more{noise(9 * MiB), "", "two"};
  for (const std::string& batch : more) first.append(batch);
  EXPECT_TRUE(second.read() == more);
  EXPECT_THAT(second.read(), ElementsAre());
}

TEST_F(EtcdJournal, ADeposedWriterChangesNothing) {
  first.lead().append("one");
  second.lead();
  EXPECT_EQ(failure_of([&] { first.journal.snapshot(first.position, 0, "stale", true); }), ErrorCode::conflict);
  EXPECT_EQ(failure_of([&] { first.append("stale"); }), ErrorCode::conflict);
  const auto archive = open_archive(etcd.place(), first.journal.reign());
  EXPECT_EQ(failure_of([&] { archive->add_chunk(JobId{1}, 0, "stale"); }), ErrorCode::conflict);
  second.append("two");
  EXPECT_THAT(Server(etcd.place()).read(), ElementsAre("one", "two"));
}

TEST_F(EtcdJournal, OnlyACandidateThatIsUpToDateWins) {
  first.read();
  second.read();
  first.position = first.journal.take_over();
  EXPECT_EQ(failure_of([&] { second.journal.take_over(); }), ErrorCode::conflict);
  second.read();
  first.append("one");
  EXPECT_EQ(failure_of([&] { second.journal.take_over(); }), ErrorCode::conflict);
}

TEST_F(EtcdJournal, AnAppendThatIsSentAgainIsStoredOnce) {
  first.lead();
  etcd.signal(SIGSTOP);
  std::jthread writer([&] { first.append("one"); });
  std::this_thread::sleep_for(400ms);  // Longer than it waits for an answer.
  etcd.signal(SIGCONT);
  writer.join();
  first.append("two");
  EXPECT_THAT(second.read(), ElementsAre("one", "two"));
}

TEST_F(EtcdJournal, HalfABatchIsNoBatch) {
  first.lead().append("one");
  stage_block(client, first.journal.reign(), "batches/", 2, noise(200 * KiB), 0);
  second.lead().append("two");
  second.append("three");
  EXPECT_THAT(Server(etcd.place()).read(), ElementsAre("one", "two", "three"));
}

TEST_F(EtcdJournal, SnapshotsTrimItAndAStandbyThatIsLeftBehindIsTold) {
  first.lead();
  second.read();
  for (const std::string state : {"old", "new"}) {
    first.append("replaced");
    const journal::Position position = first.position;
    first.append("after " + state);
    first.journal.snapshot(position, 0, state, false);
    first.journal.snapshot(position, 1, "end", true);
  }
  EXPECT_EQ(failure_of([&] { second.read(); }), ErrorCode::expired);
  EXPECT_THAT(Server(etcd.place()).read(), ElementsAre("+new", "+end", "after new"));
  EXPECT_EQ(client.commit(Txn(client).get("snapshots/", end_of("snapshots/"), 0)).responses(0).range().kvs_size(), 2);
}

TEST_F(EtcdJournal, DamageAndANewerFormatAreRefused) {
  first.lead().append(noise(100));
  const std::string key = numbered("batches/", 1) + "000000";
  std::string value(value_at(client.commit(Txn(client).get(key)), 0));
  value.back() ^= 1;
  client.commit(Txn(client).put(key, value));
  EXPECT_THAT([&] { second.read(); }, testing::ThrowsMessage<Error>(testing::HasSubstr("checksum")));
  client.commit(Txn(client).erase(key));
  EXPECT_THAT([&] { second.read(); }, testing::ThrowsMessage<Error>(testing::HasSubstr("damaged")));
  pb::Reign reign;
  reign.set_format(2);
  client.commit(Txn(client).put("reign", reign.SerializeAsString()));
  EXPECT_THAT([&] { second.read(); }, testing::ThrowsMessage<Error>(testing::HasSubstr("format 2")));
  EXPECT_EQ(failure_of([&] { change_nodes(client, [](auto& nodes) { nodes.emplace_back(); }); }), ErrorCode::system);
  EXPECT_EQ(failure_of([&] { agree_on_key(client, "key"); }), ErrorCode::system);
  const api::TxnResponse left = client.commit(Txn(client).get(nodes_key).get("key"));
  EXPECT_TRUE(value_at(left, 0).empty() && value_at(left, 1).empty());
}

TEST_F(EtcdJournal, TheArchiveFindsJobsByIdNameAndLifetime) {
  const auto archive = open_archive(etcd.place(), first.lead().journal.reign());
  for (const auto& [id, name, forget_at] : {std::tuple(1, "a", 9), {2, "a", 5}, {3, "a/b", 0}}) {
    archive->add_chunk(static_cast<JobId>(id), 0, name);
    archive->add_chunk(static_cast<JobId>(id), 1, "end");
    pb::JobSummary summary;
    summary.set_id(id);
    summary.set_name(name);
    summary.set_forget_at(forget_at);
    archive->add_summary(summary);
  }
  EXPECT_EQ(archive->newest_named("a")->id(), 2U);
  EXPECT_EQ(archive->next_to_forget()->id(), 2U);
  EXPECT_EQ(archive->list(JobId{3}, 1).at(0).id(), 2U);
  archive->remove(JobId{2});
  EXPECT_EQ(archive->newest_named("a")->id(), 1U);
  EXPECT_EQ(archive->list(JobId{9}, 9).size(), 2U);
  Blocks chunks;
  archive->read(JobId{3}, [&](auto chunk) { chunks.emplace_back(chunk); });
  EXPECT_THAT(chunks, ElementsAre("a/b", "end"));
}

TEST(EtcdUpkeep, ADatabaseThatRanOverItsQuotaTakesWritesAgain) {
  const RealEtcd etcd(4 * MiB);
  Client client(etcd.place(), 1min);
  const std::string value = noise(200 * KiB);
  const auto write = [&] { client.commit(Txn(client).put("junk", value)); };
  for (int writes = 0; failure_of(write) != ErrorCode::full; ++writes) ASSERT_LT(writes, 5000);
  reclaim_space(etcd.place());
  EXPECT_EQ(failure_of(write), std::nullopt);
  EXPECT_TRUE(Upkeep(etcd.place()).step());
}

}  // namespace
}  // namespace taskbag::etcd
