#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "os/file.h"
#include "taskbag/units.h"

namespace taskbag::cluster {

// $TASKBAG_ETCD, or the one on PATH, or the one that ./dev unpacks. Throws `bad_input` with a way to get one.
std::filesystem::path find_etcd();

// The etcd whose data is in DIRECTORY/etcd. It runs until it is stopped, even if this process ends first.
class EtcdProcess {
 public:
  // The one that is running already, if any.
  static std::optional<EtcdProcess> adopt(const std::filesystem::path& directory);
  static EtcdProcess start(const std::filesystem::path& program, const std::filesystem::path& directory,
                           std::vector<std::string> options);

  static std::filesystem::path data_in(const std::filesystem::path& directory) { return directory / "etcd"; }

  int pid() const { return pid_; }
  bool ends_within(Duration patience) const;
  void stop() const;

  // Keeps etcd.log bounded, with the lines before it in etcd.log.1.
  void trim_log();
  // What it has logged since it was started or adopted, and the end of that for a message.
  std::string log() const;
  std::string last_words() const;

 private:
  EtcdProcess(int pid, const std::filesystem::path& directory, std::uintmax_t log_start);

  int pid_;
  os::Fd handle_;  // Unlike the number, it can never come to mean another process.
  std::filesystem::path log_;
  std::uintmax_t log_start_;
};

}  // namespace taskbag::cluster
