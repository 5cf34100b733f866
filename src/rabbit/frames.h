#pragma once

#include <amqp.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

// AMQP 0-9-1 as bytes. librabbitmq only encodes and decodes: its own sockets would block, and take a system call for
// each message. What cannot be encoded throws `bad_input`, and what cannot be decoded `unreachable`.
namespace taskbag::rabbit {

inline constexpr std::size_t short_text_bytes = 255;  // Of a queue's name, and of each property but the headers.
inline constexpr std::uint32_t largest_frame = 131'072;

inline amqp_bytes_t bytes_of(std::string_view text) { return {text.size(), const_cast<char*>(text.data())}; }
inline std::string_view text_of(amqp_bytes_t bytes) { return {static_cast<const char*>(bytes.bytes), bytes.len}; }

// Headers or arguments. Fields of other kinds are left out of what is received.
using Table = std::vector<std::pair<std::string, std::variant<std::string, std::int64_t>>>;

std::string_view text_in(const Table& table, std::string_view name);
std::optional<std::int64_t> number_in(const Table& table, std::string_view name);
// Empty unless the text is nothing but digits.
std::optional<std::uint64_t> number_from(std::string_view text);

// A table as librabbitmq takes it. The table must outlive it.
class TableView {
 public:
  explicit TableView(const Table& table);
  amqp_table_t get() { return {static_cast<int>(entries_.size()), entries_.data()}; }

 private:
  std::vector<amqp_table_entry_t> entries_;
};

// Those that are empty do not travel.
struct Properties {
  std::string content_type;
  std::string correlation_id;
  std::string reply_to;
  std::string expiration;
  std::string message_id;
  std::string type;
  Table headers;
  bool is_persistent = false;
};

struct Frame {
  std::uint8_t type = 0;
  std::uint16_t channel = 0;
  std::string_view payload;
};

// Takes a frame from the front of `bytes`, if a whole one is there.
std::optional<Frame> take_frame(std::string_view& bytes);

struct Method {
  amqp_method_number_t id = 0;
  const void* decoded = nullptr;

  template <class Fields>
  const Fields& fields() const {
    return *static_cast<const Fields*>(decoded);
  }
};

class Decoder {
 public:
  Decoder();
  Decoder(const Decoder&) = delete;
  ~Decoder();

  // Valid until the next call, and for as long as the payload is.
  Method method(std::string_view payload);
  // Returns the size of the body. Properties that cannot be read are left empty: they are one publisher's mistake.
  std::uint64_t content_header(std::string_view payload, Properties& properties);

 private:
  amqp_pool_t pool_{};
};

// These append all of their frames or none.
void append_method(std::string& out, std::uint16_t channel, amqp_method_number_t method, const void* fields);
void append_heartbeat(std::string& out);

// A message for the default exchange.
struct Publication {
  std::string_view queue;
  const Properties& properties;
  std::string_view body;
  bool is_mandatory = false;
};
void append_publication(std::string& out, std::uint16_t channel, const Publication& message, std::uint32_t frame_bytes);

}  // namespace taskbag::rabbit
