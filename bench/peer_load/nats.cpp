// NATS request/reply: a queue group serves each subject, and one wildcard inbox takes all the replies.
// The names are short, since the server hashes and copies them for every message.

#include <fmt/format.h>

#include <charconv>
#include <optional>
#include <stdexcept>
#include <vector>

#include "echo.h"

namespace taskbag::bench {

namespace {

using namespace std::string_view_literals;

constexpr std::string_view line_end = "\r\n";

struct Message {
  std::string_view reply_to;
  std::string_view payload;
};

// The first line that is unread, once all of it is there.
std::optional<std::string_view> first_line(const Connection& connection) {
  const std::size_t newline = connection.unread().find('\n');
  if (newline == std::string_view::npos) return {};
  return connection.unread().substr(0, newline - 1);
}

void handle_control_line(Connection& connection, std::string_view line) {
  if (line.starts_with("-ERR")) throw std::runtime_error(fmt::format("NATS refused: {}", line));
  if (line == "PING") connection.write("PONG"sv, line_end);
  connection.consume(line.size() + line_end.size());
}

// A message starts with "MSG SUBJECT SUBSCRIPTION [REPLY_TO] SIZE". The views last until the connection receives.
std::optional<Message> next_message(Connection& connection) {
  auto line = first_line(connection);
  for (; line && !line->starts_with("MSG "); line = first_line(connection)) handle_control_line(connection, *line);
  if (!line) return {};
  const std::size_t last_space = line->rfind(' ');
  std::size_t size = 0;
  std::from_chars(line->data() + last_space + 1, line->data() + line->size(), size);
  const std::string_view rest = connection.unread().substr(line->size() + line_end.size());
  if (rest.size() < size + line_end.size()) return {};
  connection.consume(line->size() + size + 2 * line_end.size());
  const std::string_view names = line->substr(0, last_space);
  return Message{.reply_to = names.substr(names.rfind(' ') + 1), .payload = rest.substr(0, size)};
}

// Returns once the subscriptions are in force, because NATS drops a message that nobody has subscribed to.
void join(Connection& connection, std::string_view subscriptions) {
  connection.write(R"(CONNECT {"verbose":false,"pedantic":false})"sv, line_end, subscriptions, "PING"sv, line_end);
  for (bool is_answered = false; !is_answered;) {
    if (const auto line = first_line(connection)) {
      is_answered = *line == "PONG";
      handle_control_line(connection, *line);
      continue;
    }
    connection.flush();
    pollfd socket = connection.interest();
    if (::poll(&socket, 1, 30'000) <= 0) throw std::runtime_error("NATS does not answer.");
    if (socket.revents & ~POLLOUT) connection.receive();
  }
}

class Nats : public Echo {
 public:
  Nats(const std::string& port, const Load& load, std::int64_t subjects) : Echo(port, load) {
    std::string subscriptions;
    for (std::int64_t subject = 0; subject < subjects; ++subject) {
      subscriptions += fmt::format("SUB q{0} servers {0}\r\n", subject);
      call_heads_.push_back(fmt::format("PUB q{} r.", subject));
    }
    join(worker_, subscriptions);
    join(producer_, "SUB r.* 0\r\n");
  }

 private:
  void write_submits(std::int64_t first, std::int64_t count) override {
    for (std::int64_t call = first; call < first + count; ++call) {
      const fmt::format_int number(call);
      producer_.write(call_heads_[static_cast<std::size_t>(call) % call_heads_.size()],
                      std::string_view(number.data(), number.size()), size_field_, argument_of(call), line_end);
    }
  }

  void read_worker() override {
    while (const auto call = next_message(worker_)) {
      worker_.write("PUB "sv, call->reply_to, size_field_, call->payload, line_end);
    }
  }

  void read_producer() override {
    while (const auto reply = next_message(producer_)) count_reply(reply->payload);
  }

  const std::string size_field_ = fmt::format(" {}\r\n", load_.size);
  std::vector<std::string> call_heads_;
};

}  // namespace

std::unique_ptr<Echo> echo_through_nats(const std::string& port, const Load& load, std::int64_t subjects) {
  if (subjects < 1) throw std::invalid_argument("SUBJECTS must be at least 1.");
  return std::make_unique<Nats>(port, load, subjects);
}

}  // namespace taskbag::bench
