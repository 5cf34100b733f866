// What needs no broker.
#include <gmock/gmock.h>

#include "os/clock.h"
#include "rabbit/call_format.h"
#include "rabbit/task_format.h"
#include "rabbit/url.h"

namespace taskbag::rabbit {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

Delivery round_trip(const Properties& properties, std::string_view body) {
  std::string wire;
  append_publication(wire, 1, {"queue", properties, body}, AMQP_FRAME_MIN_SIZE);
  std::string_view rest = wire;
  Decoder decoder;
  Delivery delivery;
  while (const std::optional<Frame> frame = take_frame(rest)) {
    if (frame->type == AMQP_FRAME_HEADER) {
      EXPECT_EQ(decoder.content_header(frame->payload, delivery.properties), body.size());
    }
    if (frame->type == AMQP_FRAME_BODY) delivery.body += frame->payload;
  }
  EXPECT_EQ(rest, "");
  return delivery;
}

TEST(Url, HasDefaultsAndEscapes) {
  const Url plain = Url::parse("amqp://host/");
  EXPECT_EQ(std::tie(plain.user, plain.vhost), std::tuple("guest", "/"));
  EXPECT_EQ(plain.name(), "RabbitMQ at host:5672");
  const Url full = Url::parse("amqps://me:p%40ss@[::1]/a%2fb?heartbeat=7&cacertfile=/a%20b.pem");
  EXPECT_EQ(std::tie(full.password, full.vhost, full.heartbeat_seconds), std::tuple("p@ss", "a/b", 7));
  EXPECT_EQ(full.endpoint.text(), "[::1]:5671");
  EXPECT_EQ(full.tls->authorities_file, "/a b.pem");
  EXPECT_TRUE(full.tls->verifies);
}

TEST(Url, IsRefusedWithoutBeingQuoted) {
  for (const char* text : {"http://me:secret@host", "amqp://me:12?secret@host", "amqp://me:12/secret@host",
                           "amqp://me:se@cret@host:secret", "amqp://host?secret=1", "amqp://host?heartbeat=secret",
                           "amqp://host?cacertfile=secret", "amqps://host?verify=secret", "amqps://host?keyfile=%s"}) {
    EXPECT_THAT([&] { Url::parse(text); }, testing::ThrowsMessage<Error>(testing::Not(HasSubstr("secret")))) << text;
  }
}

TEST(Frames, OfAnotherProtocolAreRefused) {
  std::string_view bytes = "HTTP/1.1 400 Bad Request";
  EXPECT_THAT([&] { take_frame(bytes); }, testing::ThrowsMessage<Error>(HasSubstr("does not speak AMQP")));
}

TEST(Calls, KeepALongMethodAndALargeBodyAndCountDownTheirTime) {
  const std::string method(5000, 'm');
  const std::string arguments(10'000, 'a');
  const Held call{round_trip(properties_of({7, "queue", method, "msgpack", {}, 3h}), arguments), "queue", 10h};
  const rpc::Request request = request_in(call, 11h);
  EXPECT_EQ(call.delivery.properties.content_type, "application/msgpack");
  EXPECT_EQ(std::tie(request.method, request.codec, request.arguments), std::tuple(method, "msgpack", arguments));
  EXPECT_EQ(request.timeout, 2h);
}

TEST(Calls, CountTheirWaitAtTheBrokerUnlessTheClocksMustDiffer) {
  const auto minutes_left = [](Duration age) {
    const Properties properties{.expiration = "3600000", .headers = {{"sent_at", to_micros(os::now() - age)}}};
    return std::chrono::ceil<std::chrono::minutes>(request_in({{.properties = properties}}, {}).timeout);
  };
  EXPECT_EQ(minutes_left(20min), 40min);
  EXPECT_EQ(minutes_left(2h), 60min);
  EXPECT_EQ(minutes_left(-2h), 60min);
}

TEST(Names, MustBeUtf8) {
  check_queue_name("caf\u00e9");
  EXPECT_THAT([] { check_queue_name("caf\xe9"); }, testing::ThrowsMessage<Error>(HasSubstr("UTF-8")));
}

TEST(Answers, AreOkOnlyWithoutAStatusOrWithThatOne) {
  EXPECT_EQ(answer_in({}).status, rpc::Status::ok);
  EXPECT_EQ(answer_in({.properties = {.headers = {{"status", "fine"}}}}).status, rpc::Status::malformed);
  const rpc::Answer thrown = answer_in(round_trip(properties_of({rpc::Status::threw, "Name", ""}, {}), "why"));
  EXPECT_EQ(std::tie(thrown.status, thrown.label, thrown.body), std::tuple(rpc::Status::threw, "Name", "why"));
}

TEST(Tasks, CountEveryReturnAsALoss) {
  EXPECT_EQ(note_in({.properties = {.headers = {{"x-delivery-count", 2}}}}).losses, 2);
  EXPECT_EQ(note_in({.properties = {.headers = {{"x-delivery-count", 0}, {"x-acquired-count", 3}}}}).losses, 3);
}

TEST(Tasks, WaitInTheLongestDelayThatFits) {
  const Time now = from_micros(1);
  const auto queue_for = [&](Duration wait) {
    return task_parcel("q", {.options = {.start_at = now + wait}}, "", now).place.name();
  };
  EXPECT_EQ(queue_for({}), "q");
  EXPECT_EQ(queue_for(1ms), "q.delay.250");
  EXPECT_EQ(queue_for(3s), "q.delay.2000");
  EXPECT_EQ(queue_for(1000h), "q.delay.4096000");
}

}  // namespace
}  // namespace taskbag::rabbit
