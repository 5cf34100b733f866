"""Runs clang-tidy in parallel, and skips a source whose inputs, flags and checks have passed before.

Passes are remembered by content in the user's cache directory, so every clone on a machine shares them.
"""

import functools
import hashlib
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG_TIDY = ["clang-tidy-19", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "taskbag" / "clang-tidy"

CompileCommand = dict[str, str]


@functools.cache
def content_hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def inputs_by_source(commands: list[CompileCommand]) -> dict[str, list[Path]]:
    """Every file that each source reads. One that cannot be scanned is left out, for clang-tidy to explain."""
    with tempfile.NamedTemporaryFile("w") as database:
        json.dump(commands, database)
        database.flush()
        scan = subprocess.run(
            ["clang-scan-deps-19", "-format=experimental-full", f"-compilation-database={database.name}"],
            capture_output=True,
        )
    return {
        command["input-file"]: [Path(name) for name in command["file-deps"]]
        for unit in json.loads(scan.stdout)["translation-units"]
        for command in unit["commands"]
    }


def fingerprints(sources: list[Path], root: Path, build: Path) -> dict[Path, str]:
    """For each source, a hash of all that decides its verdict. Whole files count, since NOLINT is a comment."""
    database: list[CompileCommand] = json.loads((build / "compile_commands.json").read_text())
    commands = {entry["file"]: entry for entry in database if Path(entry["file"]) in sources}
    tool = [*CLANG_TIDY, subprocess.check_output([CLANG_TIDY[0], "--version"], text=True)]
    result = {}
    for name, inputs in inputs_by_source(list(commands.values())).items():
        source = Path(name)
        checks = [file for folder in source.parents for file in folder.glob(".clang-tidy")]
        flags = commands[name]["command"].replace(str(build), "BUILD").replace(str(root), "ROOT")
        facts = [*tool, flags, *sorted(content_hash(file) for file in checks + inputs)]
        result[source] = hashlib.sha256("\n".join(facts).encode()).hexdigest()
    return result


def passes(sources: list[Path], root: Path, build: Path) -> bool:
    if not sources:
        return True
    PASSED.mkdir(parents=True, exist_ok=True)
    stamps = {source: PASSED / fingerprint for source, fingerprint in fingerprints(sources, root, build).items()}
    pending = [source for source in sources if source not in stamps or not stamps[source].exists()]
    print(f"clang-tidy: {len(pending)} to check, {len(sources) - len(pending)} passed before", flush=True)

    def check(source: Path) -> bool:
        run = subprocess.run([*CLANG_TIDY, "-p", str(build), str(source)], capture_output=True, text=True)
        if run.returncode != 0:
            print(run.stdout or run.stderr, end="", flush=True)
        elif source in stamps:
            stamps[source].touch()
        return run.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check, pending)))
