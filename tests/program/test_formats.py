"""Other systems' workflow files, drawings and exports."""
import json
import re
import subprocess
import xml.etree.ElementTree as xml

import pytest

from harness import await_file, shared

DIAMOND = """
params: {part: ["a b", "a_b"]}
steps:
  start: {run: printf 12345 > seed, outputs: seed}
  middle:
    for_each: part
    inputs: seed
    outputs: out/{part}
    env: {TOKEN: hunter2}
    run: sleep 0.05; cat seed seed > {outputs}
  end: {run: exit 1, inputs: "out/{part}", cores: 2}
  never: {run: "true", after: end}
"""


def test_every_sample_gives_its_facts_or_its_refusal(bag):
    expected = json.loads(shared("workflows/expected.json").read_text())
    assert {facts["format"] for facts in expected.values()} == {"dax", "pegasus-yaml", "wfformat"}
    for name, facts in expected.items():
        file = shared(f"workflows/{name}")
        if "invalid" in facts:
            cause = "form a cycle" if facts["invalid"] == "cycle" else "is repeated"
            assert re.search(rf"line \d+: .*{cause}", bag("run", "--replay", 0, file, status=2).stderr), name
            continue
        wanted = {key: facts[key] for key in ("tasks", "total_runtime_s", "critical_path_s")}
        wanted["edges"] = facts["declared_edges"] + facts["implied_edges"]
        found = bag.json("inspect", file)
        assert {key: found[key] for key in wanted} == pytest.approx(wanted), name


def test_a_trace_is_replayed_but_not_run(bag):
    trace = shared("workflows/wfformat/bacass-1.5.json")
    assert "--replay" in bag("run", trace, status=2).stderr
    assert bag.json("run", "--replay", "0.00001", trace)["jobs"][0]["ok"] == 11
    assert [path.name for path in bag.cwd.iterdir()] == [".taskbag"]


def test_pegasus_yaml_runs_with_catalogs_and_sub_workflows_of_both_formats(any_bag):
    any_bag.write("store/pear.dat", "pear\napple\n")
    any_bag.write("flow/greet.sh", '#!/bin/sh\necho "$GREETING $1"; cat\n')
    any_bag.write("flow/transformations.yml", """
pegasus: "5.0"
transformations:
- name: sort
  sites:
  - {name: pool, pfn: ${TOOLS}/sort, type: installed}
""")
    any_bag.write("flow/replicas.yml", r"""
replicas:
- {lfn: '(.*)\.txt', regex: true, pfns: [{site: local, pfn: '../store/[1].dat'}]}
""")
    any_bag.write("flow/outer.yml", """
pegasus: 5.0.4
jobs:
- {type: pegasusWorkflow, id: sub, file: middle.dax, uses: [{lfn: sorted, type: input}]}
- {id: first, name: sort, arguments: [pear.txt], stdout: sorted, uses: [{lfn: pear.txt, type: input}]}
""")
    any_bag.write("flow/middle.dax", """<adag><dax id="deep" file="inner.yml"/>
<executable name="greet" installed="false"><pfn url="greet.sh"/></executable></adag>""")
    any_bag.write("flow/inner.yml", """
pegasus: "5.0"
profiles: {env: {GREETING: hello}}
jobs:
- {id: last, name: greet, arguments: ["'big world'"], stdin: sorted, stdout: result}
""")
    assert "TOOLS is not set" in any_bag("run", "flow/outer.yml", status=2).stderr
    any_bag("run", "flow/outer.yml", env={"TOOLS": "/usr/bin"})
    assert (any_bag / "result").read_text() == "hello big world\napple\npear\n"
    assert [row["task"] for row in any_bag.results("outer")] == ["sub/deep/last", "first"]


def test_graphviz_draws_names_as_text(bag):
    names = ['a" -> "b', "back\\N\\", "<b>&amp;</b>", "née"]
    tasks = [{"name": name, "parents": names[:index][-1:]} for index, name in enumerate(names)]
    bag.write("trace.json", json.dumps({"workflow": {"tasks": tasks}}))
    dot = bag("inspect", "trace.json", "--dot").stdout
    svg = xml.fromstring(subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True).stdout)
    assert sorted(text.text for text in svg.findall(".//{*}text")) == sorted(names)
    assert len(svg.findall(".//{*}g[@class='edge']")) == 3


