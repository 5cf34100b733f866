#include "workflow/input_file.h"
#include "workflow/pegasus/builder.h"
#include "workflow/pegasus/variables.h"
#include "workflow/spelling.h"
#include "workflow/yaml_fields.h"

namespace taskbag::workflow::pegasus {

namespace {

namespace fs = std::filesystem;
using Kind = YamlNode::Kind;

// Reads what workflows and catalogs have in common. A key that is absent or null is empty.
class Fields : public YamlFields {
 public:
  explicit Fields(const fs::path& file) : YamlFields(file), folder_(directory_of(file)) {}

  std::string_view scalar(const YamlNode& node) const {
    if (node.kind == Kind::list || node.kind == Kind::map) {
      refuse(place(node), R"(a single value belongs here. Write one, in quotes if it holds ": " or braces.)");
    }
    if (node.text.find('\0') != std::string::npos) refuse(place(node), "no command can carry a NUL byte. Remove it.");
    return node.text;
  }
  std::string field(const YamlNode& map, std::string_view key) const { return std::string(scalar(child(map, key))); }

  std::string required(const YamlNode& map, std::string_view key, std::string_view owner) const {
    std::string value = field(map, key);
    if (value.empty())
      refuse(place(map), R"(this {} has no "{}". Add it, or see if the file is cut short.)", owner, key);
    return value;
  }

  static const YamlNode& child(const YamlNode& map, std::string_view key) {
    static const YamlNode nothing;
    const YamlNode* found = map.find(key);
    return found != nullptr ? *found : nothing;
  }

  const std::vector<const YamlNode*>& list(const YamlNode& node, std::string_view key) const {
    if (node.kind != Kind::list && !is_null(node)) {
      refuse(place(node), R"("{}" must be a list. Write each item below it, after "- ".)", key);
    }
    return node.items;
  }
  const std::vector<const YamlNode*>& list_in(const YamlNode& map, std::string_view key) const {
    return list(child(map, key), key);
  }

  static bool is_null(const YamlNode& node) {
    return node.kind == Kind::empty || node.text == "null" || node.text == "~";
  }
  static bool is_true(const YamlNode& node) {
    const std::string word = fold_case(node.text);
    return word == "true" || word == "yes" || word == "on";
  }

  void read_profiles(const YamlNode& node, Profiles& profiles) const {
    if (is_null(node)) return;
    for (const auto& [space, settings] : entries(node, "profiles")) {
      if (is_null(*settings)) continue;
      for (const auto& [key, value] : entries(*settings, space->text)) {
        if (value->kind == Kind::scalar) set_profile(profiles, space->text, scalar(*key), scalar(*value));
      }
    }
  }

  void read_programs(const YamlNode& owner, Catalog& catalog) const {
    for (const YamlNode* entry : list_in(owner, "transformations")) {
      const Transformation name{field(*entry, "namespace"), required(*entry, "name", "transformation"),
                                field(*entry, "version")};
      for (const YamlNode* site : list_in(*entry, "sites")) {
        Location location = read_location(*site, "name");
        location.installed = fold_case(field(*site, "type")) != "stageable";
        location.container = field(*site, "container");
        read_profiles(child(*entry, "profiles"), location.profiles);
        read_profiles(child(*site, "profiles"), location.profiles);
        catalog.programs[name].push_back(std::move(location));
      }
      for (const YamlNode* other : list_in(*entry, "requires")) {
        catalog.requirements[name].push_back(
            {.name = parse_label(scalar(*other)), .use = {.reads = true}, .is_program = true});
      }
    }
  }

  void read_replica(const YamlNode& entry, Catalog& catalog) const {
    const std::string name = required(entry, "lfn", "replica");
    std::vector<Location> locations;
    if (entry.find("pfn") != nullptr) locations.push_back(read_location(entry, "site"));
    for (const YamlNode* pfn : list_in(entry, "pfns")) locations.push_back(read_location(*pfn, "site"));
    if (is_true(child(entry, "regex"))) {
      at(place(entry), [&] { catalog.patterns.emplace_back(name, std::move(locations)); });
      return;
    }
    std::ranges::move(locations, std::back_inserter(catalog.replicas[name]));
    if (const auto size = size_from_metadata(child(child(entry, "metadata"), "size").text)) {
      catalog.sizes.emplace(name, *size);
    }
  }

 private:
  Location read_location(const YamlNode& node, std::string_view site_key) const {
    const std::string site = field(node, site_key);
    return {.site = site.empty() ? "local" : site, .address = resolve_address(required(node, "pfn", "entry"), folder_)};
  }

  fs::path folder_;
};

class WorkflowReader : Fields {
 public:
  explicit WorkflowReader(Builder& builder) : Fields(builder.file()), builder_(builder) {}

