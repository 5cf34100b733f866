#include <array>

#include "bag_in_memory.h"
#include "notation.h"
#include "os/clock.h"
#include "rabbit/call_format.h"
#include "rabbit/task_format.h"
#include "targets.h"

namespace taskbag::fuzz {

namespace {

// Each line is a client's number and what it sends. A number alone hangs up.
void converse(std::string_view input) {
  BagInMemory bag;
  while (!input.empty()) {
    std::string_view line = take_field(input, "\n");
    const unsigned client = take_choice(line, BagInMemory::clients);
    if (client == 0) continue;
    line.empty() ? bag.hang_up(client) : bag.send(client, encode(line));
  }
  bag.close();
}

// It is the only client, so even a connection for files has no task whose files it could ask for.
void greet(std::string_view input) {
  BagInMemory bag;
  while (!input.empty()) bag.send(0, encode(take_field(input, "\n")));
  bag.close();
}

void read_delivery(const rabbit::Properties& properties) {
  const auto delivery = [&] { return rabbit::Delivery{.properties = properties}; };
  is_accepted([&] { rabbit::task_parcel("q", rabbit::note_in(delivery()), "", os::now()); });
  is_accepted([&] { rabbit::ending_in(delivery(), 1); });
  is_accepted([&] { rabbit::answer_in(delivery()); });
  is_accepted([&] { rabbit::request_in({delivery()}, os::uptime()); });
}

// A broker's frames. Any publisher chooses the properties of a message.
void read_amqp(std::string_view input) {
  rabbit::Decoder decoder;
  while (const std::optional<rabbit::Frame> frame = rabbit::take_frame(input)) {
    rabbit::Properties properties;
    if (frame->type == AMQP_FRAME_METHOD) decoder.method(frame->payload);
    if (frame->type != AMQP_FRAME_HEADER) continue;
    decoder.content_header(frame->payload, properties);
    read_delivery(properties);
  }
}

}  // namespace

void frames(std::string_view input) {
  const unsigned choice = take_choice(input, 8);
  if (choice == 2) {
    is_accepted([&] { read_amqp(input); });
  } else {
    choice == 1 ? greet(input) : converse(input);
  }
}

}  // namespace taskbag::fuzz
