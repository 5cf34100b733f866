"""A host for the deployment page with a real systemd, in namespaces and a cgroup of its own."""
import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import PATIENCE, lines_of, until
from systemd_host import SYSTEMD

BOOT = Path(__file__).with_name("boot_systemd.sh")
UNSHARE = ["unshare", "--mount", "--net", "--uts", "--ipc", "--cgroup", "--pid", "--fork", "--kill-child"]


@contextmanager
def new_cgroup():
    mount = re.search(r"^\S+ (\S+) cgroup2 rw", Path("/proc/mounts").read_text(), re.MULTILINE)
    if os.geteuid() != 0 or not mount or "overlay" not in Path("/proc/filesystems").read_text():
        pytest.skip("booting systemd needs root, cgroup2 and overlayfs")
    own = re.search(r"^0::(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)[1]
    cgroup = Path(tempfile.mkdtemp(prefix="taskbag-test-", dir=mount[1] + own))
    cgroup.chmod(0o755)
    try:
        yield cgroup
    finally:
        until(lambda: "populated 0" in lines_of(cgroup / "cgroup.events"), "the host's processes to end")
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)


@contextmanager
def booted_host(bag, *files):
    """Gives a function that runs a script there, in /root with the files, and returns what it printed."""
    with new_cgroup() as cgroup:
        (bag / "scratch").mkdir()
        joining = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup]
        host = bag.spawn(*joining, *UNSHARE, BOOT, bag / "scratch", SYSTEMD, *files)

        def run(script, check=True):
            enter = ["nsenter", "--target", *lines_of(cgroup / "init.scope/cgroup.procs")[:1], "--all", "--wdns=/root"]
            done = subprocess.run([*enter, "sh", "-ec", script], env={"PATH": "/usr/sbin:/usr/bin"}, text=True,
                                  stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE)
            assert done.returncode == 0 or not check, f"{script}\n{done.stdout}{done.stderr}{journal()}"
            return done.stdout.strip()

        def journal():
            return run("journalctl --lines 40", check=False)

        try:
            until(lambda: not host.is_running or lines_of(cgroup / "init.scope/cgroup.procs"), "systemd")
            assert host.is_running, host.stderr
            until(lambda: run("systemctl is-system-running", check=False) == "running", "the boot")
            run("systemctl start systemd-journald")
            yield run
        finally:
            host.kill()
