"""Types the manual's commands into a shell, in a directory with stand-ins for what they take a reader to have."""
import contextlib
import os
import re
import shutil
import signal

from cluster import Ports, kill_and_await, members_under
from harness import ROOT, TASKBAG, until

DAX = """<adag version="2.1">
<job id="a" name="first" runtime="2"/><job id="b" name="second" runtime="3"/><child ref="b"><parent ref="a"/></child>
</adag>"""
WORKFLOW = "steps: {greet: {runtime: 1m, outputs: greeting.txt, run: 'echo hello > {outputs}'}}"
FILES = {
    "runs.csv": "sample,alpha\na.dat,0.1\nb.dat,0.5\n",
    "files.txt": "words.txt\n",
    "ids.txt": "1\n2\n",
    "words.txt": "word\n" * 1500,
    "cat.png": "",
    "dog.png": "",
    "align.yaml": WORKFLOW,
    "flow.yaml": WORKFLOW,
    "survey.dax": DAX,
    "resources/MONTAGE.n.50.0.dax": DAX,
    "resources/LIGO.n.50.0.dax": DAX,
    "inputs/fruit.txt": "pear\napple\n",
    "workflow.yml": """pegasus: "5.0"
transformationCatalog: {transformations: [{name: sort, sites: [{name: condorpool, pfn: /usr/bin/sort}]}]}
jobs: [{id: a, name: sort, arguments: [fruit.txt], uses: [{lfn: fruit.txt, type: input}]}]
""",
}
PROGRAMS = {
    "simulate": 'echo "$@"',
    "fit": 'echo "$@"',
    "count": 'echo "$1"',
    "map": 'wc -l < "$1" > "$1.out"',
    "rent.sh": 'sh -c "exec $TASKBAG_WORKER" > /dev/null 2>&1 &',
    "release.sh": "true",
    # Another host is a directory.
    "../bin/ssh": 'mkdir -p "$HOME/$1" && cd "$HOME/$1" && shift && exec sh -c "$*"',
    "../bin/scp": 'mkdir -p "$HOME/${3%:}" && exec cp "$1" "$2" "$HOME/${3%:}"',
    # A Slurm that takes nothing, so that a real one on PATH is left alone. test_slurm.py has the real one.
    "../bin/sbatch": "echo 'the partition is closed' >&2; exit 1",
    "../bin/squeue": "true",
    "../bin/scancel": "true",
    "../bin/scontrol": "true",
}
# What a command prints once the next can be typed, if it goes on running.
READY = {"server": "taskbag: ready", "gateway": "taskbag: ready", "worker": "Joined as", "dashboard": "#token="}


class Newcomer:
    def __init__(self, bag, site):
        self.bag = bag
        self.renamed = {"https://example.org": site.url, "/srv/work": str(bag.cwd), "/scratch": str(bag / "scratch")}
        self._ports = Ports()
        self._addresses = {}
        self._starting = []
        self._shells = []
        home = bag.cwd.parent
        for name, text in FILES.items():
            bag.write(name, text)
        for name, body in PROGRAMS.items():
            bag.script(name, body)
        shutil.copytree(ROOT / "examples", bag / "examples", ignore=shutil.ignore_patterns("out", ".taskbag"))
        (bag / "build").symlink_to(TASKBAG.parent)
        (home / ".curlrc").write_text("silent\nshow-error\nfail-with-body\n")
        bag.env |= {"HOME": str(home), "CURL_HOME": str(home), "PATH": f"{home}/bin:{TASKBAG.parent}:{bag.env['PATH']}"}

    def _address(self, found):
        key = found[0].replace("0.0.0.0", "127.0.0.1")
        if key not in self._addresses:
            self._addresses[key] = f"127.0.0.1:{self._ports.take()}"
        return self._addresses[key]

    def localise(self, text):
        """Moves every address to a free port of loopback."""
        text = re.sub(r"\b[\w.]+:\d{4}\b", self._address, text)
        for word, replacement in self.renamed.items():
            text = text.replace(word, replacement)
        assert not re.search(r"\w://(?!(\w+:\w+@)?127\.0\.0\.1:)", text), f"this would reach another host: {text}"
        return text

    def follow(self, page):
        blocks = [block for block in page.blocks if not block.is_left_out]
        for block in blocks:
            if block.file:
                self.bag.write(block.file, self.localise(block.text))
        for block in blocks:
            for command, shown in block.commands() if block.is_shell else []:
                print(f"{block.place}: {command}")
                self.type(self.localise(command), shown)
        self._await_readiness()

    def type(self, command, shown):
        command = re.sub(r"\s+# .*", "", command)
        assert not re.search(r"\b(sudo|apt|apt-get|systemctl)\b", command), f"this would change the machine: {command}"
        ready = next((text for name, text in READY.items() if re.search(rf"taskbag {name}\b", command)), "")
        if not command.startswith("taskbag server"):  # A cluster's node is ready only once the next is up.
            self._await_readiness()
        if ready or command.endswith("&"):
            self._starting.append((self._shell(command.removesuffix("&")), ready))
            return
        shell = self._shell(f'{{ {command}\n}} || exit\nenv -0 > "$HOME/variables"')
        assert shell.wait() == 0, shell.stdout
        printed = iter(shell.stdout.splitlines())
        assert all(line in printed for line in shown), f"the page shows {shown}, but it printed:\n{shell.stdout}"
        variables = (self.bag.cwd.parent / "variables").read_text().split("\0")[:-1]
        self.bag.env = dict(variable.split("=", 1) for variable in variables)

    def _shell(self, script):
        """Its variables and functions are exported, so that they can be handed to the next."""
        self._shells.append(self.bag.spawn("bash", "-a", "-o", "pipefail", "-c", f"exec 2>&1\n{script}"))
        return self._shells[-1]

    def _await_readiness(self):
        for shell, ready in self._starting:
            until(lambda: ready in shell.stdout or not shell.is_running, repr(ready))
            assert shell.is_running, shell.stdout
        self._starting.clear()

    def close(self):
        for shell in reversed(self._shells):
            if shell.is_running:
                print(f"--- {shell.popen.args[-1]}\n{shell.stdout[-3000:]}")  # Shown if the test failed.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
                shell.wait()
        for member in members_under(self.bag.cwd):
            kill_and_await(member)
        for data in list(self.bag.cwd.glob("*/node*/etcd")):
            shutil.rmtree(data)  # Its write-ahead log takes 128 MB from the start.
        self._ports.close()
