#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "workflow/graph.h"

// What every reader needs to make a graph.
namespace taskbag::workflow {

// A graph that has only its name.
Graph empty_graph(const std::filesystem::path& file);
// The directory that holds the file, as an absolute path.
std::filesystem::path directory_of(const std::filesystem::path& file);

// Finds a graph's files by name, without a second copy of the names. `files` must outlive it.
class FileIndex {
 public:
  explicit FileIndex(std::vector<File>& files, std::size_t expected = 0)
      : files_(&files), known_(expected, ByName{&files}, ByName{&files}) {}

  // Adds the file if it is new.
  std::uint32_t add(std::string_view name, std::size_t line = 0);

 private:
  // Both the hash and the equality.
  struct ByName {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)

    std::string_view name(std::uint32_t file) const { return (*files)[file].name; }
    static std::string_view name(std::string_view text) { return text; }
    std::size_t operator()(const auto& file) const { return std::hash<std::string_view>()(name(file)); }
    bool operator()(const auto& a, const auto& b) const { return name(a) == name(b); }

    const std::vector<File>* files;
  };

  std::vector<File>* files_;
  boost::unordered_flat_set<std::uint32_t, ByName, ByName> known_;
};

// Gives a task one use of each file, however often it names the file.
class UseMerger {
 public:
  Use& use(std::vector<Use>& uses, std::uint32_t file);

 private:
  std::vector<std::uint32_t> positions_;  // For each file, among the uses of the last task that named it.
};

// Sorts the edges, merges repeated ones, and refuses a cycle.
void settle_edges(Graph& graph);
// The same, after adding an edge from each file's only writer to its readers.
void connect(Graph& graph);

// Refuses a number of edges that would not fit in a job.
void check_edge_count(double edges);

}  // namespace taskbag::workflow
