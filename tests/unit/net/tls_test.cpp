#include "net/tls.h"

#include <gmock/gmock.h>

#include <array>

#include "net/access.h"
#include "net/server_proof.h"
#include "scratch.h"

namespace taskbag::net {
namespace {

struct End {
  // Takes what the other end has sent, `piece` bytes at a time.
  void hear(End& other, std::size_t piece) {
    const std::string bytes = std::exchange(other.wire, {});
    for (std::size_t start = 0; start < bytes.size(); start += piece) {
      std::string_view received = std::string_view(bytes).substr(start, piece);
      std::array<char, 1000> buffer{};
      while (const std::size_t size = tls->decrypt(received, buffer, wire)) heard.append(buffer.data(), size);
    }
  }

  void say(std::string_view text) { tls->encrypt(text, wire); }

  std::unique_ptr<Tls> tls;
  std::string wire;
  std::string heard;
};

void converse(End& client, End& server, std::size_t piece = 4096) {
  while (!client.wire.empty() || !server.wire.empty()) {
    server.hear(client, piece);
    client.hear(server, piece);
  }
}

TEST(Tls, CarriesTextBothWaysWhereverTheStreamIsSplit) {
  for (const std::size_t piece : {1, 7, 4096}) {
    const std::string key = new_key();
    const pb::Scope scope = piece == 7 ? pb::ADMIN : pb::WORK;
    End client{Tls::client(key_for(scope, key), scope)};
    End server{Tls::server(key)};
    const std::string text(40'000, 'x');
    client.say(text);
    server.say("early");
    converse(client, server, piece);
    EXPECT_EQ(server.heard, text);
    EXPECT_EQ(client.heard, "early");
  }
}

TEST(Tls, AKeyProvesItsOwnScopeAndNoOther) {
  const std::string key = new_key();
  for (const pb::Scope held : all_scopes) {
    for (const pb::Scope claimed : all_scopes) {
      End client{Tls::client(key_for(held, key), claimed)};
      End server{Tls::server(key)};
      client.say("secret");
      server.say("secret");
      converse(client, server);
      EXPECT_EQ(server.tls->proven_scope(), held == claimed ? std::optional(held) : std::nullopt);
      EXPECT_EQ(client.heard + server.heard, held == claimed ? "secretsecret" : "");
      EXPECT_EQ(client.tls->fault(), held == claimed ? "" : "refused the key");
    }
  }
}

TEST(Tls, AnotherHolderOfANarrowKeyCannotPoseAsTheServer) {
  // This server has the secret that the client has, but not the key that the client knows its server by.
  const std::string key = new_key();
  End client{Tls::client(key_for(pb::WORK, key).substr(0, key_bytes) + public_server_key(new_key()), pb::WORK)};
  End server{Tls::server(key)};
  client.say("secret");
  server.say("run this");
  converse(client, server);
  EXPECT_EQ(server.tls->proven_scope(), pb::WORK);
  EXPECT_EQ(client.heard + server.heard, "");
  EXPECT_THAT(client.tls->fault(), testing::HasSubstr("the bag's server"));
}

TEST(ServerProof, HoldsOnlyOnItsOwnConnection) {
  const std::string key = new_key();
  EXPECT_TRUE(proves_server(server_proof("one", key), "one", public_server_key(key)));
  EXPECT_FALSE(proves_server(server_proof("one", key), "another", public_server_key(key)));
}

TEST(Tls, ARecordedConversationCannotBePlayedAgain) {
  const std::string key = new_key();
  End client{Tls::client(key, pb::ADMIN)};
  End server{Tls::server(key)};
  client.say("purge");
  End recording{.wire = client.wire};
  server.hear(client, 4096);
  client.hear(server, 4096);
  recording.wire += client.wire;
  End again{Tls::server(key)};
  again.hear(recording, 4096);
  EXPECT_EQ(again.heard, "");
  EXPECT_FALSE(again.tls->proven_scope());
}

TEST(Tls, AChangedByteEndsTheConversation) {
  const std::string key = new_key();
  End client{Tls::client(key, pb::ADMIN)};
  End server{Tls::server(key)};
  client.say("one");
  converse(client, server);
  client.say("two");
  client.wire[6] ^= 1;
  converse(client, server);
  EXPECT_EQ(server.heard, "one");
  EXPECT_NE(server.tls->fault(), "");
}

TEST(Access, IsReadAsItWasWrittenWithAKeyForEachScope) {
  const Scratch scratch;
  const Access admin{.addresses = {"a:1", "[::1]:2"}, .key = new_key()};
  write_access(scratch.path(), admin);
  for (const pb::Scope scope : all_scopes) {
    const Access access = read_access(access_path(scratch.path(), scope));
    EXPECT_EQ(access.addresses, admin.addresses);
    EXPECT_EQ(access.scope, scope);
    EXPECT_EQ(access.key, key_for(scope, admin.key));
    EXPECT_EQ(access.key.starts_with(admin.key), scope == pb::ADMIN);
  }
}

}  // namespace
}  // namespace taskbag::net
