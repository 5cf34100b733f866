"""The C++ library, as its users build and run it."""
import os
import shutil
import subprocess

import pytest

from harness import ROOT, TASKBAG, until
from installing import install

PRIMES = TASKBAG.parent / "examples/primes"

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(app CXX)
{}
add_executable(app app.cpp)
target_link_libraries(app PRIVATE taskbag::taskbag)
"""

FETCH = """
include(FetchContent)
FetchContent_Declare(taskbag GIT_REPOSITORY {url} GIT_TAG main SOURCE_DIR {source} BINARY_DIR {binary}
                     PATCH_COMMAND mkdir -p {binary})  # Cloning has removed it.
FetchContent_MakeAvailable(taskbag)
"""

PROGRAM = r"""
#include <taskbag/taskbag.h>
#include <iostream>
using namespace std::chrono_literals;

struct Order { std::string item; int count; };

int main() {
  taskbag::Client bag;
  taskbag::Queue<Order> orders(bag, "orders", taskbag::codec::json());
  taskbag::Queue<int> counts(bag, "counts", taskbag::codec::json());
  std::cout << orders.read()->item << '\n';

  auto good = orders.take();
  taskbag::Results results;
  counts.put(results, good->value.count);
  results.answer("brewed");
  good->finish(results);

  try { orders.take(); } catch (const taskbag::Error& error) { std::cout << error.what() << '\n'; }

  auto refused = orders.take();
  results.put("", "to a queue without a name");
  try { refused->finish(results); } catch (const taskbag::Error&) { std::cout << "refused\n"; }
  std::cout << orders.take(100ms).has_value() << '\n';
}
"""


def test_the_primes_are_counted_right_although_a_worker_is_killed(bag):
    bag.server()
    victim = bag.spawn(PRIMES, "worker")
    master = bag.spawn(PRIMES, "master", 10_000_000)
    until(lambda: bag.queues().get("primes", {}).get("running"), "the first worker to hold tasks")
    assert [(worker["group"], worker["state"]) for worker in bag.json("workers")["workers"]] == [("searchers", "busy")]
    victim.kill()
    bag.spawn(PRIMES, "worker")
    assert master.wait() == 0
    assert master.stdout == "664579\n"
    assert bag.queues() == {}


def build_app(bag, finding, *options):
    bag.write("app/CMakeLists.txt", PROJECT.format(finding))
    bag.write("app/app.cpp", PROGRAM)
    subprocess.run(["cmake", "-S", bag / "app", "-B", bag / "app/build", "-GNinja", *options], check=True)
    subprocess.run(["cmake", "--build", bag / "app/build", "--parallel", str(len(os.sched_getaffinity(0)))], check=True)


def from_the_installed_package(bag):
    install(bag / "prefix", "library")
    build_app(bag, "find_package(taskbag 0.1 REQUIRED)", f"-DCMAKE_PREFIX_PATH={bag / 'prefix'}")


def with_fetch_content(bag):
    git = ["git", f"--git-dir={bag / 'origin'}", "--work-tree=.", "-c", "user.name=test", "-c", "user.email=test@test"]
    for command in ["init", "-b", "main"], ["add", "--all"], ["commit", "--no-gpg-sign", "-qm", "The checkout"]:
        subprocess.run([*git, *command], cwd=ROOT, check=True)
    source, binary = bag / "fetched", bag / "fetched/build"
    # With the paths and flags that ./dev compiles with, the library comes out of ccache.
    launcher = f"env --chdir={binary} CCACHE_BASEDIR={source} CCACHE_NOHASHDIR=1 ccache" * bool(shutil.which("ccache"))
    cached = bag.write("cached.cmake", f"""set(CMAKE_CXX_COMPILER_LAUNCHER {launcher})
                                           set(CMAKE_CXX_FLAGS "-O2 -g1 -DNDEBUG")""")
    build_app(bag, FETCH.format(url=(bag / "origin").as_uri(), source=source, binary=binary),
              f"-DCMAKE_PROJECT_taskbag_INCLUDE={cached}", "-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON")
    built = {file.name for file in binary.iterdir()}
    assert "libtaskbag_rpc.a" in built and not built & {"taskbag", "libtaskbag_server.a", "examples"}


@pytest.mark.parametrize("build", [from_the_installed_package, with_fetch_content])
def test_another_project_links_the_library_and_finishes_tasks_atomically(bag, build):
    build(bag)
    bag.server()
    bag("put", "orders", "--retries", "0", input='["tea", 2]\n["jam", "two"]\n["ink", 5]\n')
    app = bag.spawn(bag / "app/build/app")
    assert app.wait() == 0
    first, wrong_type, *rest = app.stdout.splitlines()
    assert (first, rest) == ("tea", ["refused", "0"])
    assert "a string in place of a whole number" in wrong_type
    assert bag("take", "counts", "--count", "9", "--timeout", "0s", status=1).stdout == "2\n"
    assert bag.queues()["orders"]["dead"] == 2
    assert bag.queues()["orders"]["answers"] == 1


def test_a_type_that_cannot_travel_fails_to_compile():
    source = "#include <taskbag/values.h>\nstruct Bad { int* pointer; };\nauto bytes = taskbag::codec::encode(Bad{});"
    command = ["g++", "-std=c++20", "-fsyntax-only", f"-I{ROOT / 'include'}", "-xc++", "-"]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    assert "taskbag cannot encode this type" in done.stderr
