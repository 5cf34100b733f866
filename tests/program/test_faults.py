"""A short seeded run of the fault harness in tests/faults."""
import json
import subprocess
import sys

import pytest
from harness import ROOT, TASKBAG


def run_harness(place, *options):
    if subprocess.run(["unshare", "--map-root-user", "--net", "--mount", "true"]).returncode != 0:
        pytest.skip("making namespaces is not permitted")
    command = [sys.executable, "-B", ROOT / "tests/faults/run.py", "--place", place, *options]
    done = subprocess.run(command, stdout=subprocess.PIPE, timeout=900)
    for log in place.glob("*.log"):
        print(f"--- {log.name}\n{log.read_text(errors='replace')[-3000:]}")  # Shown if the test failed.
    return json.loads(done.stdout)


def test_every_kind_of_fault_loses_nothing(tmp_path):
    verdict = run_harness(tmp_path, "--taskbag", TASKBAG)
    assert verdict["violations"] == {}
    assert len(verdict["faults"]) == 13
    assert verdict["acknowledged_tasks"] > 50 and verdict["acknowledged_jobs"] > 0 and verdict["epochs"] > 2


def test_the_checker_fails_without_the_fence(tmp_path):
    unfenced = TASKBAG.with_name("taskbag_unfenced")
    verdict = run_harness(tmp_path, "--taskbag", unfenced, "--only", "depose", "--rounds", "3")
    assert "a deposed leader acknowledged a write" in verdict["violations"]