  void read(std::string_view text) {
    const LongLists lists{{"jobs", "jobDependencies"}, [&](std::string_view key, const YamlNode& item) {
                            key == "jobs" ? read_job(item) : read_edges(item);
                          }};
    const YamlTree tree(text, builder_.file(), lists);
    const YamlNode& root = tree.root();
    if (child(root, "jobs").kind == Kind::empty) {
      refuse(place(root), R"(there are no "jobs", so this is a catalog or is cut short. Name a whole workflow.)");
    }
    for (const std::string_view key : lists.keys) {
      for (const YamlNode* item : list_in(root, key)) lists.take(key, *item);
    }
    read_profiles(child(root, "profiles"), builder_.profiles());
    read_programs(child(root, "transformationCatalog"), builder_.catalog());
    for (const YamlNode* entry : list_in(child(root, "replicaCatalog"), "replicas")) {
      read_replica(*entry, builder_.catalog());
    }
  }

 private:
  JobType job_type(const YamlNode& node) const {
    const std::string_view type = scalar(node);
    if (type.empty() || type == "job") return JobType::program;
    if (type == "pegasusWorkflow" || type == "dax") return JobType::sub_workflow;
    if (type == "condorWorkflow" || type == "dag") return JobType::condor_dag;
    refuse(place(node), R"("{:.80}" is no type of job. Write job, pegasusWorkflow or condorWorkflow.)", type);
  }

  void read_job(const YamlNode& node) {
    job_.clear();
    job_.line = node.line;
    job_.id = required(node, "id", "job");
    job_.type = job_type(child(node, "type"));
    job_.name = {field(node, "namespace"), required(node, job_.type == JobType::program ? "name" : "file", "job"),
                 field(node, "version")};
    for (const auto& [name, value] : node.entries) {
      const std::string_view key = name->text;
      if (key == "arguments" && !is_null(*value)) {
        if (value->kind != Kind::list) job_.arguments = scalar(*value);
        for (const YamlNode* item : value->items) {
          const YamlNode* file = item->kind == Kind::map ? item->find("lfn") : nullptr;
          job_.arguments.append(scalar(file != nullptr ? *file : *item)).push_back(' ');
        }
      } else if (key == "uses") {
        for (const YamlNode* item : list(*value, key)) read_use(*item, job_.mentions.emplace_back());
      } else if (key == "profiles") {
        read_profiles(*value, job_.profiles);
      } else if (key.starts_with("std") && !is_null(*value)) {
        job_.redirect(key, scalar(*value));
      }
    }
    try {
      builder_.add_job(job_);
    } catch (const Error& error) {
      refuse(place(node), "{}", error.what());
    }
  }

  void read_use(const YamlNode& node, Mention& mention) {
    mention.name.name = required(node, "lfn", "use");
    Use& use = mention.use;
    for (const auto& [name, value] : node.entries) {
      const std::string_view key = name->text;
      if (key == "type" && !set_link(use, scalar(*value))) {
        refuse(place(*value), R"("{:.80}" is no type of use. Write input, output, inout or checkpoint.)", value->text);
      }
      if (key == "optional" && is_true(*value)) use.optional = true;
      if (key == "stageOut") use.transfer = is_true(*value);
      if (key == "forPlanning") mention.for_planning = is_true(*value);
      if (key == "executable") mention.is_program = is_true(*value);
      if (key == "namespace") mention.name.space = scalar(*value);
      if (key == "version") mention.name.version = scalar(*value);
      if (key == "metadata" && !use.size) use.size = size_from_metadata(child(*value, "size").text);
      if (key == "size" && !is_null(*value)) {
        use.size = builder_.amounts().size(parse(*value, [](auto& size) { return parse_number(size, "size"); }));
      }
    }
  }

  void read_edges(const YamlNode& node) {
    builder_.edges().start(required(node, "id", "dependency"), node.line);
    for (const YamlNode* item : list_in(node, "children")) builder_.edges().add_child(scalar(*item), item->line);
  }

  Builder& builder_;
  Job job_;
};

}  // namespace

void read_yaml(std::string& text, Builder& builder) {
  if (std::string unset = fill_yaml_variables(text, builder.file()); !unset.empty()) {
    builder.forbid_running(std::move(unset));
  }
  WorkflowReader(builder).read(text);
}

void read_yaml_catalog(const fs::path& file, Catalog& catalog) {
  std::string text = read_text(file);
  if (const std::string unset = fill_yaml_variables(text, file); !unset.empty()) refuse("{}", unset);
  const Fields fields(file);
  const LongLists lists{{"replicas"},
                        [&](std::string_view, const YamlNode& item) { fields.read_replica(item, catalog); }};
  const YamlTree tree(text, file, lists);
  for (const YamlNode* entry : fields.list_in(tree.root(), "replicas")) fields.read_replica(*entry, catalog);
  fields.read_programs(tree.root(), catalog);
}

}  // namespace taskbag::workflow::pegasus