def test_profiles_in_the_spellings_of_other_schedulers_do_not_stop_a_run(bag):
    bag.write("flow.yml", """
pegasus: "5.0"
transformationCatalog: {transformations: [{name: touch, sites: [{name: local, pfn: /bin/touch}]}]}
jobs:
- id: a
  name: touch
  arguments: [lfn: made]
  profiles:
    condor: {request_memory: "ifThenElse(MemoryUsage =!= undefined, MemoryUsage * 2, 900)"}
    pegasus: {pmc_request_memory: 64 MB}
    globus: {maxwalltime: "00:40:00"}
    dagman: {RETRY: 3 UNLESS-EXIT 2}
""")
    assert 'not plain amounts ("condor/request_memory")' in bag("run", "flow.yml").stderr
    assert (bag / "made").exists()


def test_an_exported_trace_is_read_back(any_bag):
    any_bag.write("flow.yaml", DIAMOND)
    any_bag("run", "flow.yaml", "-j", 2, "--env", "KEY=hunter2", status=1)
    any_bag("export", "flow", "--format", "wfformat", "--out", "trace.json")
    text = (any_bag / "trace.json").read_text()
    assert "hunter2" not in text
    workflow = json.loads(text)["workflow"]
    tasks = {task["name"]: task for task in workflow["specification"]["tasks"]}
    assert all(re.fullmatch(r"[\w.-]+", task["id"], re.ASCII) for task in tasks.values())
    assert tasks["start"]["children"] == tasks["end"]["parents"] and len(set(tasks["end"]["parents"])) == 2
    assert sorted(file["sizeInBytes"] for file in workflow["specification"]["files"]) == [5, 10, 10]
    runs = {run["id"]: run for run in workflow["execution"]["tasks"]}
    assert "never" not in runs and runs["end"]["coreCount"] == 2
    assert runs["end"]["machines"] == [machine["nodeName"] for machine in workflow["execution"]["machines"]]

    facts = any_bag.json("inspect", "trace.json")
    measured = sum(row["ended"] - row["started"] for row in any_bag.results("flow") if row["started"])
    assert (facts["tasks"], facts["edges"], facts["total_runtime_s"]) == (5, 5, pytest.approx(measured, abs=1e-4))
    assert any_bag.json("run", "--replay", "0.1", "trace.json")["jobs"][0]["ok"] == 5


def test_a_trace_lists_directories_and_gives_files_legal_ids(bag):
    bag("run", bag.write("flow.yaml", "steps: {a: {run: mkdir -p out/d; printf 123 > out/d/x, outputs: out/d}}"))
    specification = json.loads(bag("export", "flow").stdout)["workflow"]["specification"]
    assert specification["tasks"][0]["outputFiles"] == ["out_d"]
    assert specification["files"] == [{"id": "out_d", "sizeInBytes": 3}]


def test_an_exported_sweep_can_be_planned(bag):
    bag("run", "--name", "sweep", "--range", "1..3", "--", "echo", "{}")
    trace = bag.write("trace.json", bag("export", "sweep").stdout)
    runs = json.loads(trace.read_text())["workflow"]["execution"]["tasks"]
    assert runs[2]["command"] == {"program": "echo", "arguments": ["3"]}
    assert bag.json("plan", trace)["plans"]


def test_a_timeline_has_lanes_that_never_overlap(bag):
    meet = f"touch {{}}; {await_file(1)}; {await_file(2)}; {await_file(3)}"
    bag("run", "--name", "sweep", "-j", 3, "--range", "1..30", "--shell", "--", meet)
    events = json.loads(bag("export", "sweep", "--format", "perfetto").stdout)["traceEvents"]
    slices = sorted((event for event in events if event["ph"] == "X"), key=lambda event: (event["tid"], event["ts"]))
    assert sorted(int(event["name"]) for event in slices) == list(range(1, 31))
    assert len({event["tid"] for event in slices}) == 3
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in zip(slices, slices[1:]) if a["tid"] == b["tid"])
    workers = [event["args"]["name"] for event in events if event["name"] == "process_name"]
    assert workers == [bag.results("sweep")[0]["worker"]]


def test_an_unfinished_job_is_not_exported(bag):
    bag.server()
    bag("submit", "--name", "idle", "--", "true")
    assert "has not ended" in bag("export", "idle", "--out", "trace.json", status=2).stderr
    assert not (bag / "trace.json").exists()
