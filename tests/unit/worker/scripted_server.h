#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "net/link.h"
#include "net/loop.h"
#include "net/unix_socket.h"
#include "proto/wire.pb.h"
#include "taskbag/error.h"

namespace taskbag::worker {

// The server's side of the protocol for one worker. It decides nothing: it records, and does what a test tells it.
class ScriptedServer {
 public:
  struct Task {
    bool started = false;
    int returned = 0;
    std::vector<pb::Result> results;
    std::string output;
    std::string errors;
  };

  ScriptedServer(net::Loop& loop, const std::filesystem::path& directory)
      : loop_(loop), listener_(net::listen_in(directory)), accepting_(loop, listener_.get(), [this] { accept(); }) {}

  void push(const pb::Orders& orders) {
    pb::Reply reply;
    *reply.mutable_orders() = orders;
    link_->send(reply);
  }

  void go_down() {
    accepting_.reading(false);
    link_.reset();
    stalled_.clear();
    offered = false;
  }
  void come_back() { accepting_.reading(true); }

  // Reports are neither recorded nor answered meanwhile.
  void stall() { stalling_ = true; }
  bool has_stalled_report() const { return !stalled_.empty(); }
  void unstall() {
    stalling_ = false;
    for (; !stalled_.empty(); stalled_.pop_front()) answer(stalled_.front());
  }

  std::map<std::uint32_t, Task> tasks;
  std::vector<std::uint32_t> ended;  // In the order reported.
  std::vector<pb::Join> joins;
  bool offered = false;
  bool draining = false;
  int reports = 0;
  std::size_t largest_report = 0;
  pb::Leases outdated;  // The answer to a join.
  int refusals_left = 0;

 private:
  void accept() {
    link_.emplace(loop_, net::accept_from(listener_).socket,
                  net::Link::Handlers{.on_frame = [this](std::string_view frame) { receive(frame); },
                                      .on_close = [this](const std::string&) { link_.reset(); }});
  }

  void receive(std::string_view frame) {
    pb::Request request;
    if (!net::decode(frame, request)) throw Error(ErrorCode::bad_input, "The worker sent a malformed frame.");
    if (request.has_report() && stalling_) {
      stalled_.push_back(request);
    } else if (request.id() != 0 || request.has_hello()) {
      answer(request);
    }
  }

  void answer(const pb::Request& request) {
    pb::Reply reply;
    reply.set_id(request.id());
    if (request.has_hello()) {
      reply.mutable_welcome()->set_lease(30'000'000);
    } else if (request.has_join()) {
      joins.push_back(request.join());
      *reply.mutable_outdated() = outdated;
    } else if (request.has_offer()) {
      offered = true;
    } else if (request.has_report() && refusals_left > 0) {
      --refusals_left;
      reply.mutable_failure()->set_code(static_cast<std::uint32_t>(ErrorCode::full));
      reply.mutable_failure()->set_message("The disk is full.");
    } else if (request.has_report()) {
      ++reports;
      draining |= request.report().draining();
      largest_report = std::max(largest_report, request.ByteSizeLong());
      for (const pb::Report::Event& event : request.report().events()) record(event);
    }
    link_->send(reply);
  }

  void record(const pb::Report::Event& event) {
    if (event.has_started()) {
      tasks[event.started().task()].started = true;
    } else if (event.has_returned()) {
      ++tasks[event.returned().task()].returned;
    } else if (event.has_ended()) {
      tasks[event.ended().task()].results.push_back(event.ended());
      ended.push_back(event.ended().task());
    } else {
      Task& task = tasks[event.output().task()];
      if (event.output().position() != task.output.size() + task.errors.size() || !task.results.empty()) {
        throw Error(ErrorCode::bad_input, "The worker sent output out of order.");
      }
      (event.output().is_stderr() ? task.errors : task.output) += event.output().data();
    }
  }

  net::Loop& loop_;
  os::Fd listener_;
  net::Watch accepting_;
  std::optional<net::Link> link_;
  bool stalling_ = false;
  std::deque<pb::Request> stalled_;
};

}  // namespace taskbag::worker
