#pragma once

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "os/clock.h"
#include "os/host.h"
#include "os/kernel_file.h"
#include "scratch.h"
#include "scripted_server.h"
#include "worker/worker.h"

namespace taskbag::worker {

inline pb::Command command(const std::vector<std::string>& argv) {
  pb::Command command;
  for (const std::string& word : argv) command.add_argv(word);
  return command;
}

inline pb::Command shell(const std::string& script) { return command({"sh", "-c", script}); }

// A real worker, guardian and tasks, behind a scripted server. Tasks are numbered from 0 as they are sent.
class WorkerFixture : public testing::Test {
 protected:
  WorkerFixture() {
    options.name = "tester";
    options.resources.set("cores", 2);
    options.on_done = [this] { done = true; };
    options.on_notice = [this](const std::string& text) { notices.push_back(text); };
    job.set_job(1);
    job.set_name("trial");
    job.set_directory(scratch.path());
    job.add_env("PATH=/usr/bin:/bin");
    job.add_policies();
    need("cores", 1);
  }

  void need(const std::string& name, std::uint64_t amount) {
    pb::Resource& resource = *job.mutable_policies(0)->add_needs();
    resource.set_name(name);
    resource.set_amount(amount);
  }

  void start_worker() {
    worker.emplace(loop, Address{.directory = scratch.path()}, options);
    wait_until([&] { return server.offered; });
  }

  static pb::Attempt attempt(std::uint32_t task) {
    pb::Attempt attempt;
    attempt.set_job(1);
    attempt.set_task(task);
    attempt.set_attempt(3);
    return attempt;
  }

  pb::Orders orders_for(const std::vector<pb::Command>& commands) {
    pb::Orders orders;
    *orders.add_jobs() = job;
    for (const pb::Command& command : commands) {
      pb::Assignment& assignment = *orders.add_start();
      assignment.set_task_id("t" + std::to_string(next_task));
      *assignment.mutable_attempt() = attempt(next_task++);
      *assignment.mutable_command() = command;
    }
    return orders;
  }

  void send(const std::vector<pb::Command>& commands) {
    if (!worker && !server.offered) start_worker();
    server.push(orders_for(commands));
  }

  pb::Result result_of(std::uint32_t task) {
    wait_until([&] { return !server.tasks[task].results.empty(); });
    return server.tasks[task].results.front();
  }

  pb::Result run(const pb::Command& command) {
    send({command});
    return result_of(next_task - 1);
  }

  std::string output_of(const pb::Command& command) { return server.tasks[run(command).task()].output; }

  void wait_until(const std::function<bool()>& condition) {
    const Duration deadline = os::uptime() + std::chrono::seconds(30);
    net::Timer tick(loop, [] {});
    loop.run_until([&] {
      if (os::uptime() > deadline) throw std::runtime_error("The awaited condition never came to hold.");
      if (!tick.pending()) tick.after(std::chrono::milliseconds(2));
      return condition();
    });
  }

  std::string read(const std::string& name) const { return os::read_kernel_file(scratch.path() / name); }
  bool exists(const std::string& name) const { return std::filesystem::exists(scratch.path() / name); }

  void write(const std::string& name, std::string_view text, int mode = 0755) const {
    os::write_all(os::open_file(scratch.path() / name, O_WRONLY | O_CREAT | O_TRUNC).get(), text, name);
    std::filesystem::permissions(scratch.path() / name, static_cast<std::filesystem::perms>(mode));
  }

  // Waits until a task has written a process id there.
  std::uint32_t pid_in(const std::string& name) {
    wait_until([&] { return read(name).ends_with('\n'); });
    return static_cast<std::uint32_t>(std::stoul(read(name)));
  }

  // Leaves a process that ignores SIGTERM, in a new session, with no parent and none of the task's pipes.
  static inline const std::string daemonize =
      "(setsid sh -c 'trap \"\" TERM; echo $$ >daemon; exec sleep 60' >/dev/null 2>&1 &); "
      "until [ -s daemon ]; do sleep 0.01; done; ";
  static inline const std::string await_release = "until [ -e release ]; do sleep 0.01; done; ";

  Scratch scratch;
  net::Loop loop;
  ScriptedServer server{loop, scratch.path()};
  Worker::Options options;
  pb::JobContext job;
  std::uint32_t next_task = 0;
  bool done = false;
  std::vector<std::string> notices;
  std::optional<Worker> worker;
};

}  // namespace taskbag::worker
