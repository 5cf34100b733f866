#include <fmt/core.h>

#include <array>
#include <charconv>

#include "bag/id_set.h"
#include "bag/strings.h"
#include "gateway/long_polls.h"

namespace taskbag::gateway {

namespace {

std::string topic(std::string_view queue, QueueTaskId id) { return fmt::format("{} {}", id, queue); }

QueueTaskId id_in(std::string_view text) {
  QueueTaskId id = 0;
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), id);
  if (fault == std::errc() && end == text.end()) return id;
  throw http::Refusal(400, fmt::format(R"("{:.80}" is not a task's id. Use one that a put has given.)", text), "id");
}

http::Response outcome(QueueTaskId id, pb::Outcomes::Stage stage, std::string_view content) {
  static constexpr std::array names{"ready", "delayed", "running", "dead", "answered", "gone"};
  if (stage >= pb::Outcomes::UNKNOWN) return http::problem(404, fmt::format("The task {} has never been put.", id));
  Json task = Json::object().set("id", std::to_string(id)).set("stage", names.at(stage));
  if (stage == pb::Outcomes::ANSWERED) task.set("answer", Json::payload(content));
  if (stage == pb::Outcomes::DEAD) task.set("error", content);
  return json_response(task);
}

class Outcomes {
 public:
  explicit Outcomes(const Context& context) : bag_(*context.bag), polls_(context) {
    bag_.on_push.emplace_back([this](const pb::Reply& reply) {
      const pb::Outcomes& ended = reply.outcomes();
      bag::StringReader contents(ended.contents());
      for (int row = 0; row < ended.ids_size(); ++row) {
        const QueueTaskId id = ended.ids(row);
        polls_.answer(topic(ended.queue(), id), outcome(id, ended.stages(row), contents.next()));
      }
    });
  }

  void show(const Call& call) {
    const std::string& queue = call.path("queue");
    const QueueTaskId id = id_in(call.path("id"));
    const auto start = [this, queue, id, waits = LongPolls::wait_in(call) > Duration()](const auto& answer) {
      if (waits) await(queue, id, answer);
    };
    polls_.open(call, topic(queue, id), {start, std::bind_front(&Outcomes::look_up, this, queue, id)});
  }

 private:
  void await(const std::string& queue, QueueTaskId id, const LongPolls::Answer& answer) {
    pb::Request request;
    request.mutable_await()->set_queue(queue);
    bag::append(*request.mutable_await()->mutable_ranges(), bag::Range::of(id));
    bag_.request_here(std::move(request), unless_failed(answer));
  }

  void look_up(const std::string& queue, QueueTaskId id, const LongPolls::Answer& answer) {
    pb::Request request;
    request.mutable_list_tasks()->set_queue(queue);
    request.mutable_list_tasks()->set_from(id);
    request.mutable_list_tasks()->set_limit(1);
    bag_.request_here(std::move(request), unless_failed(answer, [this, queue, id, answer](pb::Reply& reply) {
                        const pb::Outcomes& found = reply.listed();
                        // One that is not listed is gone or unknown, and the bag says which at once.
                        if (found.ids().empty() || found.ids(0) != id) return await(queue, id, answer);
                        answer(outcome(id, found.stages(0), found.contents().data()));
                      }));
  }

  BagLink& bag_;
  LongPolls polls_;
};

}  // namespace

Part add_outcomes(const Context& context) {
  const auto outcomes = std::make_shared<Outcomes>(context);
  const auto show = std::bind_front(&Outcomes::show, outcomes.get());
  context.router.add({"GET", "/v1/queues/{queue}/tasks/{id}", Right::take, "{queue}", {"wait"}, show});
  return outcomes;
}

}  // namespace taskbag::gateway
