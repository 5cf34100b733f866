import re
import subprocess

import pytest
from harness import TASKBAG


def commands(bag):
    names = re.findall(r"^  (\w+)  ", bag("--help").stdout, re.MULTILINE)
    assert {"run", "completion"} < set(names)
    return names


def test_every_command_has_help_with_examples_that_use_its_own_options(bag):
    for name in commands(bag):
        text = bag(name, "--help").stdout
        assert text == bag("help", name).stdout
        options, examples = text.split("Examples:")
        uses = re.findall(rf"taskbag {name}\b(.*?)(?: -- |$)", examples, re.MULTILINE)
        assert uses, name
        assert set(re.findall(r"--[\w-]+", " ".join(uses))) <= set(re.findall(r"--[\w-]+", options))
    assert list(bag.cwd.iterdir()) == []


def test_a_mistyped_command_gets_a_suggestion(bag):
    assert 'Did you mean "status"?' in bag("stauts", status=2).stderr
    assert "Commands:" in bag(status=2).stderr


@pytest.mark.parametrize("typed, completed", [
    ("resu", ["results"]),
    ("run --dry", ["run", "--dry-run"]),
    ("results fits --format j", ["results", "fits", "--format", "jsonl"]),
    ("results fits --state ti", ["results", "fits", "--state", "timed_out"]),
    ("log f", ["log", "fits"]),
    ("wait fits tw", ["wait", "fits", "two $words"]),
    ("why --dir other e", ["why", "--dir", "other", "elsewhere"]),
    ("why --dir=other e", ["why", "--dir=other", "elsewhere"]),
    ("--dir other why e", ["--dir", "other", "why", "elsewhere"]),
    ("run --csv ru", ["run", "--csv", "runs.csv"]),
])
def test_tab_completes_in_bash(bag, typed, completed):
    bag.write("runs.csv", "")
    for options in ["--name", "fits"], ["--name", "two $words"], ["--name", "elsewhere", "--dir", "other"]:
        bag("submit", *options, "--", "true")
    # After the tab, Ctrl-A goes back to put a command before the line that prints its words.
    keys = f"source <(taskbag completion bash)\ntaskbag {typed}\t\x01printf '%s\\n' \n"
    env = {"PATH": f"{TASKBAG.parent}:{bag.env['PATH']}", "TERM": "xterm", "INPUTRC": "/dev/null", "HISTFILE": ""}
    shell = bag.spawn("bash", "--norc", "-i", stdin=subprocess.PIPE, env=env)
    shell.popen.communicate(keys.encode())
    assert shell.stdout.splitlines() == ["taskbag", *completed]
