// Gearman's background jobs, pipelined.

#include <arpa/inet.h>
#include <fmt/core.h>

#include <cstring>
#include <optional>
#include <stdexcept>

#include "peer.h"

namespace taskbag::bench {

namespace {

using namespace std::string_view_literals;

enum class Type : std::uint32_t {
  can_do = 1,
  job_created = 8,
  grab_job = 9,
  job_assign = 11,
  work_complete = 13,
  echo_request = 16,
  echo_response = 17,
  submit_background_job = 18,
};

// The numbers are big-endian.
struct Header {
  std::uint32_t magic;
  std::uint32_t type;
  std::uint32_t length;
};

struct Packet {
  Type type;
  std::string_view body;
};

constexpr std::uint32_t request_magic = 0x00524551;  // "\0REQ"
constexpr std::string_view function = "q";
constexpr std::string_view separator = "\0"sv;

template <class... Parts>
void write_packet(Connection& connection, Type type, const Parts&... parts) {
  const auto length = static_cast<std::uint32_t>((parts.size() + ... + 0));
  const Header header{htonl(request_magic), htonl(static_cast<std::uint32_t>(type)), htonl(length)};
  connection.write(std::string_view(reinterpret_cast<const char*>(&header), sizeof header), parts...);
}

std::optional<Packet> next_packet(Connection& connection) {
  const std::string_view unread = connection.unread();
  Header header{};
  if (unread.size() < sizeof header) return {};
  std::memcpy(&header, unread.data(), sizeof header);
  const std::size_t length = ntohl(header.length);
  if (unread.size() < sizeof header + length) return {};
  connection.consume(sizeof header + length);
  return Packet{static_cast<Type>(ntohl(header.type)), unread.substr(sizeof header, length)};
}

void expect(const Packet& packet, Type type) {
  if (packet.type == type) return;
  throw std::runtime_error(fmt::format("Gearman sent packet {}: {}", static_cast<int>(packet.type), packet.body));
}

class Gearman : public Peer {
 public:
  Gearman(const std::string& address, const Load& load) : Peer(address, load) {
    write_packet(worker_, Type::can_do, function);
  }

 private:
  void write_submits(std::int64_t first, std::int64_t count) override {
    for (std::int64_t task = first; task < first + count; ++task) {
      write_packet(producer_, Type::submit_background_job, function, separator, std::to_string(task), separator,
                   payload_of(task));
    }
  }

  void write_requests() override {
    if (progress_.requested > progress_.delivered) return;
    const std::int64_t count = available();
    for (std::int64_t i = 0; i < count; ++i) write_packet(worker_, Type::grab_job);
    progress_.requested += count;
  }

  void read_producer() override {
    for (; const auto packet = next_packet(producer_); ++progress_.accepted) expect(*packet, Type::job_created);
  }

  // A completion gets no reply, so it counts once sent, except that an echo confirms the last.
  void read_worker() override {
    while (const auto packet = next_packet(worker_)) {
      if (packet->type == Type::echo_response) {
        ++progress_.finished;
        continue;
      }
      expect(*packet, Type::job_assign);
      const std::string_view handle = packet->body.substr(0, packet->body.find(separator));
      count_delivery(packet->body.substr(handle.size() + function.size() + 2 * separator.size()));
      write_packet(worker_, Type::work_complete, handle, separator);
      if (progress_.delivered < load_.tasks) {
        ++progress_.finished;
      } else {
        write_packet(worker_, Type::echo_request, handle);
      }
    }
  }
};

}  // namespace

std::unique_ptr<Peer> connect_to_gearman(const std::string& address, const Load& load) {
  return std::make_unique<Gearman>(address, load);
}

}  // namespace taskbag::bench
