#include <zlib.h>

#include <random>

#include "workflow/plain_yaml.h"
#include "workflows.h"

namespace taskbag::workflow {
namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

class Formats : public Workflow {
 protected:
  static Graph read(std::string_view text) { return read_workflow(write("flow", text)); }
  static Words replayed(std::string_view text) { return outline(draft_workflow(read(text), {}, 1)); }
};

std::string pegasus(std::string_view jobs) {
  return fmt::format(
      "pegasus: 5.0\njobs:\n{}\ntransformationCatalog:\n  transformations:\n"
      "  - {{name: echo, sites: [{{name: pool, pfn: /bin/echo}}]}}\n",
      jobs);
}

std::string trace(std::string_view tasks) { return fmt::format("{{\"workflow\": {{\"tasks\": [\n{}]}}}}", tasks); }

TEST_F(Formats, PegasusYamlKeepsScalarsAndSharesRecipes) {
  const std::string text = pegasus(R"(- {id: 010, name: echo, arguments: [1.10, no, "a  'b  c'"]}
- {id: 10, name: echo, profiles: {pegasus: {runtime: '0'}}}
jobDependencies: [{id: 010, children: [10, 10]}])");
  EXPECT_EQ(run_all(draft(text)), "1.10 no a b  c\n\n");
  EXPECT_THAT(outline(draft(text)), ElementsAre("010", "10 < 010"));
  const Graph graph = read(text);
  EXPECT_EQ(graph.recipes.size(), 1);
  EXPECT_EQ(graph.tasks[0].runtime, std::nullopt);
  EXPECT_EQ(graph.tasks[1].runtime, 0);
}

TEST_F(Formats, JobsBeforeAnAnchorAreReadOnce) {
  EXPECT_THAT(
      replayed(pegasus("- {id: a, name: echo}\n- &b {id: b, name: echo}\n- {id: c, name: x}\n- {<<: *b, id: d}")),
      ElementsAre("a", "b", "c", "d"));
}

TEST_F(Formats, ASubWorkflowSeesTheCatalogsThatItIsHanded) {
  write("inner.yml", "pegasus: 5.0\njobs: [{id: a, name: echo, arguments: [/x/y]}]");
  write("own.yml", "transformations: [{name: echo, sites: [{name: pool, pfn: /usr/bin/basename}]}]");
  EXPECT_EQ(run_all(draft(pegasus(R"(- {id: plain, type: pegasusWorkflow, file: inner.yml}
- {id: own, type: pegasusWorkflow, file: inner.yml, uses: [{lfn: own.yml, type: input, forPlanning: true}]})"))),
            "/x/y\ny\n");
}

TEST_F(Formats, AnUnsetVariableStopsARunButNotAPlan) {
  const std::string text = pegasus("# ${IN_A_COMMENT}\n- {id: a, name: echo, arguments: [${NOT_SET_HERE}, $HOME]}");
  EXPECT_THAT(replayed(text), ElementsAre("a"));
  EXPECT_THAT(refused(text), HasSubstr("line 4: the variable NOT_SET_HERE is not set"));
}

TEST_F(Formats, VariablesAreFilledInADaxAndInATextCatalog) {
  ::setenv("SET_HERE", "a<b", 1);
  write("tc.txt", R"(tr env { site local { pfn "/usr/bin/printenv" profile env "X" "x${SET_HERE}" } }
                     tr echo { site local { pfn "/bin/echo" } })");
  const std::string text = R"(<adag><!-- ${IN_A_COMMENT} -->
    <job id="a" name="echo"><argument>${SET_HERE} <file name="${SET_HERE}.txt"/></argument>
      <invoke when="all">mail ${NOT_SET_HERE}</invoke></job>
    <job id="b" name="env"><argument>X Y</argument><profile namespace="env" key="Y">y${SET_HERE}</profile></job></adag>)";
  const Draft job = draft(text);
  EXPECT_THAT(tasks_of(job)[0].step.command().argv(), ElementsAre("/bin/echo", "a<b", "a<b.txt"));
  EXPECT_THAT(tasks_of(job)[1].step.command().env(), ElementsAre("X=xa<b", "Y=ya<b"));
  ::unsetenv("SET_HERE");
  EXPECT_THAT(replayed(text), ElementsAre("a", "b"));
  EXPECT_THAT(refused(text), HasSubstr("line 2: the variable SET_HERE is not set"));
}

TEST_F(Formats, AProgramIsNotRunOutsideItsContainer) {
  write("transformations.yml", "transformations: [{name: ls, sites: [{name: pool, pfn: /bin/ls, container: old}]}]");
  const std::string text = pegasus("- {id: a, name: ls}");
  EXPECT_THAT(replayed(text), ElementsAre("a"));
  EXPECT_THAT(refused(text), HasSubstr(R"(in the container "old")"));
}

TEST_F(Formats, MistakesAndBombsAreRefusedWithTheirPlace) {
  std::string aliases = "x-0: &a0 [x, x, x, x]\n";
  for (int i = 1; i < 20; ++i) aliases += fmt::format("x-{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  const std::string deep(100'000, '[');
  const Cases cases{
      {pegasus("- {id: a, name: echo}\n- {id: a, name: echo}"), R"(line 4: the id "a" is repeated from line 3)"},
      {pegasus("- {id: a, name: echo}\njobDependencies:\n- {id: a, children: [b]}"),
       R"(line 5: no job has the id "b")"},
      {pegasus("- {id: a, name: echo}\n- {id: b, name: echo}\njobDependencies: [{id: b, children: [b]}]"),
       "line 4: the tasks form a cycle"},
      {pegasus("- {id: a, name: echo, uses: [{lfn: f, type: out}]}"), R"(line 3: "out" is no type of use)"},
      {pegasus("- {id: a, type: condorWorkflow, file: f}"), "HTCondor DAG"},
      {"pegasus: 5.0\njobs:\n- type: job\n", R"(line 3: this job has no "id")"},
      {"pegasus: 5.0\njobs:\n- {id: a, na", "is not valid YAML"},
      {"pegasus: 5.0\ntransformations: []", "is a catalog"},
      {"pegasus: 5.0\n" + aliases, "the aliases stand for more than 64M"},
      {"pegasus: 5.0\njobs: " + deep, "more than 64 deep"},
      {pegasus(fmt::format("- {{id: a, name: echo, stdin: {}}}\nreplicaCatalog: {{replicas: [{{lfn: '(a*)*(a*)*\\1b', "
                           "regex: true}}]}}",
                           std::string(200, 'a'))),
       "limit of effort"},
      {trace(R"({"name": "a"},)"
             "\n"
             R"({"name": "a"})"),
       R"(line 3: the id "a" is repeated from line 2)"},
      {trace(R"({"name": "a", "parents": ["b"]})"), R"(line 2: no task has the id "b", which "a" refers to)"},
      {trace(R"({"name": "a", "parents": "b"})"), R"(line 2: in tasks[0], "parents" must be a list)"},
      {trace(R"({"name": "a"}, {"name": "b", "runtime": "soon"})"), R"(in tasks[1], runtime is "soon")"},
      {trace(R"({"name": "a", "children": ["a"]})"), "line 2: the tasks form a cycle"},
      {trace(R"({"name": "a"})").substr(0, 32), "cut short"},
      {R"({"name": "other"})", "is not WfFormat"},
      {R"({"name": )" + deep, "more than 64 deep"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(refused(text), HasSubstr(message));
}

TEST_F(Formats, AGzipBombStopsEarly) {
  gzFile file = gzopen("bomb", "wb");
  const std::string block(MiB, ' ');
  for (int i = 0; i < 70; ++i) gzwrite(file, block.data(), block.size());
  gzclose(file);
  EXPECT_THAT(refusal([] { read_workflow("bomb"); }), HasSubstr("200 times its size"));
}

TEST_F(Formats, OldTracesGoByNameOnlyIfThatResolvesEveryReference) {
  EXPECT_THAT(replayed(trace(R"({"name": "steps", "id": "1"}, {"name": "b", "id": "2", "parents": ["steps"]})")),
              ElementsAre("steps", "b < steps"));
  EXPECT_THAT(replayed(trace(R"({"name": "a", "id": 1}, {"name": "b", "id": 2, "parents": [1]})")),
              ElementsAre("1", "2 < 1"));
}

TEST_F(Formats, ATracesPartsMayComeInAnyOrder) {
  const Graph graph = read(R"({"workflow": {
"execution": {"tasks": [{"runtimeInSeconds": 2.5e1, "coreCount": 4, "id": "\u00e9"}]},
"specification": {"files": [{"id": "f", "sizeInBytes": 30000000000}],
  "tasks": [{"inputFiles": ["f"], "id": "b", "parents": null}, {"outputFiles": ["f"], "id": "é"}]}}})");
  EXPECT_THAT(graph.edges, ElementsAre(Edge{0, 1}));
  EXPECT_EQ(graph.tasks[0].runtime, std::nullopt);
  EXPECT_EQ(graph.tasks[1].runtime, 25);
  EXPECT_EQ(graph.recipe(graph.tasks[1]).needs.at("cores"), 4);
  EXPECT_EQ(graph.tasks[1].uses.at(0).size, 30'000'000'000);
}

TEST_F(Formats, ALargeDaxIsNotCutInsideAComment) {
  std::string text = "<adag>\n";
  for (int i = 0; i < 3000; ++i) text += fmt::format("<!-- <job id='no'/> <job id='no'/> --><job id='{}'/>\n", i);
  EXPECT_EQ(read(text + "</adag>").tasks.size(), 3000);
  EXPECT_THAT(refused(text + "<job id='7'/></adag>"), HasSubstr(R"(line 3002: the id "7" is repeated from line 9)"));
  EXPECT_THAT(refused(text), HasSubstr("cut short"));
}

std::string dump(const YamlNode& node) {
  std::string text = fmt::format("({} <{}>", static_cast<int>(node.kind), node.text);
  for (const YamlNode* item : node.items) text += dump(*item);
  for (const auto& [key, value] : node.entries) text += dump(*key) + dump(*value);
  return text + ")";
}

TEST(PlainYaml, ReadsWhatLibfyamlReadsOrNothing) {
  const std::string sound =
      "a: b c # d\ne:\n- f: 'g'\n  h: [-i, \"j\", {k: l:m}]\n  n:\n  - - o#p\n-  q\nr:\n  s:\nt: {}\n";
  const std::string_view marks = " \n\t\r:-#,[]{}'\"&*?|x";
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int compared = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text = sound;
    for (int edit = 0; edit <= round % 3; ++edit) {
      const std::size_t where = random() % text.size();
      const std::size_t removed = random() % 2;
      text.replace(where, removed, 1, marks[random() % marks.size()]);
    }
    std::deque<YamlNode> nodes;
    std::size_t taken = 0;
    const YamlNode* plain = read_plain_yaml(text, {}, nodes, taken);
    if (plain == nullptr) continue;
    ++compared;
    std::string expected;
    ASSERT_EQ(refusal([&] { expected = dump(YamlTree(text, "file").root()); }), "(accepted)") << text;
    ASSERT_EQ(dump(*plain), expected) << text;
  }
  EXPECT_GT(compared, 300);
}

}  // namespace
}  // namespace taskbag::workflow
