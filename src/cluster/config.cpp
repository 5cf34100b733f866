#include "cluster/config.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <fmt/format.h>

#include <algorithm>

#include "cluster/certificates.h"
#include "net/access.h"
#include "taskbag/error.h"

namespace taskbag::cluster {

namespace fs = std::filesystem;
namespace json = boost::json;

namespace {

constexpr std::int64_t format = 1;

fs::path file_in(const fs::path& directory) { return directory / "cluster.json"; }

std::string text_of(const json::value& value) { return std::string(value.as_string()); }

json::object to_json(const pb::Node& node) { return {{"name", node.name()}, {"address", node.address()}}; }

json::array to_json(const Nodes& nodes) {
  json::array list;
  for (const pb::Node& node : nodes) list.push_back(to_json(node));
  return list;
}

json::object to_json(const etcd::Place& place) {
  return {{"urls", json::array(place.urls.begin(), place.urls.end())},
          {"prefix", place.prefix},
          {"quota", place.quota},
          {"ca", place.tls.authority.string()},
          {"cert", place.tls.certificate.string()},
          {"key", place.tls.key.string()}};
}

pb::Node node_from(const json::value& value) {
  return make_node(text_of(value.at("name")), net::Endpoint::parse(text_of(value.at("address"))).text());
}

Nodes nodes_from(const json::value& list) {
  Nodes nodes;
  std::ranges::transform(list.as_array(), std::back_inserter(nodes), node_from);
  return nodes;
}

etcd::Place place_from(const json::value& value) {
  etcd::Place place{.urls = {text_of(value.at("urls").at(0))},
                    .tls = {text_of(value.at("ca")), text_of(value.at("cert")), text_of(value.at("key"))},
                    .prefix = text_of(value.at("prefix")),
                    .quota = value.at("quota").to_number<std::uint64_t>()};
  const json::array& urls = value.at("urls").as_array();
  std::transform(urls.begin() + 1, urls.end(), std::back_inserter(place.urls), text_of);
  return place;
}

Config config_from(const json::object& all) {
  Config config{.nodes = nodes_from(all.at("nodes"))};
  if (all.contains("self")) config.self = node_from(all.at("self"));
  if (all.contains("etcd")) {
    config.external = place_from(all.at("etcd"));
  } else {
    config.token = text_of(all.at("token"));
    config.founders = nodes_from(all.at("founders"));
  }
  return config;
}

}  // namespace

std::vector<std::string> Config::etcd_urls(const Nodes& present) const {
  if (external) return external->urls;
  std::vector<std::string> urls;
  for (const pb::Node& node : present) {
    urls.insert(is_same(node, self) ? urls.begin() : urls.end(), member_url(node, Port::client));
  }
  return urls;
}

etcd::Place Config::place() const {
  return external.value_or(etcd::Place{.urls = etcd_urls(nodes), .tls = tls_files(directory), .quota = member_quota});
}

bool has_config(const fs::path& directory) {
  std::error_code ignored;
  return fs::exists(file_in(directory), ignored);
}

Config read_config(const fs::path& directory) {
  const std::string file = file_in(directory).string();
  if (!has_config(directory)) {
    throw Error(ErrorCode::bad_input,
                fmt::format("There is no cluster in {}. Name its directory with --dir, or make one with: taskbag "
                            "cluster init HOST:PORT...",
                            directory.string()));
  }
  const std::string text = os::read_file(file);
  std::string problem = "is damaged. Restore it, or make the directory anew with: taskbag cluster replace NODE";
  try {
    const json::value all = json::parse(text);
    if (all.at("format").as_int64() == format) {
      Config config = config_from(all.as_object());
      config.directory = directory;
      if (!config.nodes.empty()) return config;
    } else {
      problem = "is in a format that this taskbag does not know. Upgrade it.";
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): Boost's words for a missing field help nobody.
  }
  throw Error(ErrorCode::bad_input, fmt::format("{} {}", file, problem));
}

void write_config(const Config& config) {
  json::object all{{"format", format}, {"nodes", to_json(config.nodes)}};
  if (!config.is_root()) all["self"] = to_json(config.self);
  if (config.external) {
    all["etcd"] = to_json(*config.external);
  } else {
    all["token"] = config.token;
    all["founders"] = to_json(config.founders);
  }
  os::replace_file(file_in(config.directory), json::serialize(all) + '\n');
}

void record_nodes(Config& config, const Nodes& nodes) {
  if (nodes.empty() || std::ranges::equal(nodes, config.nodes, is_same)) return;
  net::Access access = net::read_access(net::access_path(config.directory));
  access.addresses = addresses_of(nodes);
  net::write_access(config.directory, access);
  config.nodes = nodes;
  write_config(config);
}

pb::Node make_node(const std::string& name, const std::string& address) {
  pb::Node node;
  node.set_name(name);
  node.set_address(address);
  return node;
}

bool is_same(const pb::Node& one, const pb::Node& other) {
  return one.name() == other.name() && one.address() == other.address();
}

bool includes(const Nodes& nodes, const pb::Node& node) {
  return std::ranges::any_of(nodes, [&](const pb::Node& other) { return is_same(node, other); });
}

pb::Node find_node(const Nodes& nodes, std::string_view name) {
  std::vector<std::string> names;
  for (const pb::Node& node : nodes) {
    if (node.name() == name || node.address() == name) return node;
    names.push_back(node.name());
  }
  throw Error(ErrorCode::unknown_name,
              fmt::format(R"(The cluster has no node "{}". Its nodes are: {}.)", name, fmt::join(names, ", ")));
}

std::vector<std::string> addresses_of(const Nodes& nodes) {
  std::vector<std::string> addresses;
  for (const pb::Node& node : nodes) addresses.push_back(node.address());
  return addresses;
}

net::Endpoint member_endpoint(const pb::Node& node, Port port) {
  net::Endpoint endpoint = net::Endpoint::parse(node.address());
  endpoint.port += static_cast<std::uint16_t>(port);
  return endpoint;
}

std::string member_url(const pb::Node& node, Port port) { return "https://" + member_endpoint(node, port).text(); }

}  // namespace taskbag::cluster
