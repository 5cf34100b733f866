#include <cstring>
#include <utility>

#include "workflow/pegasus/builder.h"
#include "workflow/pegasus/variables.h"
#include "workflow/spelling.h"
#include "workflow/xml_file.h"

namespace taskbag::workflow::pegasus {

namespace {

using Node = pugi::xml_node;

std::string_view file_name(Node node) {
  const pugi::xml_attribute file = node.attribute("file");
  return file.empty() ? attribute(node, "name") : file.value();
}

Transformation transformation(Node node) {
  return {node.attribute("namespace").value(), std::string(file_name(node)), node.attribute("version").value()};
}

void read_profile(Node node, Profiles& profiles) {
  set_profile(profiles, attribute(node, "namespace"), attribute(node, "key"), node.text().get());
}

Profiles profiles_of(Node node) {
  Profiles profiles;
  for (const Node child : node) {
    if (local_name(child) == "profile") read_profile(child, profiles);
  }
  return profiles;
}

class DaxReader {
 public:
  DaxReader(std::string_view text, Builder& builder)
      : xml_(builder.file(), text, {"<job", "<child", "<file"}),
        builder_(builder),
        has_variables_(text.find("${") != std::string_view::npos) {}

  void read() {
    while (xml_.next_slice()) {
      const Node root = xml_.root();
      if (local_name(root) != "adag") {
        refuse(xml_.place(root), "the root element is <{}>, so this is not a DAX, whose root is <adag>.", root.name());
      }
      for (const Node node : root) {
        try {
          if (has_variables_) fill_in(node);
          if (node.type() == pugi::node_element) read_element(node);
        } catch (const Error& error) {
          refuse(xml_.place(node), "{}", error.what());
        }
      }
    }
  }

 private:
  // Of one of the root's children. Addresses are left to resolve_address(): only a run that uses one needs its
  // variables.
  void fill_in(Node element) {
    std::string unset;
    const auto fill = [&](auto holder) {
      if (std::strstr(holder.value(), "${") != nullptr) holder.set_value(fill_variables(holder.value(), unset).c_str());
    };
    const auto fill_node = [&](Node node) {
      if (node.type() != pugi::node_element) fill(node);
      for (const pugi::xml_attribute field : node.attributes()) {
        if (local_name(node) != "pfn") fill(field);
      }
      return false;
    };
    const auto is_unused = [](Node node) { return local_name(node) == "invoke" || local_name(node) == "metadata"; };
    const Place place = xml_.place(element);
    if (is_unused(element)) return;
    fill_node(element);
    element.find_node([&](Node node) { return !is_unused(node.parent()) && fill_node(node); });
    if (unset.empty() || std::exchange(lacks_variable_, true)) return;
    builder_.forbid_running(
        fmt::format("{}, line {}: the variable {} is not set. Export it.", place.file, place.line, unset));
  }

  void read_element(Node node) {
    const std::string_view tag = local_name(node);
    Catalog& catalog = builder_.catalog();
    if (tag == "job") read_job(node, JobType::program);
    if (tag == "dax") read_job(node, JobType::sub_workflow);
    if (tag == "dag") read_job(node, JobType::condor_dag);
    if (tag == "child") read_edges(node);
    if (tag == "profile") read_profile(node, builder_.profiles());
    if (tag == "executable") add_locations(node, catalog.programs[transformation(node)]);
    if (tag == "transformation") read_requirements(node, catalog.requirements[transformation(node)]);
    if (tag == "file") {
      add_locations(node, catalog.replicas[std::string(file_name(node))]);
      if (const auto size = size_of(node)) catalog.sizes.emplace(file_name(node), *size);
    }
  }

  void add_locations(Node entry, std::vector<Location>& locations) const {
    for (const Node pfn : entry) {
      if (local_name(pfn) != "pfn") continue;
      locations.push_back({.site = pfn.attribute("site").as_string("local"),
                           .address = resolve_address(attribute(pfn, "url"), builder_.folder()),
                           .installed = entry.attribute("installed").as_bool(true),
                           .profiles = overlay(profiles_of(entry), profiles_of(pfn))});
    }
  }

  void read_requirements(Node entry, std::vector<Mention>& mentions) {
    for (const Node node : entry) {
      if (local_name(node) == "uses") mentions.push_back(read_use(node, true));
    }
  }

  void read_job(Node node, JobType type) {
    job_.clear();
    job_.type = type;
    job_.id = attribute(node, "id");
    job_.name = transformation(node);
    job_.line = xml_.line(node);
    for (const Node child : node) {
      if (child.type() != pugi::node_element) continue;
      const std::string_view tag = local_name(child);
      if (tag == "uses") {
        job_.mentions.push_back(read_use(child, false));
      } else if (tag == "profile") {
        read_profile(child, job_.profiles);
      } else if (tag == "argument") {
        for (const Node piece : child) {
          job_.arguments += piece.type() == pugi::node_element ? file_name(piece) : piece.value();
        }
        job_.arguments += ' ';
      } else {
        job_.redirect(tag, file_name(child));
      }
    }
    if (const auto cores = attribute(node, "cores"); !cores.empty())
      set_profile(job_.profiles, "pegasus", "cores", cores);
    if (const auto runtime = attribute(node, "runtime"); !runtime.empty())
      job_.runtime = parse_number(runtime, "runtime");
    builder_.add_job(job_);
  }

  // What a program requires is an input, and a program too unless it says otherwise.
  Mention read_use(Node node, bool is_required) {
    Mention mention{.is_program = is_required};
    std::string_view link;
    for (const pugi::xml_attribute field : node.attributes()) {
      const std::string_view name = field.name();
      if (name == "file" || (name == "name" && mention.name.name.empty())) mention.name.name = field.value();
      if (name == "namespace") mention.name.space = field.value();
      if (name == "version") mention.name.version = field.value();
      if (name == "link") link = field.value();
      if (name == "optional") mention.use.optional = field.as_bool();
      if (name == "transfer" && std::string_view(field.value()) == "false") mention.use.transfer = false;
      if (name == "dontTransfer" && field.as_bool()) mention.use.transfer = false;
      if (name == "executable") mention.is_program = field.as_bool();
      if (name == "type" && std::string_view(field.value()) == "executable") mention.is_program = true;
    }
    set_link(mention.use, link.empty() && (is_required || mention.is_program) ? "input" : link);
    mention.use.size = size_of(node);
    return mention;
  }

  std::optional<std::uint64_t> size_of(Node node) {
    if (const std::string_view size = trim(attribute(node, "size")); !size.empty()) {
      return builder_.amounts().size(parse_number(size, "size"));
    }
    for (const Node child : node) {
      if (local_name(child) == "metadata" && attribute(child, "key") == "size") {
        return size_from_metadata(child.text().get());
      }
    }
    return std::nullopt;
  }

  void read_edges(Node child) {
    builder_.edges().start(attribute(child, "ref"), xml_.line(child));
    for (const Node parent : child) {
      if (local_name(parent) == "parent") builder_.edges().add_parent(attribute(parent, "ref"), xml_.line(parent));
    }
  }

  XmlFile xml_;
  Builder& builder_;
  bool has_variables_;
  bool lacks_variable_ = false;
  Job job_;
};

}  // namespace

void read_dax(std::string_view text, Builder& builder) { DaxReader(text, builder).read(); }

}  // namespace taskbag::workflow::pegasus
