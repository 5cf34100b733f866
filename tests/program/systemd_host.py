"""A host for the deployment page: its /etc, /var and /usr/local are in a directory, and units run without systemd."""
import re
import shlex
import signal
import socket
import subprocess
import uuid
from pathlib import Path

from harness import PATIENCE, TASKBAG
from installing import install

SYSTEM_PATH = re.compile(r"(?<![\w./])(?=/(etc|var|usr/local)/)")
SYSTEMD = TASKBAG.parent / "systemd"  # Unpacked by ./dev test.


class Host:
    def __init__(self, bag, name, renamed):
        """`renamed` replaces words of the page, such as its addresses."""
        self.bag = bag
        self.name = name
        self.root = bag / name
        self.renamed = renamed
        self.services = {}
        self.owners = {}  # What the page gives to which user. Only root could do that.
        (self.root / "var/lib").mkdir(parents=True)
        self.env = {
            "PATH": f"{self.root}/usr/local/bin:{SYSTEMD}/bin:{SYSTEMD}/usr/bin:{bag.env['PATH']}",
            "LD_LIBRARY_PATH": ":".join(str(file.parent) for file in SYSTEMD.rglob("lib*.so*")),
            "SYSTEMD_UNIT_PATH": f"{self.root}/usr/local/lib/systemd/system:{SYSTEMD}/lib/systemd/system",
        }
        install(self / "/usr/local", "program")

    def __truediv__(self, path):
        return self.root / path.lstrip("/")

    def localise(self, text):
        for word, replacement in self.renamed.items():
            text = text.replace(word, replacement)
        return SYSTEM_PATH.sub(str(self.root), text)

    def follow(self, block):
        """Runs a block of the page, and returns what it printed."""
        return "".join(self._run(line) for line in self.localise(block).splitlines())

    def _run(self, line):
        words = shlex.split(line)
        if words[0] == "systemctl":
            self.systemctl(*words[1:])
            return ""
        if words[0] == "apt":
            (self / "/usr/local/bin/taskbag").unlink()
            install(self / "/usr/local", "program")
            return ""
        if words[0] == "chown":
            self.owners[words[-1]] = words[-2].rstrip(":")
            return ""
        if words[:2] == ["install", "-o"]:
            self.owners[words[-1]] = words[2]
            line = shlex.join(["install", *words[3:]])
        if words[0] == "systemd-sysusers":
            line += f" --dry-run --root={self.root} 2>&1"
        done = subprocess.run(line, shell=True, cwd=self.bag.cwd, env=self.bag.env | self.env, text=True,
                              capture_output=True, timeout=PATIENCE)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout

    def unit_file(self, unit):
        return self / f"/usr/local/lib/systemd/system/{unit}.service"

    def unit_text(self, unit):
        """With the program where systemd's own search path would find it."""
        return self.localise(self.unit_file(unit).read_text().replace("ExecStart=", "ExecStart=/usr/local/bin/"))

    def settings(self, unit):
        text = self.unit_text(unit).replace("%H", self.name)
        return dict(re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE))

    def systemctl(self, *words):
        match words:
            case ["daemon-reload"]:
                pass
            case ["enable", "--now", unit]:
                self.start(unit)
            case ["restart", unit]:
                self.ask_to_stop(unit)
                self.await_success(unit)
                self.start(unit)
            case ["kill", "--kill-whom=main", "--signal=SIGTERM", unit]:
                self.services[unit].signal(signal.SIGTERM)
            case _:
                raise AssertionError(f"the test does not know systemctl {words}")

    def start(self, unit):
        settings = self.settings(unit)
        if "StateDirectory" in settings:
            mode = int(settings.get("StateDirectoryMode", "755"), 8)
            (self / "/var/lib" / settings["StateDirectory"]).mkdir(mode, exist_ok=True)
        file = Path(settings["EnvironmentFile"].removeprefix("-"))
        lines = settings.get("Environment", "").split() + (file.read_text().splitlines() if file.exists() else [])
        env = dict(line.split("=", 1) for line in lines)
        command = re.sub(r"\$\{?(\w+)\}?", lambda name: env.get(name[1], ""), settings["ExecStart"]).split()
        assert all(self.owners[word] == settings["User"] for word in command if word in self.owners)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            name = uuid.uuid4().hex
            manager.bind(f"\0{name}")
            manager.settimeout(PATIENCE)
            if settings["Type"] == "notify":
                env["NOTIFY_SOCKET"] = f"@{name}"
            self.services[unit] = self.bag.spawn(*command, env=env, cwd=settings.get("WorkingDirectory", self.root),
                                                 umask=int(settings.get("UMask", "022"), 8))
            assert settings["Type"] != "notify" or manager.recv(100) == b"READY=1"

    def ask_to_stop(self, unit):
        self.services[unit].signal(signal.Signals[self.settings(unit).get("KillSignal", "SIGTERM")])

    def await_success(self, unit):
        assert self.services[unit].wait() in (0, int(self.settings(unit).get("SuccessExitStatus", 0)))
