#include <gmock/gmock.h>
#include <google/protobuf/message_lite.h>  // First, or clang-tidy confuses the one in net/frame.h with gtest's.
#include <unistd.h>

#include <optional>

#include "net/link.h"
#include "net/unix_socket.h"
#include "proto/model.pb.h"
#include "scratch.h"

namespace taskbag::net {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

pb::Parameter message(const std::string& text) {
  pb::Parameter parameter;
  parameter.set_value(text);
  return parameter;
}

std::string frames(std::initializer_list<std::string> texts) {
  std::string bytes;
  for (const std::string& text : texts) append_frame(bytes, message(text));
  return bytes;
}

// A link, and the bare socket at its other end.
class Frames : public testing::Test {
 protected:
  Frames() {
    link.emplace(loop, accept_from(listener).socket,
                 Link::Handlers{.on_frame = [this](std::string_view frame) { receive(frame); },
                                .on_close = [this](const std::string& why) { fault = why; }});
  }

  void receive(std::string_view frame) {
    pb::Parameter parameter;
    received.push_back(decode(frame, parameter) ? parameter.value() : "malformed");
    if (after_frame) after_frame();
  }

  // Gives the link the chance to read these bytes apart from the next.
  void write(std::string_view bytes) {
    os::write_all(peer.get(), bytes, "the socket");
    for (int turn = 0; turn < 3; ++turn) {
      bool turned = false;
      Timer timer(loop, [&] { turned = true; });
      timer.after({});
      loop.run_until([&] { return turned; });
    }
  }

  void wait_for_close() {
    loop.run_until([&] { return fault.has_value(); });
  }

  Scratch scratch;
  os::Fd listener = listen_in(scratch.path());
  os::Fd peer = connect_to(scratch.path());
  Loop loop;
  std::optional<Link> link;
  std::vector<std::string> received;
  std::optional<std::string> fault;
  std::function<void()> after_frame;
};

TEST_F(Frames, ArriveWholeWhereverTheStreamIsSplit) {
  const std::string bytes = frames({"one", "", "three"});
  for (std::size_t split = 0; split < bytes.size(); ++split) {
    write(bytes.substr(0, split));
    write(bytes.substr(split));
    loop.run_until([&] { return received.size() >= 3; });
    EXPECT_THAT(std::exchange(received, {}), ElementsAre("one", "", "three")) << split;
  }
}

TEST_F(Frames, LargerThanTheSocketsBufferKeepTheirOrder) {
  std::string large(limits::payload_bytes, 'x');
  for (std::size_t at = 0; at < large.size(); at += 1000) large[at] = static_cast<char>(at / 1000);
  bool drained = false;
  Link sender(loop, std::move(peer), {.on_drained = [&] { drained = true; }});
  sender.send(message(large));
  EXPECT_GT(sender.unsent(), 0);
  sender.send(message("after"));
  loop.run_until([&] { return received.size() == 2; });
  EXPECT_TRUE(received[0] == large);
  EXPECT_EQ(received[1], "after");
  EXPECT_TRUE(drained);
}

TEST_F(Frames, OneThatIsTooLargeIsRefusedByItsHeader) {
  link->limit_frames(10);
  write(frames({"12345678"}) + frames({"123456789"}).substr(0, frame_header_bytes));
  wait_for_close();
  EXPECT_THAT(received, ElementsAre("12345678"));
  EXPECT_EQ(fault, "A frame of 11 bytes is larger than the limit of 10.");
}

TEST_F(Frames, AnotherProtocolIsRefused) {
  write("GET / HTTP/1.1\r\n\r\n");
  wait_for_close();
  EXPECT_THAT(*fault, testing::HasSubstr("larger than the limit"));
}

TEST_F(Frames, AMalformedOneDoesNotDecodeAndAnUnfinishedOneIsDropped) {
  write(std::string("\2\0\0\0\x12\x7f", 6) + frames({"good"}) + frames({"unfinished"}).substr(0, 9));
  peer.close();
  wait_for_close();
  EXPECT_THAT(received, ElementsAre("malformed", "good"));
  EXPECT_EQ(fault, "");
}

TEST_F(Frames, APausedLinkKeepsThemEvenIfThePeerLeaves) {
  after_frame = [&] { link->pause(); };
  write(frames({"one", "two", "three"}));
  peer.close();
  loop.run_until([&] { return link->paused(); });
  EXPECT_THAT(received, ElementsAre("one"));
  after_frame = {};
  link->resume();
  wait_for_close();
  EXPECT_THAT(received, ElementsAre("one", "two", "three"));
}

TEST_F(Frames, AHandlerMayDestroyItsLink) {
  after_frame = [&] { link.reset(); };
  write(frames({"one", "two"}));
  loop.run_until([&] { return !link; });
  EXPECT_THAT(received, ElementsAre("one"));
}

TEST(Socket, WorksAtAPathLongerThanAnAddressAndIsPrivate) {
  const Scratch scratch;
  const fs::path directory = scratch.path() / std::string(200, 'a') / std::string(200, 'b');
  fs::create_directories(directory);
  const os::Fd listener = listen_in(directory);
  EXPECT_FALSE(accept_from(listener).socket);
  EXPECT_TRUE(connect_to(directory));
  const Peer peer = accept_from(listener);
  EXPECT_TRUE(peer.trusted);
  EXPECT_EQ(peer.pid, ::getpid());
  EXPECT_EQ(fs::status(socket_path(directory)).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(Socket, OneThatWasLeftBehindAnswersNobodyAndIsReplaced) {
  const Scratch scratch;
  EXPECT_FALSE(connect_to(scratch.path() / "absent"));
  listen_in(scratch.path()).close();
  EXPECT_FALSE(connect_to(scratch.path()));
  const os::Fd listener = listen_in(scratch.path());
  EXPECT_TRUE(connect_to(scratch.path()));
}

}  // namespace
}  // namespace taskbag::net
