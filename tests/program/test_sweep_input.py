import json

import pytest

CLEAN = "alpha,beta\n1,x y\n2,z\n"


def output(bag, *args, **options):
    return bag("run", "--keep-order", *args, **options).stdout


def refusal(bag, *args):
    """The message for a run that is refused before it leaves any trace."""
    before = set(bag.cwd.iterdir())
    done = bag("run", *args, status=2)
    assert done.stdout == "" and set(bag.cwd.iterdir()) == before
    return done.stderr


def test_each_source_makes_a_task_for_each_value(any_bag):
    any_bag.write("list", "a b\n\nc\n")
    any_bag.write("runs.csv", CLEAN)
    assert output(any_bag, "--range", "08..10", "--", "echo", "{}") == "08\n09\n10\n"
    assert output(any_bag, "--lines", "list", "--", "printf", "[%s]", "{}") == "[a b][c]"
    assert output(any_bag, "--lines", "-", "-0", "--", "printf", "[%s]", "{}", input="a\nb\0c\0") == "[a\nb][c]"
    assert output(any_bag, "--csv", "runs.csv", "--", "printf", "[%s]", "{beta}-{alpha}") == "[x y-1][z-2]"


def test_a_space_after_every_separator_belongs_to_it(bag):
    bag.write("runs.csv", "alpha, beta,gamma\n1, x y, a\n2,,b\n")
    assert output(bag, "--csv", "runs.csv", "--", "printf", "[%s]", "{beta}", "{gamma}") == "[x y][ a][][b]"


def test_a_number_stands_only_for_the_job_with_that_id(bag):
    bag("run", "--name", "first", "--", "true")
    assert "cannot be a number" in bag("run", "--name", "1", "--", "true", status=2).stderr
    bag("run", bag.write("1.yaml", "steps: {a: {run: 'true'}}"))
    bag("run", "--", bag.script("1", "true"))
    assert [bag.job(number)["name"] for number in (1, 2, 3)] == ["first", "job-1", "sweep"]


def test_several_sources_give_their_cross_product(any_bag):
    assert output(any_bag, "--range", "i=1..2", "--param", "p=a,b", "--", "echo", "{i}{p}") == "1a\n1b\n2a\n2b\n"
    assert any_bag.results("echo")[2]["params"] == {"i": "2", "p": "a"}


@pytest.mark.parametrize("table", [
    "alpha;beta\n1;x y\n2;z",
    "alpha\tbeta\r\n1\tx y\r\n2\tz\r\n",
    "\ufeffalpha,beta\n\n1,x y\n,\n2,z\n\n",
    "Runs of March\nALPHA,Beta\n1,x y\n2,z\n",
    CLEAN.encode("utf-16"),
])
def test_a_table_as_people_save_it_gives_the_clean_result(bag, table):
    bag.write("runs.csv", table)
    assert output(bag, "--csv", "runs.csv", "--", "echo", "{alpha}|{beta}") == "1|x y\n2|z\n"


def test_a_title_above_a_single_column_is_never_taken_for_its_header(bag):
    bag.write("runs.csv", "Samples\nname\nalice\nbob\n")
    message = refusal(bag, "--csv", "runs.csv", "--", "echo", "{}")
    assert 'runs.csv, line 1: "Samples" may be the header, or a title' in message
    assert output(bag, "--csv", "runs.csv", "--", "echo", "{name}") == "alice\nbob\n"


def test_a_markdown_fence_is_not_taken_for_a_row(bag):
    bag.write("runs.csv", "```csv\nname\nalice\n```\n")
    assert "line 1: this is a Markdown fence" in refusal(bag, "--csv", "runs.csv", "--", "echo", "{name}")


def test_a_no_break_space_between_the_words_of_a_step_is_named(bag):
    bag.write("flow.yaml", "steps:\n  one:\n    run: touch\u00a0made\n")
    assert "no-break space" in refusal(bag, "flow.yaml")
    bag.write("flow.yaml", "steps:\n  one:\n    run: echo '5\u00a0km'\n")
    assert output(bag, "flow.yaml") == "5\u00a0km\n"


