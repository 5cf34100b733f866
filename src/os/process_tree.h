#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "os/file.h"

// Other processes, as /proc shows them. Each answer is a snapshot, in which a process that is gone has nothing.
namespace taskbag::os {

std::vector<pid_t> children_of(pid_t pid);
// `root` and its descendants, parents first.
std::vector<pid_t> process_tree(pid_t root);
void signal_each(std::span<const pid_t> processes, int signal);

std::string process_name(pid_t pid);
// The inodes of the pipes that it has open.
std::vector<ino_t> pipes_of(pid_t pid);

std::uint64_t resident_memory(std::span<const pid_t> processes);
// The same, but a page that several processes share counts once. It costs a walk of their page tables.
std::uint64_t proportional_memory(std::span<const pid_t> processes);

// Makes this process the parent of every descendant whose own parent dies.
void adopt_orphans();

// Kills and reaps the chosen children and their descendants, in a process that adopts orphans.
// It gives up on those that will not die within a few seconds.
void kill_children(const std::function<bool(pid_t)>& chosen);

// The children of the main thread, adopted ones included, at a cost that suits asking very often.
class OwnChildren {
 public:
  OwnChildren();
  std::vector<pid_t> list() const;

 private:
  Fd file_;
};

}  // namespace taskbag::os
