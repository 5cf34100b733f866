"""Workflows from end to end."""
import shutil
import xml.etree.ElementTree as xml
from collections import Counter

from harness import ROOT, shared


def declared_edges(dax):
    children = (node for node in xml.parse(dax).getroot() if node.tag.endswith("child"))
    return {(parent.get("ref"), child.get("ref")) for child in children for parent in child}


def test_a_replay_respects_every_edge(any_bag):
    dax = shared("workflows/dax2/Montage_1000.xml")
    any_bag("run", "--replay", "0.0002", "-j", "8", dax)
    results = {row["task"]: row for row in any_bag.results("Montage_1000")}
    assert Counter(row["state"] for row in results.values()) == {"ok": 1000}
    edges = declared_edges(dax)
    assert len(edges) > 2000
    assert [edge for edge in edges if results[edge[0]]["ended"] > results[edge[1]]["started"]] == []
    assert [path.name for path in any_bag.cwd.iterdir()] == [".taskbag"]


def test_a_dax_with_a_catalog_really_runs(any_bag):
    any_bag("run", shared("workflows/dax3/merge/merge.dax"))
    assert "sh" in (any_bag / "binaries.txt").read_text().split()


def test_the_example_counts_words(any_bag):
    shutil.copytree(ROOT / "examples/word-count", any_bag / "example", ignore=shutil.ignore_patterns("out"))
    done = any_bag("run", "example/word-count.yaml")
    letters = "".join(path.read_text() for path in (any_bag / "example/texts").iterdir()).lower()
    words = Counter("".join(c if c.isalpha() else " " for c in letters).split())
    assert done.stdout.split()[:2] == [str(words["the"]), "the"]
    assert "7 ok" in done.stderr


def test_a_failure_blocks_only_its_dependants(any_bag):
    any_bag.write("flow.yaml", """
steps:
  bad: {run: exit 3, outputs: a}
  after_bad: {run: touch b, inputs: a, outputs: b}
  good: {run: touch c, outputs: c}
  after_good: {run: touch d, inputs: c, outputs: d}
""")
    any_bag("run", "flow.yaml", status=1)
    assert {row["task"]: row["state"] for row in any_bag.results("flow")} == {
        "bad": "failed", "after_bad": "blocked", "good": "ok", "after_good": "ok"}


def test_a_cycle_is_refused_before_anything_runs(bag):
    bag.write("flow.yaml", """
steps:
  free: {run: touch ran}
  hen: {run: touch egg, inputs: hen, outputs: egg}
  egg: {run: touch hen, inputs: egg, outputs: hen}
""")
    done = bag("run", "flow.yaml", status=2)
    assert "cycle" in done.stderr and "hen" in done.stderr
    assert not (bag / "ran").exists()


def test_each_file_is_a_job_named_by_its_stem(bag):
    bag.write("flow.yaml", "steps: {one: {run: 'true'}}")
    jobs = bag.json("run", "flow.yaml", "flow.yaml")["jobs"]
    assert sorted((job["name"], job["ok"]) for job in jobs) == [("flow", 1), ("flow-2", 1)]
