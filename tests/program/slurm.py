"""Debian's Slurm on loopback, run from where ./dev has unpacked it."""
import os
import subprocess

import pytest
from harness import TASKBAG, Process, free_ports, until

UNPACKED = TASKBAG.parent / "slurm"
CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/munge
AuthInfo=socket={place}/munge.sock
SlurmUser=root
PluginDir={plugins}
StateSaveLocation={place}/state
SlurmdSpoolDir={place}/spool
SlurmctldPidFile={place}/slurmctld.pid
SlurmdPidFile={place}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=1000 State=UNKNOWN
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=urgent Nodes=ALL PriorityTier=10 State=UP
PartitionName=closed Nodes=ALL State=DOWN
"""


class Slurm:
    def __init__(self, place):
        self.place = place
        self.daemons = []
        self.env = {"PATH": f"{place}/bin:{os.environ['PATH']}", "SLURM_CONF": f"{place}/slurm.conf"}

    def start(self):
        if not UNPACKED.exists():
            pytest.skip("needs the Slurm that ./dev test unpacks")
        if os.getuid() != 0 or subprocess.run(["unshare", "--mount", "--uts", "true"]).returncode != 0:
            pytest.skip("Slurm's daemons need root, and namespaces of their own")
        self._lay_out()
        munge = [f"--{name}={self.place}/munge.{name}" for name in ("key-file", "pid-file", "log-file", "seed-file")]
        self._launch("munged", "--foreground", "--force", f"--socket={self.place}/munge.sock", *munge)
        until((self.place / "munge.sock").exists, "munged")
        self._launch("slurmctld", "-D")
        self._launch("slurmd", "-D")
        until(lambda: self("sinfo", "--noheader", "--partition=main", "--format=%t") == ["idle"], "Slurm's node")

    def _lay_out(self):
        plugins = next(UNPACKED.glob("usr/lib/*/slurm-wlm"))
        for name in "bin", "state", "spool":
            (self.place / name).mkdir()
        for program in [*UNPACKED.glob("usr/bin/s*"), *UNPACKED.glob("usr/sbin/*")]:
            wrapper = self.place / "bin" / program.name.removesuffix("-wlm")
            wrapper.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={plugins}:{plugins.parent} exec {program} "$@"\n')
            wrapper.chmod(0o755)
        (self.place / "munge.key-file").touch(0o600)
        (self.place / "munge.key-file").write_bytes(os.urandom(1024))
        text = CONFIGURATION.format(place=self.place, plugins=plugins, ports=free_ports(2))
        (self.place / "slurm.conf").write_text(text)

    def _launch(self, name, *args):
        # The daemons listen on their host's name, and slurmd looks for slurmstepd only in /usr/sbin.
        script = 'hostname localhost && mount --bind "$0" /usr/sbin && exec "$@"'
        argv = ["unshare", "--mount", "--uts", "sh", "-c", script, self.place / "bin", name, *args]
        self.daemons.append(Process(argv, self.place / name, env=self.env))

    def __call__(self, *argv):
        """The lines that one of Slurm's tools prints."""
        assert all(daemon.is_running for daemon in self.daemons), [daemon.stderr for daemon in self.daemons]
        return subprocess.run(argv, env=self.env, capture_output=True, text=True).stdout.splitlines()

    def queue(self, *args):
        """The names of the jobs."""
        return self("squeue", "--noheader", "--format=%j", *args)

    def clear(self):
        self("scancel", "--user=root")
        until(lambda: not self.queue(), "an empty queue")

    def close(self):
        for daemon in reversed(self.daemons):
            daemon.kill()
