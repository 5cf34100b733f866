"""Runs libFuzzer on each target for a given CPU time. Run it through ./dev fuzz, which builds the targets first.

BUILD/corpus keeps what earlier runs have learnt, and BUILD/found gets each input that fails. Once the product is fixed,
move that input to findings/, where the unit tests replay it.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGETS = sorted(folder.name for folder in (HERE / "seeds").iterdir())
CAPS = ["-max_len=8192", "-timeout=60", "-rss_limit_mb=3072", "-malloc_limit_mb=1100"]


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fuzz(build, name, seconds):
    """Returns whether nothing was found."""
    corpus, found, log = build / "corpus" / name, build / "found" / name, build / f"{name}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    found.mkdir(parents=True, exist_ok=True)
    inputs = [folder for folder in (corpus, HERE / "seeds" / name, HERE / "findings" / name) if folder.is_dir()]
    command = [build / "tests/fuzz" / f"fuzz_{name}", *CAPS, "-print_final_stats=1", "-print_funcs=0",
               f"-artifact_prefix={found}/", *inputs]
    if name == "workflows":
        command.append("-detect_leaks=0")  # libfyaml 0.7 leaks a buffer for a scalar with many quotes or lines.
    # In memory, because some targets sync a file for each input.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, log.open("w") as output:
        environment = {"PATH": os.defpath, "TMPDIR": scratch, "UBSAN_OPTIONS": "print_stacktrace=1",
                       "ASAN_SYMBOLIZER_PATH": "/usr/bin/addr2line",
                       "ASAN_OPTIONS": "quarantine_size_mb=32:malloc_context_size=4"}
        fuzzer = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment,
                                  cwd=scratch)
        try:
            used = 0
            while used < seconds and fuzzer.poll() is None:
                time.sleep(0.5)
                used = cpu_seconds(fuzzer.pid)
            is_clean = fuzzer.poll() is None
        finally:
            fuzzer.terminate()
            fuzzer.wait()
    text = log.read_text(errors="replace")
    runs, edges = (int((re.findall(pattern, text) or [0])[-1]) for pattern in (r"executed_units: (\d+)", r"cov: (\d+)"))
    verdict = "nothing found" if is_clean else f"FAILED, see {log}"
    print(f"{name}: {used:.0f} CPU-seconds, {runs:,} runs, {edges:,} edges, {verdict}", flush=True)
    return is_clean


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time for each target (10)")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(TARGETS)}; all by default")
    options = parser.parse_args()
    for name in set(options.names) - set(TARGETS):
        parser.error(f"there is no target {name}. Choose from {', '.join(TARGETS)}.")
    names = options.names or TARGETS
    if subprocess.call(["cmake", "--build", options.build, "--target", *(f"fuzz_{name}" for name in names)]) != 0:
        return 1
    return 0 if all([fuzz(options.build, name, 60 * options.minutes) for name in names]) else 1


if __name__ == "__main__":
    sys.exit(main())
