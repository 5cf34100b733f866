#include "rabbit/frames.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "taskbag/error.h"
#include "taskbag/units.h"

namespace taskbag::rabbit {

namespace {

constexpr std::size_t head_bytes = 7;
constexpr std::size_t framing_bytes = head_bytes + 1;
constexpr std::size_t content_prefix_bytes = 12;  // The class, a weight and the body's size.
constexpr std::size_t fields_bytes = 32 * KiB;    // Room for the longest method's name among the headers.

struct TextProperty {
  amqp_flags_t flag;
  std::string Properties::* ours;
  amqp_bytes_t amqp_basic_properties_t::* theirs;
};
constexpr std::array<TextProperty, 6> text_properties{{
    {AMQP_BASIC_CONTENT_TYPE_FLAG, &Properties::content_type, &amqp_basic_properties_t::content_type},
    {AMQP_BASIC_CORRELATION_ID_FLAG, &Properties::correlation_id, &amqp_basic_properties_t::correlation_id},
    {AMQP_BASIC_REPLY_TO_FLAG, &Properties::reply_to, &amqp_basic_properties_t::reply_to},
    {AMQP_BASIC_EXPIRATION_FLAG, &Properties::expiration, &amqp_basic_properties_t::expiration},
    {AMQP_BASIC_MESSAGE_ID_FLAG, &Properties::message_id, &amqp_basic_properties_t::message_id},
    {AMQP_BASIC_TYPE_FLAG, &Properties::type, &amqp_basic_properties_t::type},
}};

void append_number(std::string& out, std::uint64_t number, unsigned bytes) {
  while (bytes > 0) out += static_cast<char>(number >> (8 * --bytes));
}

std::uint64_t big_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const char byte : bytes) number = number << 8U | static_cast<unsigned char>(byte);
  return number;
}

void append_head(std::string& out, std::uint8_t type, std::uint16_t channel, std::size_t size) {
  append_number(out, type, 1);
  append_number(out, channel, 2);
  append_number(out, size, 4);
}

void append_end(std::string& out, std::string_view rest) { out.append(rest) += static_cast<char>(AMQP_FRAME_END); }

class Encoded {
 public:
  template <class Encode, class Kind>
  Encoded(Encode encode, Kind kind, const void* fields) {
    const int size = encode(kind, const_cast<void*>(fields), {room_.size(), room_.data()});
    if (size < 0) throw Error(ErrorCode::bad_input, "A name or a header is too long for RabbitMQ.");
    size_ = static_cast<std::size_t>(size);
  }
  std::string_view bytes() const { return {room_.data(), size_}; }

 private:
  std::array<char, fields_bytes> room_;
  std::size_t size_;
};

[[noreturn]] void throw_garbled() { throw Error(ErrorCode::unreachable, "it does not speak AMQP 0-9-1"); }

Table table_from(const amqp_table_t& theirs) {
  Table table;
  for (int index = 0; index < theirs.num_entries; ++index) {
    const auto& [name, field] = theirs.entries[index];
    if (field.kind == AMQP_FIELD_KIND_UTF8 || field.kind == AMQP_FIELD_KIND_BYTES) {
      table.emplace_back(text_of(name), std::string(text_of(field.value.bytes)));
    } else if (field.kind == AMQP_FIELD_KIND_I64) {
      table.emplace_back(text_of(name), field.value.i64);
    } else if (field.kind == AMQP_FIELD_KIND_I32) {
      table.emplace_back(text_of(name), field.value.i32);
    }
  }
  return table;
}

template <class Value>
const Value* find(const Table& table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Table::value_type::first);
  return found == table.end() ? nullptr : std::get_if<Value>(&found->second);
}

}  // namespace

std::string_view text_in(const Table& table, std::string_view name) {
  const auto* text = find<std::string>(table, name);
  return text != nullptr ? std::string_view(*text) : std::string_view();
}

