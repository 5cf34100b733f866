#include "cluster/election.h"

#include <gmock/gmock.h>

namespace taskbag::cluster {
namespace {

using namespace std::chrono_literals;

// The follower "b", under the leader "a" of epoch 1.
class Elections : public testing::Test {
 protected:
  Elections() { pass(1s, true, true); }

  void see(std::uint64_t epoch = 1, const char* leader = "a") {
    pb::Reign reign;
    reign.set_epoch(epoch);
    reign.set_node(leader);
    election.saw(reign, pulse, now);
  }

  void hear(const char* name, pb::NodeStatus::Role role, std::uint64_t epoch, const char* heir = "") {
    pb::NodeStatus status;
    status.set_name(name);
    status.set_role(role);
    status.set_epoch(epoch);
    status.set_heir(heir);
    election.heard(status, now);
  }

  void pass(Duration time, bool has_heartbeat, bool has_pulse) {
    for (const Duration end = now + time; now < end;) {
      now += heartbeat_interval;
      pulse += has_pulse ? 1 : 0;
      see();
      if (has_heartbeat) hear("a", pb::NodeStatus::LEADER, 1);
    }
  }

  bool stands() const { return election.due() && *election.due() <= now; }

  Duration now = 1h;
  std::uint64_t pulse = 0;
  Election election{"b", now};
};

TEST_F(Elections, EitherSignOfLifeKeepsALeader) {
  pass(10s, true, false);
  EXPECT_FALSE(stands());
  pass(10s, false, true);
  EXPECT_FALSE(stands());
  EXPECT_TRUE(election.knows_leader(now));
  pass(400ms, false, false);
  EXPECT_TRUE(stands());
}

TEST_F(Elections, ALastPulseThatIsSeenLateDelaysNothing) {
  now += 700ms;
  ++pulse;
  see();
  EXPECT_TRUE(stands());
}

TEST_F(Elections, ALeaderThatCannotBeDialledAgainIsReplacedAtOnce) {
  election.lost("a", now);
  EXPECT_FALSE(stands());
  election.lost("c", now);
  election.lost("c", now);
  EXPECT_FALSE(stands());
  election.lost("a", now);
  EXPECT_TRUE(stands());
}

TEST_F(Elections, ALeaderThatWasNeverReachedIsJudgedByItsPulse) {
  see(2, "c");
  election.lost("c", now);
  election.lost("c", now);
  EXPECT_FALSE(stands());
}

TEST_F(Elections, AWinnerThatHasNotSaidSoYetIsNotTakenForResigned) {
  see(2, "c");
  hear("c", pb::NodeStatus::CANDIDATE, 1);
  EXPECT_FALSE(stands());
}

TEST_F(Elections, AnHeirStandsFirst) {
  Election other = election;
  hear("a", pb::NodeStatus::FOLLOWER, 1, "c");
  EXPECT_FALSE(stands());
  election = other;
  hear("a", pb::NodeStatus::FOLLOWER, 1, "b");
  EXPECT_TRUE(stands());
}

TEST_F(Elections, ANodeThatHasNotSeenEtcdNeverStands) {
  election = Election("b", now);
  now += 1h;
  EXPECT_FALSE(stands());
  see(0, "");
  EXPECT_TRUE(stands());
}

}  // namespace
}  // namespace taskbag::cluster
