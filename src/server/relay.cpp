#include "server/relay.h"

#include <fmt/core.h>

#include "os/clock.h"
#include "os/host.h"
#include "os/text.h"
#include "server/context.h"

namespace taskbag::server {

namespace {

constexpr std::size_t clogged_bytes = 4 * MiB;
constexpr Duration longest_timeout = std::chrono::years(1000);

void check_columns(bool are_well_formed) {
  if (!are_well_formed) throw Error(ErrorCode::bad_input, "A batch of calls is malformed: its sizes do not add up.");
}

}  // namespace

Relay::Relay(Switchboard& switchboard) : switchboard_(switchboard), next_id_(os::random_id() >> 16U) {}

void Relay::listen(const Caller& caller, const pb::Listen& listen) {
  for (const std::string& queue : listen.queues()) check_name("queue", queue);
  Station& station = stations_[caller.id];
  station.client = caller.id;
  station.is_remote = caller.is_remote;
  station.window = listen.window();
  if (listen.window() == 0) stop_listening(station);
  flush();  // Calls go before the answer to a stop, and a `no_server` before the news that there is one.
  if (listen.window() == 0) return;
  for (const std::string& queue : listen.queues()) {
    if (!station.queues.insert(queue).second) continue;
    lanes_.try_emplace(queue, Lane{queue}).first->second.stations.push_back(&station);
    pb::Reply news;
    news.set_served(queue);
    auto hope = hopes_.lower_bound({queue, ClientId{}});
    for (; hope != hopes_.end() && hope->first == queue; hope = hopes_.erase(hope)) {
      switchboard_.send_at_once(hope->second, news);
    }
  }
}

void Relay::call(const Caller& caller, const pb::Calls& calls) {
  check_columns(bag::well_formed(calls));
  const ClientId client = caller.id;
  const Duration counted_from = caller.is_remote ? os::now().time_since_epoch() : Duration();
  std::vector<Lane*> lanes;
  for (const std::string& queue : calls.queues()) {
    const auto found = lanes_.find(queue);
    lanes.push_back(found == lanes_.end() ? nullptr : &found->second);
  }
  for (bag::CallReader reader(calls); !reader.is_at_end();) {
    Lane* lane = lanes[reader.queue_index()];
    rpc::Request call = reader.next();
    call.timeout = counted_from + std::clamp(call.timeout, Duration(), longest_timeout);
    const Origin origin{client, call.id};
    if (call.arguments.size() > limits::payload_bytes ||
        call.method.size() + call.codec.size() > limits::method_bytes) {
      reply(client, {call.id, rpc::Status::refused, {}, "It is too large."});
    } else if (lane == nullptr) {
      bounce(origin, std::string(call.queue));
    } else if (Station* station = lane->waiting.empty() ? choose(*lane) : nullptr) {
      hand_over(*station, origin, call);
    } else {
      hold(*lane, origin, call);
    }
  }
}

void Relay::refuse(ClientId client, const pb::Calls& calls, std::string_view why) {
  for (const std::uint64_t id : calls.ids()) reply(client, {id, rpc::Status::refused, {}, why});
}

void Relay::answer(ClientId client, const pb::Answers& answers) {
  check_columns(bag::well_formed(answers));
  const auto found = stations_.find(client);
  if (found == stations_.end()) return;
  Station& station = found->second;
  if (answers.window() != 0) station.window = answers.window();
  bag::for_each_answer(answers, [&](bag::AnswerView answer) {
    const auto open = station.open.find(answer.id);
    if (open == station.open.end()) return;
    answer.id = open->second.id;
    if (answer.body.size() + answer.label.size() > limits::payload_bytes + limits::method_bytes) {
      answer = {answer.id, rpc::Status::lost, {}, "Its answer is too large."};
    } else if (answer.body.size() > KiB && switchboard_.backlog(open->second.client) > limits::relayed_bytes) {
      answer = {answer.id, rpc::Status::lost, {}, "Its answer was dropped, since too many before it were unread."};
    }
    reply(open->second.client, answer);
    station.open.erase(open);
  });
}

void Relay::disconnect(ClientId client) {
  if (auto gone = stations_.extract(client)) {
    stop_listening(gone.mapped());
    for (const auto& [id, origin] : gone.mapped().open) {
      reply(origin.client, {origin.id, rpc::Status::lost, {}, "Its server went away."});
    }
  }
  to_send_.erase(client);
  answers_.erase(client);
  std::erase_if(hopes_, [&](const auto& hope) { return hope.second == client; });
  std::erase_if(backlogged_, [&](Lane* lane) {
    std::erase_if(lane->waiting, [&](const Waiting& call) {
      if (call.origin.client == client) waiting_bytes_ -= call.bytes();
      return call.origin.client == client;
    });
    return lane->waiting.empty();
  });
}

void Relay::flush() {
  for (const ClientId client : to_send_) stations_.at(client).is_clogged = switchboard_.backlog(client) > clogged_bytes;
  serve_waiting();
  std::erase_if(to_send_, [&](ClientId client) {
    Station& station = stations_.at(client);
    send(station);
    return !station.is_clogged;
  });
  for (auto& [client, answers] : answers_) send(client, answers);
  answers_.clear();
}

Relay::Station* Relay::choose(const Lane& lane) {
  Station* best = nullptr;
  for (Station* station : lane.stations) {
    if (station->is_clogged || station->open.size() >= station->window) continue;
    const auto load = [](const Station* each) { return std::pair(each->open.size(), each->last_id); };
    if (best == nullptr || load(station) < load(best)) best = station;
  }
  return best;
}

void Relay::hand_over(Station& station, Origin origin, rpc::Request call) {
  call.id = station.last_id = next_id_++;
  if (station.is_remote) call.timeout -= os::now().time_since_epoch();
  station.open.emplace(call.id, origin);
  if (station.outgoing.empty()) to_send_.insert(station.client);
  station.outgoing.add(call);
  if (station.outgoing.is_ample()) send(station);
}

void Relay::hold(Lane& lane, Origin origin, const rpc::Request& call) {
  if (waiting_bytes_ + call.arguments.size() > limits::relayed_bytes) {
    const std::string why = fmt::format("{} of calls are waiting for busy servers, which is the limit.",
                                        os::format_size(limits::relayed_bytes));
    return reply(origin.client, {origin.id, rpc::Status::refused, {}, why});
  }
  if (lane.waiting.empty()) backlogged_.push_back(&lane);
  lane.waiting.push_back(
      {origin, call.timeout, std::string(call.method), std::string(call.codec), std::string(call.arguments)});
  waiting_bytes_ += lane.waiting.back().bytes();
}

// Lanes that share a server take turns, a call at a time. An expired call's caller has stopped waiting for it.
void Relay::serve_waiting() {
  if (backlogged_.empty()) return;
  const Duration now = os::now().time_since_epoch();
  std::deque<Lane*> stuck;
  for (; !backlogged_.empty(); backlogged_.pop_front()) {
    Lane& lane = *backlogged_.front();
    const Waiting& call = lane.waiting.front();
    if (call.deadline > now) {
      Station* station = choose(lane);
      if (station == nullptr) {
        stuck.push_back(&lane);
        continue;
      }
      hand_over(*station, call.origin, {0, lane.name, call.method, call.codec, call.arguments, call.deadline});
    }
    waiting_bytes_ -= call.bytes();
    lane.waiting.pop_front();
    if (!lane.waiting.empty()) backlogged_.push_back(&lane);
  }
  backlogged_ = std::move(stuck);
}

void Relay::reply(ClientId client, const bag::AnswerView& answer) {
  pb::Answers& answers = answers_[client];
  bag::append(answers, answer);
  if (bag::is_ample(answers)) send(client, answers);
}

void Relay::bounce(Origin origin, const std::string& queue) {
  try {
    check_name("queue", queue);
  } catch (const Error& error) {
    return reply(origin.client, {origin.id, rpc::Status::refused, {}, error.what()});
  }
  hopes_.emplace(queue, origin.client);
  reply(origin.client, {origin.id, rpc::Status::no_server, {}, {}});
}

void Relay::stop_listening(Station& station) {
  for (const std::string& queue : std::exchange(station.queues, {})) {
    Lane& lane = lanes_.at(queue);
    std::erase(lane.stations, &station);
    if (!lane.stations.empty()) continue;
    for (const Waiting& call : lane.waiting) {
      waiting_bytes_ -= call.bytes();
      bounce(call.origin, queue);
    }
    if (!lane.waiting.empty()) std::erase(backlogged_, &lane);
    lanes_.erase(queue);
  }
}

void Relay::send(Station& station) {
  if (station.outgoing.empty()) return;
  station.outgoing.move_to(*calls_frame_.mutable_calls());
  switchboard_.send_at_once(station.client, calls_frame_);
  station.is_clogged = switchboard_.backlog(station.client) > clogged_bytes;
}

void Relay::send(ClientId client, pb::Answers& answers) {
  if (answers.ids().empty()) return;
  pb::Reply frame;
  frame.mutable_answers()->Swap(&answers);
  switchboard_.send_at_once(client, frame);
}

}  // namespace taskbag::server