def test_a_bad_last_row_stops_the_run_before_anything_starts(bag):
    bag.write("runs.csv", CLEAN + "3,too,many\n")
    assert "runs.csv, line 4" in refusal(bag, "--csv", "runs.csv", "--", "touch", "{alpha}")


def test_a_mistyped_column_stops_the_run(bag):
    bag.write("runs.csv", CLEAN)
    assert 'no column "alhpa". Did you mean "alpha"?' in refusal(bag, "--csv", "runs.csv", "--", "touch", "{alhpa}")


@pytest.mark.parametrize("command", [
    ["--", "printf", "%s\\0", "{cell}"],
    ["--shell", "--", "printf '%s\\0' {cell}"],
    ["--shell", "--", "printf '%s\\0' \"{cell}\""],
    ["--shell", "--", "printf '%s\\0' '{cell}'"],
])
def test_cells_reach_the_command_byte_for_byte_and_stay_text(any_bag, command):
    cells = [b"$(touch made)", b"`touch made`; *", b"it's \"so\"", b" two\r\nlines ", b"caf\xe9", b"{cell}", b"\\", b""]
    any_bag.write("runs.csv", b"id,cell\n" + b"".join(b'1,"%s"\n' % cell.replace(b'"', b'""') for cell in cells))
    assert output(any_bag, "--csv", "runs.csv", *command, text=False).split(b"\0")[:-1] == cells
    assert not (any_bag / "made").exists()


def test_braces_for_awk_get_through_or_the_message_says_how(bag):
    bag.write("1.txt", "a b\n")
    assert "write {{print}}" in refusal(bag, "--range", "1..1", "--", "awk", "{print}", "{}.txt")
    assert output(bag, "--range", "1..1", "--", "awk", "{{print}}", "{}.txt") == "a b\n"
    assert output(bag, "--range", "1..1", "--", "awk", "{print $2}", "{}.txt") == "b\n"


def test_the_advice_for_a_placeholder_of_gnu_parallel_works(bag):
    message = refusal(bag, "--param", "f=a.png", "--", "echo", "{.}")
    assert output(bag, "--param", "f=a.png", "--shell", "--", message.split("'")[2]) == "a 1\n"


def test_a_script_without_shell_gets_a_hint(bag):
    assert "--shell" in bag("run", "--range", "1..2", "--", "echo {} | wc", status=1).stderr


def test_no_rows_make_an_empty_job_and_a_warning(any_bag):
    done = any_bag("run", "--lines", "-", "--", "echo", "{}", input="")
    assert done.stdout == "" and "no rows" in done.stderr
    assert any_bag.job("echo")["total"] == 0


def test_a_dry_run_prints_the_commands_and_leaves_no_trace(bag):
    sweep = ["--dry-run", "--param", "p=a b,c", "--", "touch", "{}"]
    assert output(bag, *sweep) == "touch 'a b'\ntouch c\n"
    first = json.loads(output(bag, "--json", *sweep))["jobs"][0]["tasks"][0]
    assert first == {"task": "1", "argv": ["touch", "a b"], "why": None}
    assert list(bag.cwd.iterdir()) == []


@pytest.mark.parametrize("args, words", [
    (["--range", "1..3", "echo", "{}"], "needs a program after --"),
    (["--range", "1..9999999999", "--", "true"], "20,000,000"),
    (["--csv", "absent.csv", "--", "true"], "absent.csv"),
    (["--retrys", "2", "--", "true"], "Did you mean --retries?"),
    (["--timeout", "soon", "--", "true"], "--timeout"),
    (["--memory", "4", "--", "true"], "Give a unit"),
    (["--env", "NOT_SET_ANYWHERE", "--", "true"], "is not set"),
])
def test_bad_usage_is_named_and_runs_nothing(bag, args, words):
    assert words in refusal(bag, *args)
