"""The installed tree, the .deb files and the tarball, used outside the checkout."""
import gzip
import re
import shutil
import subprocess

import pytest

from harness import PATIENCE, ROOT
from installing import install, make_packages

pytestmark = [
    pytest.mark.xdist_group("packages"),  # So that they are made once.
    pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's dpkg-dev"),
]

# A line editor needs a terminal, so an inner zsh is typed at. Ctrl-A puts a command before the completed line.
TAB_IN_ZSH = r"""
zmodload zsh/zpty
zpty inner zsh -f -i
zpty -w inner "bindkey -e; fpath=($1 \$fpath); autoload compinit; compinit -D -u; $2"
zpty -w inner $'taskbag resu\t\C-a>completed print -r -- '
zpty -w inner exit
while zpty -r inner; do :; done > /dev/null
cat completed
"""


def output_of(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, timeout=PATIENCE, **options).stdout


def files_under(prefix):
    return {file.relative_to(prefix).as_posix() for file in prefix.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with the packages, and a prefix for each way to install."""
    folder = tmp_path_factory.mktemp("packages")
    make_packages(folder)
    install(folder / "installed/usr")
    for archive in folder.glob("*.deb"):
        output_of("dpkg-deb", "--extract", archive, folder / "deb")
    (folder / "tarball/usr").mkdir(parents=True)
    output_of("tar", "-xf", *folder.glob("*.tar.gz"), "-C", folder / "tarball/usr", "--strip-components=1")
    return folder


@pytest.fixture
def in_shell(bag, made):
    """Runs a shell with the tarball's program on its PATH."""
    env = {"PATH": f"{made}/tarball/usr/bin:/usr/bin:/bin", "HOME": str(bag.cwd), "TERM": "xterm",
           "XDG_DATA_DIRS": f"{made}/tarball/usr/share"}
    return lambda *command: output_of(*command, cwd=bag.cwd, env=env, stdin=subprocess.DEVNULL)


@pytest.mark.parametrize("way", ["installed", "deb", "tarball"])
def test_the_program_runs_tasks_and_calls_and_comes_with_its_manual_and_completions(bag, site, made, way):
    prefix = made / way / "usr"
    alone = {"cwd": bag.cwd, "env": {"PATH": f"{prefix}/bin:/usr/bin:/bin", "no_proxy": "*"}}
    assert output_of("taskbag", "run", "--range", "1..3", "-k", "--", "echo", "{}", **alone) == "1\n2\n3\n"
    output_of("taskbag", "run", "--url", site.url + "/" + way, **alone)
    assert [request.path for request in site.requests] == ["/" + way]
    assert {
        "share/man/man1/taskbag.1.gz", "share/bash-completion/completions/taskbag", "share/zsh/site-functions/_taskbag",
        "share/fish/vendor_completions.d/taskbag.fish", "share/doc/taskbag/copyright", "share/doc/taskbag/changelog.gz",
        "lib/systemd/system/taskbag-server.service", "lib/sysusers.d/taskbag.conf",
    } <= files_under(prefix)


def test_the_debs_hold_all_that_is_installed_and_the_tarball_all_but_the_library(made):
    installed = files_under(made / "installed/usr")
    assert files_under(made / "deb/usr") == installed
    assert files_under(made / "tarball/usr") == {
        name for name in installed if not re.match(r"include/|lib[^/]*/(cmake/)?taskbag/|share/doc/libtaskbag", name)}


def test_the_program_needs_only_glibc_2_34_and_libgcc(made):
    headers = output_of("objdump", "--private-headers", made / "tarball/usr/bin/taskbag")
    assert set(re.findall(r"NEEDED +(lib\S+)", headers)) == {"libc.so.6", "libm.so.6", "libgcc_s.so.1"}
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 34


def test_the_debs_depend_on_what_they_load_and_link(made):
    program, library = (output_of("dpkg-deb", "--field", *made.glob(f"{name}_*.deb"), "Depends").strip()
                        for name in ("taskbag", "libtaskbag-dev"))
    assert {"libc6", "libcurl4"} <= set(program.replace(",", "").split())
    output_of("dpkg-checkbuilddeps", "-I", "-d", f"{program}, {library}", "/dev/null")
    linked = re.findall(r"/usr/lib/[^;\"]+\.a", (made / "deb/usr/lib/cmake/taskbag/library.cmake").read_text())
    assert set(re.findall(r"^[^:]+", output_of("dpkg-query", "--search", *linked), re.M)) <= set(library.split(", "))


def test_the_manual_has_every_word_of_the_help(bag, made):
    source = gzip.decompress((made / "installed/usr/share/man/man1/taskbag.1.gz").read_bytes())
    groff = ["groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=400n"]  # Warnings on, plain text, no line breaks.
    shown = subprocess.run(groff, input=source, capture_output=True)
    assert (shown.returncode, shown.stderr) == (0, b"")
    manual = " ".join(shown.stdout.decode().split())
    for name in re.findall(r"^  (\w+)  ", bag("--help").stdout, re.MULTILINE):
        for line in bag(name, "--help").stdout.splitlines():
            assert " ".join(re.sub(r"^\w+:", "", line).split()) in manual


def test_the_changelog_starts_with_this_release(bag):
    assert re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == bag("--version").stdout.split()[1]


def test_the_installed_script_completes_in_bash(made, in_shell):
    script = "source $1; COMP_WORDS=(taskbag resu) COMP_CWORD=1; _taskbag taskbag resu; echo $COMPREPLY"
    file = made / "tarball/usr/share/bash-completion/completions/taskbag"
    assert in_shell("bash", "-c", script, "bash", file) == "results\n"


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
@pytest.mark.parametrize("is_installed", [True, False])
def test_the_first_tab_completes_in_zsh(made, in_shell, is_installed):
    loading = [made / "tarball/usr/share/zsh/site-functions", ":"] if is_installed else [
        "", "source <(taskbag completion zsh)"]
    assert in_shell("zsh", "-f", "-c", TAB_IN_ZSH, "zsh", *loading) == "taskbag results\n"


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_fish_finds_the_installed_completions(in_shell):
    assert "--dry-run" in in_shell("fish", "-c", "complete --do-complete 'taskbag run --dry'").split()
