#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "bag_in_memory.h"
#include "gateway/gateway.h"
#include "gateway/ingest/route.h"
#include "gateway/job_request.h"
#include "gateway/tokens.h"
#include "http/request_parser.h"
#include "net/access.h"
#include "notation.h"
#include "targets.h"

namespace taskbag::fuzz {

namespace {

// A real gateway on loopback, with a bag that has a job and a queue. Both run on the caller's thread.
class Site {
 public:
  Site() : gateway_({.directory = bag_.folder().path()}, {.listen = {"127.0.0.1"}, .own_tokens = {token_.token}}) {
    bag_.send(1, encode(R"([30{1:2 2<"a" "b">}] [31{1{1{1"j" 4{1{1"cores" 2:1}} 5{1{1{2:0}}} 6"n"} 2:1}}])"
                        R"([20{1"q" 2<"a" "b">}])"));
    settle();
    socket_ = net::start_connecting(net::Endpoint::parse(gateway_.url().substr(std::size("http://") - 1)));
    // Or the ports would run out, each kept for a minute after its use.
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    pollfd connected{.fd = socket_.get(), .events = POLLOUT};
    ::poll(&connected, 1, -1);
  }

  // A request without its version, token and length: "POST /path", any headers, an empty line, and the body.
  void ask(std::string_view request) {
    std::string_view head = take_field(request, "\n\n");
    std::string bytes =
        fmt::format("{} HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {}\r\n", take_field(head, "\n"), token_.secret);
    while (!head.empty()) bytes.append(take_field(head, "\n")).append("\r\n");
    if (bytes.find("chunked") == std::string::npos) bytes += fmt::format("Content-Length: {}\r\n", request.size());
    bytes.append("\r\n").append(request);
    ::send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    settle();
    bytes.assign(64 * KiB, '\0');
    ::recv(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    expect(!bytes.starts_with("HTTP/1.1 500"), fmt::format("no request is an internal error: {:.400}", bytes));
  }

 private:
  void settle() {
    for (int round = 0; round < 4; ++round) {
      fuzz::settle(gateway_.loop());
      fuzz::settle(bag_.loop());
    }
  }

  BagInMemory bag_;
  gateway::NewToken token_ = gateway::make_token("fuzz", {gateway::Scope::parse("admin")});
  gateway::Gateway gateway_;
  os::Fd socket_;
};

void ask_gateway(std::string_view input) {
  Site site;
  while (!input.empty()) site.ask(take_field(input));
}

// Returns all that the parser has made of the bytes, which it gets `step` at a time.
std::string parse_request(std::string_view bytes, std::size_t step) {
  http::Request request;
  http::RequestParser parser(request);
  for (std::size_t used = 0, arrived = 0; !parser.is_done();) {
    const std::size_t more = used < arrived ? parser.put(bytes.substr(used, arrived - used)) : 0;
    if (more == 0 && arrived == bytes.size() && !parser.is_done()) return "unfinished";
    if (more == 0) arrived = std::min(bytes.size(), arrived + step);
    used += more;
  }
  return fmt::format("{} {}{}\n\n{}", request.method, request.target, request.headers, request.body);
}

void read_request(std::string_view input) {
  expect(parse_request(input, input.size()) == parse_request(input, 7), "a request is the same however it arrives");
}

void read_job(std::string_view input) { gateway::draft_job(input); }

// A file of routes, a value for each parameter, and a body.
void ingest(std::string_view input) {
  const auto routes = gateway::ingest::read_routes(Folder().write("routes", take_field(input)));
  gateway::ingest::openapi_paths(routes).line();
  const std::string value(take_field(input));
  for (const gateway::ingest::Route& route : routes) {
    gateway::ingest::task_for(route, gateway::Parameters(route.parameters.size(), {"", value}), input);
  }
}

void read_tokens(std::string_view input) {
  for (const gateway::Token& token : gateway::read_tokens(input)) {
    const std::string line = gateway::token_line(token);
    expect(gateway::token_line(gateway::read_token(line)) == line, "a token is read as it was written");
    token.may(gateway::Right::put, "q");
  }
}

// Nothing connects to the addresses in it.
void read_access(std::string_view input) { net::read_access(Folder().write("access", input)); }

}  // namespace

void routes(std::string_view input) {
  constexpr std::array readers{ask_gateway, read_request, read_job, ingest, read_tokens, read_access};
  const auto read = readers.at(take_choice(input, readers.size()));
  try {
    if (!asks_for_much(input)) is_accepted([&] { read(input); });
  } catch (const http::Refusal& refusal) {
    expect(refusal.response().status != 500, "a refusal blames the request");
  }
}

}  // namespace taskbag::fuzz
