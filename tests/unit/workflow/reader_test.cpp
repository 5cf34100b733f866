#include "workflow/reader.h"

#include <boost/property_tree/json_parser.hpp>
#include <zlib.h>

#include "workflow/input_file.h"
#include "workflows.h"

namespace taskbag::workflow {
namespace {

namespace fs = std::filesystem;

using Yaml = Workflow;

TEST_F(Yaml, AStepThatReadsADirectoryWaitsForThoseThatWriteInsideIt) {
  EXPECT_THAT(outline(draft(R"(steps:
  pack: {inputs: out/, run: x}
  deep: {outputs: out/a/b, run: x}
  beside: {outputs: out2/a, run: x}
  index: {inputs: out, outputs: out/index, after: deep, run: x}
  stamp: {outputs: out/packed, after: pack, run: x})")),
              ElementsAre("pack < deep index", "deep", "beside", "index < deep", "stamp < pack"));
}

TEST_F(Yaml, WhatComesWithPastedTextIsNamed) {
  EXPECT_THAT(refused("```yaml\nsteps: {a: {run: x}}\n```\n"), HasSubstr("Markdown fence"));
  EXPECT_THAT(refused("steps:\n  a:\n    cores:\u00a01\n    run: x\n"), HasSubstr("no-break space"));
}

TEST_F(Yaml, TheExampleCountsWordsInItsOwnDirectory) {
  fs::copy(TASKBAG_SOURCE_DIR "/examples/word-count", "copy", fs::copy_options::recursive);
  fs::remove_all("copy/out");
  const Draft job = draft_workflow(read_workflow("copy/word-count.yaml"), {}, std::nullopt);
  EXPECT_EQ(job.spec.name(), "word-count");
  EXPECT_THAT(words(job.spec.columns()), ElementsAre("text"));
  EXPECT_EQ(outline(job).at(4), "count[text=orchard] < split[text=orchard]");
  EXPECT_EQ(outline(job).at(6), "top < split[text=harbour] split[text=orchard] split[text=railway]");
  EXPECT_EQ(tasks_of(job).at(4).step.params(0).value(), "orchard");
  EXPECT_THAT(run_all(job), testing::ContainsRegex("^ +[0-9]+ the\n +[0-9]+ and\n"));
  EXPECT_TRUE(fs::exists("copy/out/top.txt"));
}

TEST_F(Yaml, FanInRunsOnceForAnyNumberOfValues) {
  for (const int count : {0, 1, 20'000}) {
    const auto tasks = tasks_of(draft(fmt::format(R"(
params: {{n: 1..{}}}
steps:
  map: {{for_each: n, outputs: "out/{{n}} x", run: "true"}}
  reduce: {{inputs: "./out//{{n}} x", outputs: sum, run: "printf '%s\\n' {{outputs}} {{inputs}} | wc -l"}})",
                                                  count)));
    ASSERT_EQ(tasks.size(), count + 1);
    EXPECT_EQ(tasks.back().parents.size(), count);
    EXPECT_EQ(run(tasks.back().step.command()), fmt::format("{}\n", count + 1));
  }
}

TEST_F(Yaml, FanInCanCoverOneParameterOfTwo) {
  EXPECT_THAT(outline(draft(R"(
params: {a: [1, 2], b: ["x,y", z]}
steps:
  sum: {for_each: a, inputs: "{a}{b}", run: x}
  make: {for_each: [a, b], outputs: "{a}{b}", run: x})"))
                  .at(1),
              R"(sum[a=2] < make[a=2,b=x\,y] make[a=2,b=z])");
}

TEST_F(Yaml, ValuesStayText) {
  const Draft job = draft(R"(
params:
  v: [010, 1.10, no, "$(echo a)  *"]
  unit: mm
steps:
  show:
    for_each: v
    env:
      V: {v}
    run: printf '%s|' {v}{unit})");
  EXPECT_EQ(run_all(job), "010mm|1.10mm|nomm|$(echo a)  *mm|");
  EXPECT_THAT(words(tasks_of(job).at(1).step.command().env()), ElementsAre("V=1.10"));
}

TEST_F(Yaml, AListIsAnArgvAndAScriptStopsAtItsFirstFailure) {
  write("a b", "");
  const auto tasks = tasks_of(draft(R"(
steps:
  list: {inputs: [a b, flow], outputs: o, run: [cat, {inputs}, "-o{outputs}", $HOME]}
  script: {run: "echo 1\nfalse\necho 2"})"));
  EXPECT_THAT(words(tasks.at(0).step.command().argv()), ElementsAre("cat", "a b", "flow", "-oo", "$HOME"));
  EXPECT_EQ(run(tasks.at(1).step.command()), "1\nexit 1");
}

TEST_F(Yaml, AfterOrdersStepsEvenThroughOneWithoutTasks) {
  EXPECT_THAT(outline(draft(R"(
params: {none: [], two: [1, 2]}
steps:
  a: {for_each: two, run: x}
  b: {for_each: none, after: a, run: x}
  c: {after: [b], run: x})")),
              ElementsAre("a[two=1]", "a[two=2]", "c < a[two=1] a[two=2]"));
}

TEST_F(Yaml, AStepBeatsTheDefaultsAndReplayIgnoresItsNeeds) {
  const Graph graph = read_workflow(write("flow", R"(
x-big: &big {cores: 4, memory: 1K, gpus: 0, resources: {licence: 1}, retries: 0, timeout: 1m}
steps:
  a: {<<: *big, run: x, runtime: 2m, outputs: o}
  b: {run: x}
  c: {<<: *big, run: y})"));
  pb::Policy defaults;
  defaults.set_retries(3);
  defaults.add_needs()->set_name("gpus");
  defaults.mutable_needs(0)->set_amount(2);
  const Draft job = draft_workflow(graph, defaults, std::nullopt);
  EXPECT_EQ(job.spec.policies_size(), 2);
  EXPECT_EQ(describe(tasks_of(job).at(2).policy), "cores=4 licence=1 memory=1024 retries=0 timeout=60");
  EXPECT_EQ(describe(tasks_of(job).at(1).policy), "cores=1 gpus=2 retries=3 timeout=0");

  const Draft replay = draft_workflow(graph, defaults, 0.5);
  pb::Command sleep;
  sleep.set_sleep(60'000'000);
  EXPECT_EQ(tasks_of(replay).at(0).step.command().SerializeAsString(), sleep.SerializeAsString());
  EXPECT_EQ(describe(tasks_of(replay).at(0).policy), "cores=1 retries=3 timeout=0");
  EXPECT_THAT(replay.warnings, ElementsAre(HasSubstr("no runtime for 2 tasks")));
}

TEST_F(Yaml, MistakesAreRefusedWithTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"    input: x", R"(line 5: a step has no key "input". Did you mean "inputs"?)"},
      {"    run: y", R"(line 5: "run" is repeated from line 4)"},
      {"    for_each: boook", R"(line 5: there is no parameter "boook" under "params:". Did you mean "book"?)"},
      {"    after: frist", R"(line 5: there is no step "frist". Did you mean "first"?)"},
      {"    outputs: x{boko}", R"(line 5: the workflow has no parameter "boko". Did you mean "book"?)"},
      {"    cores: 0", R"(line 5: "0" does not fit)"},
      {"    timeout: soon", R"(line 5: "soon" is not a duration)"},
      {"    inputs: [in/{book}.txt]", "line 5: this is not valid YAML"},
      {"    for_each: book\n    outputs: o", R"(line 6: both first[book=a] and first[book=b] write "o")"},
      {"    outputs: o\n  b: {run: x, outputs: ./o}", R"(line 6: both first and b write "o")"},
      {"    outputs: o\n    inputs: o", "line 3: first has \"o\" as both"},
      {"    outputs: o\n    after: b\n  b: {run: x, inputs: o}", "cycle: first waits for b waits for first."},
      {"    outputs: words\n  b:\n    run: x\n    inputs: wrods",
       R"(line 8: b reads "wrods", which does not exist and which no task makes. Did you mean "words"?)"},
      {"  b:\n    run: echo {book}", "line 6: b does not fan out over {book}"},
      {"  b:\n    run: echo `cat {inputs}`", "line 6: The shell would not keep {inputs}"},
      {"  b:\n    cores: 1", "line 5: b has no command"},
      {"# caf\xE9\n  b: {run: x}", "line 5: this is not UTF-8"},
      {"---\nsteps: {}", "line 6: a second document"},
  };
  for (const auto& [rest, message] : cases) {
    EXPECT_THAT(refused("params: {book: [a, b]}\nsteps:\n  first:\n    run: x\n" + rest + "\n"), HasSubstr(message));
  }
  EXPECT_THAT(refused(""), HasSubstr("not a workflow"));
}

TEST_F(Yaml, SmallFilesThatWouldGrowHugeMeetALimit) {
  std::string aliases = "x-0: &a0 [x, x]\n";
  for (int i = 1; i < 40; ++i) aliases += fmt::format("x-{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
  EXPECT_THAT(refused(aliases), HasSubstr("aliases stand for more than 64M"));
  EXPECT_THAT(refused("steps: &a {b: *a}"), HasSubstr("before any complete &a"));
  EXPECT_THAT(refused("steps: " + std::string(100, '[') + std::string(100, ']')), HasSubstr("64 deep"));
  const std::string wide = "params: {a: 1..20000, b: 1..20000}\nsteps:\n  s: {run: x, ";
  EXPECT_THAT(refused(wide + "for_each: [a, b]}"), HasSubstr("20,000,000 tasks"));
  EXPECT_THAT(refused(wide + "for_each: a, inputs: 'in/{b}'}"), HasSubstr("more than 1G"));
  EXPECT_THAT(refused(wide + "for_each: a, after: s}"), HasSubstr("edges"));
}

TEST_F(Workflow, APathMayBeVeryDeep) {
  constexpr TaskIndex depth = 200'000;
  Graph graph{.recipes = {Recipe()}, .tasks = std::vector<Task>(depth, Task{.id = "t", .runtime = 1})};
  for (TaskIndex task = 1; task < depth; ++task) graph.edges.push_back({task - 1, task});
  EXPECT_EQ(critical_path(graph), depth);
  graph.edges.push_back({depth - 1, 0});
  EXPECT_THAT(refusal([&] { run_order(graph); }), HasSubstr("199988 more"));
}

TEST_F(Workflow, GzipIsUnpackedUpToALimit) {
  gzFile file = gzopen("flow.yaml.gz", "wb");
  gzputs(file, ("steps: {a: {run: x}}\n#" + std::string(MiB, ' ')).c_str());
  gzclose(file);
  EXPECT_EQ(read_workflow("flow.yaml.gz").name, "flow");
  EXPECT_THAT(refusal([] { read_bytes("flow.yaml.gz", MiB); }), HasSubstr("more than 1M"));
  fs::resize_file("flow.yaml.gz", 100);
  EXPECT_THAT(refusal([] { read_workflow("flow.yaml.gz"); }), HasSubstr("cut short"));
}

using Dax = Workflow;

std::string dax(std::string_view body) {
  return fmt::format(R"(<adag><executable name="cat"><pfn url="file:///bin/cat" site="pool"/></executable>
{}</adag>)",
                     body);
}

std::string reader_of(std::string_view file, std::string_view link = "input") {
  return fmt::format(R"(<job id="{0}" name="cat"><argument>{0}</argument><uses name="{0}" link="{1}"/></job>)", file,
                     link);
}

TEST_F(Dax, AJobBecomesACommandByItsCatalogAndProfiles) {
  write("in/tc.txt", R"(# Programs
tr ns::tool:1.0 { profile env "A" "catalog"
  site far { pfn "/far/tool" } site local { pfn "bin/tool" profile condor "request_memory" "2" } })");
  write("in/in", "");
  const Graph graph =
      read_workflow(write("in/flow", R"(<p:adag xmlns:p="x"><p:profile namespace="env" key="B">flow</p:profile>
<p:job id="1" namespace="ns" name="tool" version="1.0">
  <p:argument>-i<p:file name="a"/>,<p:filename file="b"/> <p:file name="c"/>
    'x  y' P=&quot;{z}&quot; ""</p:argument>
  <p:profile namespace="env" key="A">job</p:profile><p:profile namespace="dagman" key="RETRY">2</p:profile>
  <p:profile namespace="condor" key="request_cpus">8</p:profile><p:profile namespace="pegasus" key="cores">3</p:profile>
  <p:profile namespace="globus" key="maxwalltime">2</p:profile>
  <p:stdin name="in"/><p:stdout file="out"/><p:uses name="out" link="output"/>
  <p:uses name="maybe" link="input" optional="true"/>
</p:job></p:adag>)"));
  const Drafted task = tasks_of(draft_workflow(graph, {}, std::nullopt)).at(0);
  const pb::Command& command = task.step.command();
  EXPECT_THAT(words(command.argv()),
              ElementsAre(fs::current_path() / "in/bin/tool", "-ia,b", "c", "x  y", "P={z}", ""));
  EXPECT_THAT(words(command.env()), ElementsAre("A=catalog", "B=flow"));
  EXPECT_EQ(command.stdin_file() + ">" + command.stdout_file(), "in>out");
  EXPECT_THAT(words(command.inputs()), ElementsAre("in"));
  EXPECT_THAT(words(command.outputs()), ElementsAre("out"));
  EXPECT_EQ(describe(task.policy), "cores=3 memory=2097152 retries=2 timeout=120");
  const Draft far = draft_workflow(read_workflow("in/flow", {.site = "far"}), {}, std::nullopt);
  EXPECT_EQ(tasks_of(far).at(0).step.command().argv(0), "/far/tool");
}

TEST_F(Dax, WritersOfOneFileExcludeEachOtherAndImplyNoEdge) {
  const Graph graph = read_workflow(write("flow", dax(R"(
<job id="a" name="cat"><uses file="f" link="output" size="1"/></job>
<job id="b" name="cat"><uses file="f" link="output" size="30000000000"/></job>
<job id="c" name="cat"><uses file="f" link="input" size="40000000000"/></job>)")));
  EXPECT_EQ(graph.tasks[1].uses.at(0).size, 30'000'000'000);
  const Draft job = draft_workflow(graph, {}, std::nullopt);
  EXPECT_THAT(outline(job), ElementsAre("a", "b", "c"));
  EXPECT_TRUE(tasks_of(job).at(1).policy.exclusive());
  EXPECT_FALSE(tasks_of(job).at(2).policy.exclusive());
  EXPECT_THAT(job.warnings, ElementsAre(HasSubstr(R"(several tasks write "f")")));
  EXPECT_FALSE(tasks_of(draft_workflow(graph, {}, 1)).at(1).policy.exclusive());
}

TEST_F(Dax, InputsFromElsewhereAreUsableAfterStaging) {
  write("data/1", "replica ");
  write("in/d/b", "beside ");
  write("in/c", "not this");
  write("given/c", "given ");
  write("in/e", "edited");
  write("in/flow", dax(R"(<file name="a"><pfn url="../data/1"/></file>)" + reader_of("a") + reader_of("d/b") +
                       reader_of("c") + reader_of("e", "inout")));
  const auto make = [] { return draft_workflow(read_workflow("in/flow", {.input_directory = "given"}), {}, {}); };
  const Draft job = make();
  EXPECT_FALSE(fs::exists("a"));
  EXPECT_EQ(run_all(job), "replica beside given edited");
  EXPECT_FALSE(fs::is_symlink("e"));
  EXPECT_THAT(make().staged_inputs, IsEmpty());

  fs::remove("a");
  write("a", "precious");
  EXPECT_THAT(refusal(make), HasSubstr("is in the way"));
  EXPECT_THAT(refusal([&] { stage_inputs(job.staged_inputs); }), HasSubstr("File exists"));
  EXPECT_EQ(os::read_file("a"), "precious");
}

TEST_F(Dax, AProgramThatIsNotInstalledRunsFromACopy) {
  write("tool", "#!/bin/sh\necho ran");
  EXPECT_EQ(run_all(draft(dax(R"(<executable name="t" installed="false"><pfn url="tool"/></executable>
<job id="1" name="t"/>)"))),
            "ran\n");
  EXPECT_NE(::access("tool", X_OK), 0);
}

TEST_F(Dax, SubWorkflowsTakeTheirNodesPlace) {
  write("inner", R"(<adag><job id="a" name="cat"/><job id="b" name="cat"/></adag>)");
  EXPECT_THAT(outline(draft(dax(R"(<dax id="a" file="inner"/><dax id="b" file="inner"/>
<child ref="b"><parent ref="a"/></child>)"))),
              ElementsAre("a/a", "a/b", "b/a < a/a a/b", "b/b < a/a a/b"));
  for (int i = 0; i < 30; ++i) {
    const std::string next = i < 29 ? std::to_string(i + 1) : "inner";
    write(std::to_string(i), fmt::format(R"(<adag><dax id="a" file="{0}"/><dax id="b" file="{0}"/></adag>)", next));
  }
  EXPECT_THAT(refused(dax(R"(<dax id="a" file="0"/>)")), HasSubstr("20,000,000 tasks"));
}

TEST_F(Dax, WhatCannotRunIsRefusedWithItsLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"(<job id="a" name="tool"/>)", R"(line 2: a runs "tool", but no catalog)"},
      {R"(<job id="a" name="tool"/>)", "--replay"},
      {R"(<dag id="a" file="x.dag"/>)", "line 2: a is an HTCondor DAG"},
      {R"(<dax id="a" file="absent"/>)", R"(line 2: a is the sub-workflow "absent")"},
      {R"(<dax id="a" file="flow"/>)", "is a sub-workflow of itself"},
      {R"(<job id="a" runtime="1,5"/>)", R"(line 2: runtime is "1,5")"},
      {R"(<job id="a" name="cat"><argument>'</argument></job>)", "never closed"},
      {"<job id=\"a\"/>\n<job id=\"a\"/>", R"(line 3: the id "a" is repeated from line 2)"},
      {"<job id=\"a\"/><child ref=\"a\">\n<parent ref=\"b\"/></child>", R"(line 3: no job has the id "b")"},
      {R"(<executable name="t"><pfn url="gsiftp://host/t"/></executable><job id="a" name="t"/>)", "fetches nothing"},
      {R"(<file name="f"><pfn url="gsiftp://host/f"/></file>)" + reader_of("f"), "fetches nothing"},
      {R"(<file name="../absent/f"><pfn url="flow"/></file>)" + reader_of("../absent/f"),
       "outside the job's directory"},
  };
  for (const auto& [body, message] : cases) EXPECT_THAT(refused(dax(body)), HasSubstr(message));
  EXPECT_THAT(refused("<adag>\n<job id=\"a\"/>\n<job i"), AllOf(HasSubstr("line 3"), HasSubstr("cut short")));
  EXPECT_THAT(refused(R"(<!DOCTYPE adag [<!ENTITY a "b">]><adag/>)"), HasSubstr("declares entities"));
  write("tc.txt", "tr tool {\n site local { pfn \"/bin/x");
  EXPECT_THAT(refused(dax(R"(<job id="a" name="tool"/>)")), HasSubstr("tc.txt, line 2: a quote is never closed"));
}

// Real files, which are not part of the project.
class Samples : public Workflow {
 protected:
  void SetUp() override {
    Workflow::SetUp();
    if (!fs::exists(sample("expected.json"))) GTEST_SKIP() << "There is no " << sample("expected.json");
  }
  static fs::path sample(const std::string& name) { return TASKBAG_SOURCE_DIR "/../shared/workflows/" + name; }
};

TEST_F(Samples, EachGivesItsFactsOrItsRefusal) {
  boost::property_tree::ptree expected;
  boost::property_tree::read_json(sample("expected.json"), expected);
  ASSERT_FALSE(expected.empty());
  for (const auto& entry : expected) {
    SCOPED_TRACE(entry.first);
    const auto& facts = entry.second;
    const auto invalid = facts.get<std::string>("invalid", "");
    const auto read = [&] { return read_workflow(sample(entry.first)); };
    if (!invalid.empty()) {
      EXPECT_THAT(refusal(read), HasSubstr(invalid == "cycle" ? "form a cycle" : "is repeated"));
    } else {
      const Graph graph = read();
      EXPECT_EQ(graph.tasks.size(), facts.get<std::size_t>("tasks"));
      EXPECT_EQ(std::ranges::count_if(graph.tasks, [](const Task& task) { return task.runtime.has_value(); }),
                facts.get<int>("tasks_with_runtime"));
      EXPECT_EQ(graph.edges.size(), facts.get<std::size_t>("declared_edges") + facts.get<std::size_t>("implied_edges"));
      EXPECT_EQ(std::ranges::count(file_writers(graph), several_writers),
                facts.get("oddities.files_with_several_writers", 0));
      EXPECT_NEAR(total_runtime(graph), facts.get<double>("total_runtime_s"), 1e-4);
      EXPECT_NEAR(critical_path(graph), facts.get<double>("critical_path_s"), 1e-4);
    }
  }
}

TEST_F(Samples, MergeReallyRuns) {
  EXPECT_EQ(run_all(draft_workflow(read_workflow(sample("dax3/merge/merge.dax")), {}, std::nullopt)), "");
  EXPECT_EQ(os::read_file("binaries.txt"),
            os::read_file("bin_0.txt") + os::read_file("bin_1.txt") + os::read_file("bin_2.txt"));
  EXPECT_THAT(os::read_file("binaries.txt"), HasSubstr(" cat\n"));
}

}  // namespace
}  // namespace taskbag::workflow
