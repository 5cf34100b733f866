"""What the tests of fleets ask of a bag."""
from harness import await_file, lines_of, until

# A task that says that it has started, and ends when the test lets it.
HELD = ["sh", "-c", f"echo >> started; {await_file('go')}"]


def the_fleet(bag):
    (fleet,) = bag.json("fleet", "list")["fleets"]
    return fleet


def labels(bag, state=None):
    return [entry["label"] for entry in the_fleet(bag)["allocations"] if state in (None, entry["state"])]


def await_starts(bag, count):
    until(lambda: len(lines_of(bag / "started")) >= count, f"{count} starts")


def await_note(bag, text):
    until(lambda: text in bag("fleet", "list").stdout, repr(text))
