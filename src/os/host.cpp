#include "os/host.h"

#include <malloc.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "os/file.h"

namespace taskbag::os {

std::string host_name() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

std::uint64_t physical_memory() {
  return static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
}

bool may_be_alive(std::uint32_t pid) { return pid == 0 || ::kill(static_cast<pid_t>(pid), 0) == 0 || errno != ESRCH; }

std::uint64_t random_id() {
  std::uint64_t id = 0;
  if (::getentropy(&id, sizeof id) != 0) throw_errno("Cannot draw a random id");
  return id | 1U;  // Messages use 0 for "none".
}

void return_free_memory() { ::malloc_trim(0); }

}  // namespace taskbag::os
