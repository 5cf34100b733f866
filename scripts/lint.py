"""Gives each file to the linters of its language. Run it through ./dev lint or ./dev format."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import tidy

ROOT = Path(__file__).resolve().parent.parent
CLANG_FORMAT = "clang-format-19"
# Only Debian's own nodejs finds Debian's modules unaided, and the default format needs one that is merely recommended.
ESLINT = ["env", "NODE_PATH=/usr/share/nodejs", "/usr/bin/eslint", "--format=unix"]


def project_files() -> list[Path]:
    """All that .gitignore lets through. An empty repository lists them, since a download has none of its own."""
    with tempfile.TemporaryDirectory() as empty:
        subprocess.check_call(["git", "init", "--quiet", "--bare", empty])
        listing = ["git", f"--git-dir={empty}", "--work-tree=.", "ls-files", "-z", "--others", "--exclude-standard"]
        names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def is_shell(file: Path) -> bool:
    if file.suffix:
        return file.suffix in (".sh", ".bash")
    first_line = file.read_bytes().partition(b"\n")[0]
    return first_line.startswith(b"#!") and first_line.endswith(b"sh")


def passes(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.call([*command, *map(os.path.relpath, files)]) == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--build", type=Path, help="lint, with the compile commands in this directory")
    mode.add_argument("--format", action="store_true", help="lay out C++ in place")
    parser.add_argument("files", nargs="*", type=Path, help="all of the project's by default")
    options = parser.parse_args()
    for file in options.files:
        if not file.is_file():
            parser.error(f"{file} is not a file")

    files = [file.resolve() for file in options.files] or project_files()
    cpp = [file for file in files if file.suffix in (".cpp", ".h")]
    python = [file for file in files if file.suffix == ".py"]
    scripts = [file for file in files if file.suffix in (".js", ".ts")]
    os.chdir(ROOT)
    if options.format:
        return 0 if passes([CLANG_FORMAT, "-i"], cpp) else 1

    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]
    # A header is checked with each source that includes it, and alone only on request.
    units = cpp if options.files else [file for file in cpp if file.suffix == ".cpp"]
    verdicts = {
        "clang-format": passes([CLANG_FORMAT, "--dry-run", "--Werror"], cpp),
        "flake8": passes([sys.executable, "-m", "flake8"], python),
        "mypy": passes([sys.executable, "-m", "mypy", "--no-error-summary"], typed),
        "shellcheck": passes(["shellcheck", "--external-sources"], [file for file in files if is_shell(file)]),
        "eslint": passes(ESLINT, [file for file in scripts if file.suffix == ".js"]),
        "tsc": passes(["/usr/bin/tsc", "--project"], [ROOT / "web"] if scripts else []),
        "clang-tidy": tidy.passes(units, ROOT, options.build),
    }
    failed = [linter for linter, passed in verdicts.items() if not passed]
    print(f"lint: findings from {', '.join(failed)}" if failed else "lint: clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
