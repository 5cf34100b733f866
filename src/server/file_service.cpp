#include "server/file_service.h"

#include <algorithm>

#include "sandbox/cache.h"
#include "sandbox/home.h"
#include "sandbox/limits.h"
#include "worker/background.h"

namespace taskbag::server {

namespace {

// A worker may have replaced connections whose end has not been seen here.
constexpr std::size_t connections_per_worker = 2 * sandbox::lanes;

bool is_same(const pb::Attempt& one, const pb::Attempt& other) {
  return one.job() == other.job() && one.task() == other.task() && one.attempt() == other.attempt();
}

void note_contents(const std::string& directory, const pb::FileReply& reply, dispatch::Locality& locality) {
  std::map<std::string_view, dispatch::Locality::Contents> declared;
  for (const pb::FileEntry& file : reply.files()) {
    if (file.is_directory()) continue;
    declared[file.root().empty() ? file.name() : file.root()].push_back(
        {sandbox::short_hash(file.hash()), file.size()});
  }
  for (auto& [name, contents] : declared) locality.note(directory, name, std::move(contents));
}

}  // namespace

struct FileService::Connection : std::enable_shared_from_this<Connection> {
  // Its end removes files, which is the thread's work.
  void leave_home() {
    if (home) thread.add([old = std::move(home)](const std::stop_token&) mutable { old.reset(); });
  }

  ClientId worker{};
  std::unique_ptr<net::Link> link;  // Empty once it is closed.
  std::shared_ptr<sandbox::Home> home;
  std::size_t unanswered = 0;
  worker::Background thread;
};

FileService::FileService(Context& context, WorkerService& workers)
    : context_(context), workers_(workers), known_(std::make_unique<sandbox::KnownFiles>()) {}

FileService::~FileService() = default;

void FileService::admit(const Caller& caller, std::unique_ptr<net::Link> link) {
  const auto is_its = [&](const auto& other) { return other->link && other->worker == caller.files_for; };
  if (std::cmp_greater_equal(std::ranges::count_if(connections_, is_its), connections_per_worker)) {
    close(**std::ranges::find_if(connections_, is_its));
  }
  Connection& connection = *connections_.emplace_back(std::make_shared<Connection>());
  connection.worker = caller.files_for;
  connection.link = std::move(link);
  connection.link->set_handlers({[this, &connection](std::string_view frame) { receive(connection, frame); },
                                 [this, &connection](const std::string&) { close(connection); }});
  connection.link->limit_frames(2 * sandbox::block_bytes);
}

bool FileService::is_held(ClientId worker, const pb::Attempt& attempt) const {
  return workers_.job_if_held(worker, attempt.job(), attempt.task(), attempt.attempt()) != nullptr &&
         context_.bag().holder(worker)->profile.is_sandboxed();
}

void FileService::receive(Connection& connection, std::string_view frame) {
  if (connection.link->unsent() > limits::frame_bytes) return close(connection);
  if (frame.empty()) return connection.link->send(pb::FileReply());
  pb::FileRequest request;
  if (!net::decode(frame, request) || ++connection.unanswered > sandbox::window) return close(connection);
  const pb::Attempt& attempt = request.attempt();
  const bool holds_lease = is_held(connection.worker, attempt);
  if (!holds_lease || (connection.home && !is_same(connection.home->task().attempt, attempt))) connection.leave_home();
  if (holds_lease && !connection.home) {
    const bag::Job& job = *context_.bag().job(JobId{attempt.job()});
    pb::Command command = describe_task(job, attempt.task(), true).command();
    const bool is_added = !command.directory().empty();
    connection.home = std::make_shared<sandbox::Home>(
        sandbox::Home::Task{.attempt = attempt,
                            .directory = is_added ? command.directory() : job.spec().directory(),
                            .env = job.spec().env(),
                            .command = std::move(command),
                            .is_row = job.spec().has_sweep() && !is_added},
        context_.directory, *known_);
  }
  connection.thread.add([this, &loop = context_.loop, weak = connection.weak_from_this(), home = connection.home,
                         request = std::move(request)](const std::stop_token& stop) {
    const auto reply = std::make_shared<pb::FileReply>(home ? home->answer(request, stop) : pb::FileReply());
    reply->set_is_answer(true);
    if (!home) {
      reply->set_error_code(static_cast<std::uint32_t>(ErrorCode::expired));
      reply->set_error("This worker does not hold that attempt.");
    }
    loop.post([this, weak, reply, directory = home ? home->task().directory : ""] {
      const auto asker = weak.lock();
      if (!asker || !asker->link) return;
      --asker->unanswered;
      note_contents(directory, *reply, workers_.locality());
      asker->link->send(*reply);
    });
  });
}

void FileService::review() {
  for (const auto& connection : connections_) {
    if (!connection->home || is_held(connection->worker, connection->home->task().attempt)) continue;
    connection->home->end_lease();
    connection->leave_home();
  }
}

// The loop must not wait for the thread, so that says when it has nothing left to do.
void FileService::close(Connection& connection) {
  if (connection.home) connection.home->end_lease();
  connection.leave_home();
  connection.link.reset();
  connection.thread.add([this, &loop = context_.loop, weak = connection.weak_from_this()](const std::stop_token&) {
    loop.post([this, weak] {
      if (const auto closed = weak.lock()) connections_.remove(closed);
    });
  });
}

}  // namespace taskbag::server