std::optional<std::int64_t> number_in(const Table& table, std::string_view name) {
  const auto* number = find<std::int64_t>(table, name);
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

std::optional<std::uint64_t> number_from(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

TableView::TableView(const Table& table) {
  for (const auto& [name, value] : table) {
    if (const auto* text = std::get_if<std::string>(&value)) {
      entries_.push_back({bytes_of(name), {AMQP_FIELD_KIND_UTF8, {.bytes = bytes_of(*text)}}});
    } else {
      entries_.push_back({bytes_of(name), {AMQP_FIELD_KIND_I64, {.i64 = std::get<std::int64_t>(value)}}});
    }
  }
}

std::optional<Frame> take_frame(std::string_view& bytes) {
  if (bytes.size() < head_bytes) return std::nullopt;
  const std::size_t size = big_endian(bytes.substr(3, 4));
  if (size > largest_frame || big_endian(bytes.substr(0, 1)) > AMQP_FRAME_HEARTBEAT) throw_garbled();
  if (bytes.size() < size + framing_bytes) return std::nullopt;
  if (big_endian(bytes.substr(head_bytes + size, 1)) != AMQP_FRAME_END) throw_garbled();
  const Frame frame{static_cast<std::uint8_t>(bytes[0]), static_cast<std::uint16_t>(big_endian(bytes.substr(1, 2))),
                    bytes.substr(head_bytes, size)};
  bytes.remove_prefix(size + framing_bytes);
  return frame;
}

Decoder::Decoder() { ::init_amqp_pool(&pool_, 4 * KiB); }
Decoder::~Decoder() { ::empty_amqp_pool(&pool_); }

Method Decoder::method(std::string_view payload) {
  ::recycle_amqp_pool(&pool_);
  const auto id = static_cast<amqp_method_number_t>(big_endian(payload.substr(0, 4)));
  void* fields = nullptr;
  if (payload.size() < 4 || ::amqp_decode_method(id, &pool_, bytes_of(payload.substr(4)), &fields) < 0) throw_garbled();
  return {id, fields};
}

std::uint64_t Decoder::content_header(std::string_view payload, Properties& properties) {
  ::recycle_amqp_pool(&pool_);
  if (payload.size() < content_prefix_bytes) throw_garbled();
  void* fields = nullptr;
  if (::amqp_decode_properties(AMQP_BASIC_CLASS, &pool_, bytes_of(payload.substr(content_prefix_bytes)), &fields) >=
      0) {
    const auto& theirs = *static_cast<const amqp_basic_properties_t*>(fields);
    for (const TextProperty& text : text_properties) {
      if ((theirs._flags & text.flag) != 0) properties.*text.ours = text_of(theirs.*text.theirs);
    }
    if ((theirs._flags & AMQP_BASIC_HEADERS_FLAG) != 0) properties.headers = table_from(theirs.headers);
  }
  return big_endian(payload.substr(4, 8));
}

void append_method(std::string& out, std::uint16_t channel, amqp_method_number_t method, const void* fields) {
  const Encoded encoded(::amqp_encode_method, method, fields);
  append_head(out, AMQP_FRAME_METHOD, channel, 4 + encoded.bytes().size());
  append_number(out, method, 4);
  append_end(out, encoded.bytes());
}

void append_heartbeat(std::string& out) {
  append_head(out, AMQP_FRAME_HEARTBEAT, 0, 0);
  append_end(out, {});
}

void append_publication(std::string& out, std::uint16_t channel, const Publication& message,
                        std::uint32_t frame_bytes) {
  const Properties& ours = message.properties;
  TableView headers(ours.headers);
  amqp_basic_properties_t theirs{.headers = headers.get(), .delivery_mode = AMQP_DELIVERY_PERSISTENT};
  if (!ours.headers.empty()) theirs._flags |= AMQP_BASIC_HEADERS_FLAG;
  if (ours.is_persistent) theirs._flags |= AMQP_BASIC_DELIVERY_MODE_FLAG;
  for (const TextProperty& text : text_properties) {
    theirs.*text.theirs = bytes_of(ours.*text.ours);
    if (!(ours.*text.ours).empty()) theirs._flags |= text.flag;
  }
  const Encoded properties(::amqp_encode_properties, std::uint16_t{AMQP_BASIC_CLASS}, &theirs);

  const amqp_basic_publish_t publish{.routing_key = bytes_of(message.queue), .mandatory = message.is_mandatory};
  append_method(out, channel, AMQP_BASIC_PUBLISH_METHOD, &publish);
  append_head(out, AMQP_FRAME_HEADER, channel, content_prefix_bytes + properties.bytes().size());
  append_number(out, AMQP_BASIC_CLASS, 2);
  append_number(out, 0, 2);
  append_number(out, message.body.size(), 8);
  append_end(out, properties.bytes());
  for (std::string_view rest = message.body; !rest.empty();) {
    const std::string_view part = rest.substr(0, frame_bytes - framing_bytes);
    append_head(out, AMQP_FRAME_BODY, channel, part.size());
    append_end(out, part);
    rest.remove_prefix(part.size());
  }
}

}  // namespace taskbag::rabbit
