"""The C++ library, as its users build and run it."""
import subprocess

from harness import ROOT, TASKBAG, until

PRIMES = TASKBAG.parent / "examples/primes"

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(app CXX)
find_package(taskbag 0.1 REQUIRED)
add_executable(app app.cpp)
target_link_libraries(app PRIVATE taskbag::taskbag)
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


def test_a_program_builds_against_the_installed_package_and_finishes_tasks_atomically(bag):
    bag.write("app/CMakeLists.txt", PROJECT)
    bag.write("app/app.cpp", PROGRAM)
    for command in (["--install", TASKBAG.parent, "--prefix", bag / "prefix"],
                    ["-S", bag / "app", "-B", bag / "app/build", "-GNinja", f"-DCMAKE_PREFIX_PATH={bag / 'prefix'}"],
                    ["--build", bag / "app/build"]):
        subprocess.run(["cmake", *command], check=True)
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
