"""The manual is true: its examples run, its links lead somewhere, and what it names exists. pages.py has the marks."""
import functools
import re
import subprocess

import pytest

from harness import ROOT, TASKBAG
from newcomer import Newcomer
from pages import EXAMPLES, MANUAL, Page
from test_rabbitmq import rabbit  # noqa: F401

# These need root's directories, which their own tests stand in for.
FOLLOWED_ELSEWHERE = {"docs/deployment.md": "test_deployment.py"}
PAGES = [page for page in MANUAL if page.name not in FOLLOWED_ELSEWHERE]
ON_RABBITMQ = "docs/rabbitmq.md"
BUILDS_CPP = "docs/library.md"
# Options of other programs that the prose names without their program.
FOREIGN_OPTIONS = {
    "docs/cluster.md": "--quota-backend-bytes --pre-vote --heartbeat-interval --election-timeout --snapshot-count",
    "docs/fleets.md": "--cpus-per-task --mem --gres --time --job-name --array --wrap --wait --clusters --test-only "
                      "--output",
    "docs/sweeps.md": "--output",
    "examples/github-stars/README.md": "--pause",
}
OPTION = re.compile(r"(?<![\w-])--[a-z][\w-]*")

# The manual's C++ is one program, because each takes seconds to compile.
PROGRAM = r"""
#include <iostream>

struct Order { std::string item; int count; };
struct Bill { int cents; };
struct Receipt { double total; };
struct SoldOut : std::runtime_error { using runtime_error::runtime_error; };

#include "range.inc"
#include "shop.inc"
#include <taskbag/http.h>
using namespace std::chrono_literals;

long count_primes(Range range) { return range.end - range.first; }
void record(std::uint64_t, long count) { std::cout << count << '\n'; }
Bill bill_for(const Order& order) { return {order.count * 250}; }

struct Stall : Shop {
  int stock(const std::string& item) override { return static_cast<int>(item.size()); }
  Receipt buy(const Order&) override { throw SoldOut("none left"); }
};

int main(int, char** argv) {
  const std::string part = argv[1];
  if (part == "worker") {
#include "worker.inc"
  } else if (part == "master") {
#include "master.inc"
    std::cout << total << '\n';
  } else if (part == "resume") {
    taskbag::Client bag;
    taskbag::Queue<Range>(bag, "primes").put({0, 7});
#include "resume.inc"
  } else if (part == "orders") {
    taskbag::Client bag;
    const Order order{"tea", 2};
#include "orders.inc"
    std::cout << next->item << ' ' << *answer << ' ' << bills.read()->cents << '\n';
  } else if (part == "stall") {
#include "stall.inc"
  } else if (part == "customer") {
#include "customer.inc"
    std::cout << left << '\n';
  } else {
#include "calls.inc"
  }
}
"""
PRINTS = {"resume": "7\n", "master": "1000000\n", "orders": "tea billed 500\n", "customer": "3\n",
          "calls": "fine\n\nfine\n\n"}


def each(pages):
    marks = {ON_RABBITMQ: pytest.mark.xdist_group("rabbitmq")}
    return pytest.mark.parametrize("page", [pytest.param(page, id=page.name, marks=marks.get(page.name, ()))
                                            for page in pages])


@functools.cache
def help_of(*command):
    return subprocess.check_output([TASKBAG, *command, "--help"], text=True)


def options_of(command):
    return set(OPTION.findall(help_of(command).split("Examples:")[0]))


@pytest.fixture
def newcomer(bag, site):
    newcomer = Newcomer(bag, site)
    yield newcomer
    newcomer.close()


def test_every_block_is_run_or_says_why_not():
    for page in PAGES:
        for block in page.blocks:
            if block.language == "cpp" and block.file:
                assert f'#include "{block.file}"' in PROGRAM, f"{block.place}: PROGRAM leaves it out"
            elif block.file:
                name = block.file.removesuffix("/CMakeLists.txt")
                assert name in " ".join(page.commands), f"{block.place}: no command uses {name}"
            else:
                assert block.is_shell or block.is_left_out, f"{block.place}: see pages.py for how to mark it"
    for name, test in FOLLOWED_ELSEWHERE.items():
        assert name in (ROOT / "tests/program" / test).read_text()


@each(page for page in PAGES if page.commands and page.name != BUILDS_CPP)
def test_the_commands_work_as_typed(page, newcomer, request):
    if page.name == ON_RABBITMQ:
        newcomer.renamed["amqp://USER:PASSWORD@HOST/VHOST"] = request.getfixturevalue("rabbit").url
    newcomer.follow(page)


def test_the_cpp_builds_and_runs(bag, newcomer):
    for block in (block for page in PAGES for block in page.blocks if block.language == "cpp" and block.file):
        bag.write(f"app/{block.file}", newcomer.localise(block.text))
    bag.write("app/app.cpp", PROGRAM)
    newcomer.follow(next(page for page in PAGES if page.name == BUILDS_CPP))
    app = bag / "app/build/app"
    bag.server()
    bag.worker("w")
    bag.spawn(app, "worker")
    bag.spawn(app, "stall")
    for part, expected in PRINTS.items():
        process = bag.spawn(app, part)
        assert (process.wait(), process.stdout) == (0, expected), part


def test_a_file_of_the_project_is_shown_as_it_is():
    shown = [block for page in PAGES for block in page.blocks if block.file and block.file.startswith("examples/")]
    assert shown and all(block.text == (ROOT / block.file).read_text() for block in shown)


def test_every_link_leads_somewhere():
    broken = [f"{page.name}: {path}#{anchor}" for page in MANUAL + EXAMPLES for path, anchor in page.links
              if not path.exists() or anchor and anchor not in Page(path).anchors]
    assert not broken


def test_the_readme_lists_every_page():
    readme, *pages = MANUAL
    assert not {page.path for page in pages} - {path for path, _ in readme.links}


def test_every_command_and_option_exists():
    commands = re.findall(r"^  (\w+)  ", help_of(), re.MULTILINE)
    anywhere = {"--version"}.union(*map(options_of, commands))
    unknown = []
    for page in MANUAL + EXAMPLES:
        for code in page.code_spans + page.commands:
            ours = code.split(" -- ")[0]
            uses = re.findall(r"(?:^|[\s(]|build/)taskbag ([a-z]+)\b([^|&;)]*)", ours)
            if ours.split(" ")[0] in commands and code not in page.commands:
                uses.append(ours.partition(" ")[::2])
            for command, rest in uses:
                wrong = set(OPTION.findall(rest)) - options_of(command) if command in commands else {"is no command"}
                unknown += [f"{page.name}: {command} {option}" for option in wrong]
            if ours.startswith("-"):
                wrong = set(OPTION.findall(ours)) - anywhere - set(FOREIGN_OPTIONS.get(page.name, "").split())
                unknown += [f"{page.name}: {option}" for option in wrong]
    assert not unknown


def test_every_variable_exists():
    folders = "src", "include", "cmake", "examples"
    files = [ROOT / "dev", ROOT / "CMakeLists.txt", *(file for name in folders for file in (ROOT / name).rglob("*"))]
    variable = re.compile(r"\bTASKBAG_\w+")
    code = (file.read_text(errors="replace") for file in files if file.is_file() and file.suffix != ".md")
    known = {name for text in code for name in variable.findall(text)}
    assert not {f"{page.name}: {name}" for page in MANUAL + EXAMPLES for name in variable.findall(page.text)
                if name not in known}
