#include "worker/environment.h"

#include <unistd.h>

#include <cstring>

namespace taskbag::worker {

namespace {

bool has_name(const char* entry, std::string_view name) {
  return entry != nullptr && name.starts_with(*entry) && std::strncmp(entry, name.data(), name.size()) == 0 &&
         entry[name.size()] == '=';
}

}  // namespace

Environment::Environment(const Words& job_env, const pb::Command& command) {
  char** end = environ;
  while (*end != nullptr) ++end;
  entries_.assign(environ, end + 1);
  std::erase_if(entries_, [](const char* entry) { return has_name(entry, "TASKBAG_ACCESS"); });
  for (const std::string& entry : job_env) set(entry);
  for (const std::string& entry : command.env()) set(entry);
}

void Environment::set(const std::string& entry) {
  const std::string_view name(entry.c_str(), std::strcspn(entry.c_str(), "="));
  std::erase_if(entries_, [&](const char* other) { return has_name(other, name); });
  entries_.insert(entries_.end() - 1, entry.c_str());
}

std::optional<std::string_view> Environment::get(std::string_view name) const {
  for (const char* entry : entries_) {
    if (has_name(entry, name)) return entry + name.size() + 1;
  }
  return std::nullopt;
}

}  // namespace taskbag::worker
