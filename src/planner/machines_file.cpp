#include "planner/machines_file.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "os/text.h"
#include "taskbag/limits.h"
#include "workflow/yaml_fields.h"

namespace taskbag::planner {

namespace {

using namespace std::chrono_literals;
using workflow::refuse;
using workflow::YamlNode;

constexpr std::size_t most_types = 64;
constexpr std::uint32_t most_cores = 1024;
constexpr std::uint32_t most_gpus = 1024;
constexpr std::string_view see_example = "For an example, run: taskbag plan --show-machines";

class MachinesReader : workflow::YamlFields {
 public:
  using YamlFields::YamlFields;

  Market read(const YamlNode& root) const {
    check_top_keys(root, {"machines"}, "a machines file");
    const YamlNode* list = root.find("machines");
    if (list == nullptr || list->items.empty()) {
      refuse(place(root), R"(there is no list under "machines:". {})", see_example);
    }
    if (list->items.size() > most_types) {
      refuse(place(*list->items[most_types]), "there are more than {} types, which is the limit. Remove some.",
             most_types);
    }
    Market market;
    std::map<std::string, std::size_t> lines;
    for (const YamlNode* item : list->items) {
      MachineType type = read_type(*item);
      if (const auto [first, fresh] = lines.emplace(type.name, item->line); !fresh) {
        refuse(place(*item), R"(the name "{}" is repeated from line {}. Rename one.)", type.name, first->second);
      }
      if (type.available > 0) market.types.push_back(std::move(type));
    }
    if (market.types.empty()) refuse(place(*list), R"(every type has "available: 0". Make one available.)");
    return market;
  }

 private:
  void check_keys(const YamlNode& machine) const {
    static const std::vector<std::string> keys{"name",    "cores", "memory",    "speed",     "price", "quantum",
                                               "minimum", "boot",  "bandwidth", "available", "gpus",  "resources"};
    for (const auto& [key, value] : machine.entries) {
      // Inside braces, YAML ends a value at a comma and takes the rest for a key.
      if (value->kind == YamlNode::Kind::empty && key->text.find_first_of("0123456789") == 0) {
        refuse(place(*key), R"(a number has a comma before "{}". Write a point for decimals, as in 0.5.)", key->text);
      }
      check_key(*key, keys, "a machine");
    }
    for (const std::string_view key : {"name", "price"}) {
      if (machine.find(key) == nullptr) refuse(place(machine), R"(this machine has no "{}:". {})", key, see_example);
    }
  }

  MachineType read_type(const YamlNode& machine) const {
    check_keys(machine);
    MachineType type{.name = text(*machine.find("name"))};
    if (type.name.empty() || type.name.size() > limits::name_bytes) {
      refuse(place(machine), "a machine's name must have 1 to {} bytes. Rename it.", limits::name_bytes);
    }
    if (const YamlNode* node = machine.find("cores")) type.cores = number(*node, 1, most_cores);
    if (const YamlNode* node = machine.find("available")) type.available = number(*node, 0, 1'000'000);
    if (const YamlNode* node = machine.find("memory")) type.memory = memory(*node);
    if (const YamlNode* node = machine.find("bandwidth")) type.bandwidth = bandwidth(*node);
    if (const YamlNode* node = machine.find("speed")) type.speed = real(*node, "speed", 0.01, 10'000);
    if (const YamlNode* node = machine.find("quantum")) type.quantum = millis(*node, 1ms);
    if (const YamlNode* node = machine.find("minimum")) type.minimum = millis(*node, 0ms);
    if (const YamlNode* node = machine.find("boot")) type.boot = millis(*node, 0ms);
    if (const YamlNode* node = machine.find("resources")) read_resources(*node, type);
    if (const YamlNode* node = machine.find("gpus")) type.extras["gpus"] = number(*node, 0, most_gpus);
    type.price = real(*machine.find("price"), "price", 0, 1e9) * static_cast<double>(type.quantum) / millis_per_hour;
    return type;
  }

  void read_resources(const YamlNode& node, MachineType& type) const {
    for (const auto& [name, amount] : entries(node, "resources")) {
      if (name->text == "cores" || name->text == "memory" || name->text == "gpus") {
        refuse(place(*name), R"("{}" is a key of the machine itself. Move it out of "resources:".)", name->text);
      }
      if (name->text.empty() || name->text.find('=') != std::string::npos)
        refuse(place(*name), R"("{}" cannot name a resource. Use a word such as licence.)", name->text);
      type.extras[name->text] = number(*amount, 0, 1'000'000'000);
    }
  }

  double real(const YamlNode& node, std::string_view what, double least, double most) const {
    const std::string digits = text(node);
    double value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error == std::errc() && *end == '\0' && value >= least && value <= most) return value;
    refuse(place(node), R"("{}" cannot be a {}. Write a plain number from {} to {}, with a point for decimals.)",
           digits, what, least, os::with_commas(static_cast<std::uint64_t>(most)));
  }

  Millis millis(const YamlNode& node, Duration least) const {
    const Duration duration = parse(node, os::parse_duration);
    if (duration < least || duration > 366 * 24h) {
      refuse(place(node), R"("{}" does not fit here. Write a duration from {} to 366d.)", node.text,
             os::format_duration(least));
    }
    return std::chrono::ceil<std::chrono::milliseconds>(duration).count();
  }

  std::uint64_t memory(const YamlNode& node) const {
    const std::uint64_t bytes = parse(node, os::parse_size);
    if (bytes < MiB) refuse(place(node), R"(a memory of "{}" is less than 1M. Write a unit, as in 16G.)", node.text);
    return bytes;
  }

  double bandwidth(const YamlNode& node) const {
    const std::uint64_t per_second = parse(node, [](std::string_view rate) {
      if (rate.ends_with("/s")) rate.remove_suffix(2);
      if (rate.ends_with('b')) refuse(R"("{}" could mean bits. Write bytes a second, as in 100M.)", rate);
      return os::parse_size(rate);
    });
    if (per_second < 16 * KiB) {
      refuse(place(node), R"(a bandwidth of "{}" is less than 16K a second. Write a unit, as in 100M.)", node.text);
    }
    return static_cast<double>(per_second) / 1000;
  }
};

}  // namespace

Market parse_machines(std::string_view text, const std::string& file) {
  return MachinesReader(file).read(workflow::YamlTree(text, file).root());
}

std::string_view example_machines() {
  return
#include "embedded/machines.yaml.inc"
      ;
}

}  // namespace taskbag::planner
