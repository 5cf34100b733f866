#include "server/doorway.h"

#include <gmock/gmock.h>

#include "client/node_link.h"
#include "client/session.h"
#include "net/tcp.h"
#include "scratch.h"

namespace taskbag::server {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

// A real doorway. Once it leads, it answers each request with its epoch, unless it is mute.
struct Node {
  Node(net::Loop& loop, const std::string& key)
      : doorway(loop, {.tcp_listener = net::listen_on(endpoint), .key = key}) {}

  void lead(std::uint64_t epoch) {
    doorway.hand_clients_to({.on_client = [this, epoch](const Caller&, std::unique_ptr<net::Link> admitted) {
      link = std::move(admitted);
      ++admissions;
      link->set_handlers({[this, epoch](std::string_view frame) { answer(frame, epoch); },
                          [this](const std::string&) { link.reset(); }});
      pb::Reply reply;
      reply.mutable_welcome()->set_lease(Duration(1h).count());
      reply.mutable_welcome()->set_epoch(epoch);
      link->send(reply);
    }});
  }

  void answer(std::string_view frame, std::uint64_t epoch) {
    pb::Request request;
    ASSERT_TRUE(net::decode(frame, request));
    ++requests;
    pb::Reply reply;
    reply.set_id(request.id());
    reply.set_number(epoch);
    if (!is_mute) link->send(reply);
  }

  net::Endpoint endpoint{"127.0.0.1"};
  Doorway doorway;
  std::unique_ptr<net::Link> link;
  bool is_mute = false;
  int admissions = 0;
  int requests = 0;
};

class Nodes : public testing::Test {
 protected:
  Address address_with(std::vector<std::string> addresses) const {
    net::write_access(scratch.path(), {.addresses = std::move(addresses), .key = key});
    return {.access = net::access_path(scratch.path()), .first_patience = 60s};
  }

  Scratch scratch;
  std::string key = net::new_key();
  net::Loop loop;
  Node one{loop, key};
  Node two{loop, key};
};

TEST_F(Nodes, AClientLeavesASilentLeaderAsSoonAsAnotherWelcomesIt) {
  one.is_mute = true;
  one.lead(1);
  client::Session session(loop, address_with({one.endpoint.text(), two.endpoint.text()}));
  std::uint64_t answer = 0;
  session.request({}, [&](pb::Reply& reply) { answer = reply.number(); });
  loop.run_until([&] { return one.requests == 1; });
  two.lead(2);
  loop.run_until([&] { return answer != 0 && one.admissions >= 3; });
  EXPECT_EQ(answer, 2);
  EXPECT_EQ(session.call({}).number(), 2);
  EXPECT_EQ(one.requests, 1);
}

TEST_F(Nodes, AClientLearnsOfALeaderThatItsAccessFileLacks) {
  pb::NodeStatus status;
  status.add_nodes()->set_address(two.endpoint.text());
  one.doorway.announce(status);
  two.lead(7);
  EXPECT_EQ(client::Session(loop, address_with({one.endpoint.text()})).call({}).number(), 7);
}

TEST_F(Nodes, ARefusalAtOneAddressDoesNotStopAClient) {
  const Node of_another_bag(loop, net::new_key());
  client::Session session(loop, address_with({of_another_bag.endpoint.text(), one.endpoint.text()}));
  net::Timer election(loop, [&] { one.lead(3); });
  election.after(100ms);
  EXPECT_EQ(session.call({}).number(), 3);
}

TEST_F(Nodes, WithNoLeaderAClientRepeatsTheirTrouble) {
  pb::NodeStatus status;
  status.set_trouble("no majority of the nodes is up");
  one.doorway.announce(status);
  Address address = address_with({one.endpoint.text()});
  address.time_limit = 0s;
  EXPECT_THAT([&] { client::Session(loop, address).call({}); },
              testing::ThrowsMessage<Error>(HasSubstr("no majority")));
}

TEST_F(Nodes, ALinkToANodeHearsItAndAsksItWhateverItsRole) {
  one.lead(1);
  one.doorway.on_node_request = [](const Caller& caller, const pb::Request&) -> pb::Reply {
    throw Error(ErrorCode::denied, std::string(net::scope_name(caller.scope)));
  };
  std::string refusal;
  std::uint64_t sequence = 0;
  client::NodeLink link(loop, one.endpoint.text(), {.key = net::key_for(pb::READ, key), .scope = pb::READ},
                        {.on_status = [&](const pb::NodeStatus& status) { sequence = status.sequence(); }});
  link.request({}, [&](pb::Reply& reply) { refusal = reply.failure().message(); });
  loop.run_until([&] { return !refusal.empty(); });
  EXPECT_EQ(refusal, "read");
  pb::NodeStatus status;
  status.set_sequence(5);
  one.doorway.announce(status);
  loop.run_until([&] { return sequence == 5; });
  EXPECT_EQ(one.admissions, 0);
}

}  // namespace
}  // namespace taskbag::server
