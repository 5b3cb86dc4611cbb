"""Two machines of the test's own: network namespaces that reach each other and nothing else."""

import contextlib
import os
import signal
import subprocess
import sys
from typing import NamedTuple

import pytest

from distributed.launching import MPIEXEC

LINK = "link0"
SLURM = """
ClusterName=test
SlurmctldHost={host}({first.address})
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
KillWait=2
"""


class Machine(NamedTuple):
    name: str
    address: str

    def command(self, *words):
        return ["ip", "netns", "exec", self.name, *map(str, words)]

    def run(self, *words):
        return subprocess.check_output(self.command(*words), text=True)

    def bytes_received(self):
        return int(self.run("cat", f"/sys/class/net/{LINK}/statistics/rx_bytes"))

    def processes(self):
        return subprocess.check_output(["ip", "netns", "pids", self.name], text=True).split()

    def runs_python(self):
        programs = (os.path.realpath(f"/proc/{process}/exe") for process in self.processes())
        return os.path.realpath(sys.executable) in programs

    def remove(self):
        """A launcher's helper outlives a cut cable."""
        for process in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(process), signal.SIGKILL)
        ip(f"netns delete {self.name}")

    def unplug(self):
        self.run("ip", "link", "set", LINK, "down")


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


@pytest.fixture
def machines(request, monkeypatch):
    pair = [Machine(f"glueball-{os.getpid()}-{n}", f"192.0.2.{n}") for n in (1, 2)]
    for machine in pair:
        ip(f"netns add {machine.name}")
        request.addfinalizer(machine.remove)
    ip(f"link add {LINK} netns {pair[0].name} type veth peer {LINK} netns {pair[1].name}")
    for name, address in pair:
        ip(f"-n {name} address add {address}/24 dev {LINK}")
        ip(f"-n {name} link set {LINK} up")
        ip(f"-n {name} link set lo up")
    monkeypatch.setenv("UCX_TLS", "tcp,self")  # or MPICH would find the memory that they share
    return pair


@pytest.fixture
def mpiexec(machines, tmp_path):
    """Starts a rank on each machine. A script takes the place of ssh."""
    first, second = machines
    remote_shell = tmp_path / "remote-shell"
    remote_shell.write_text(f'#!/bin/sh\nshift\nexec ip netns exec {second.name} sh -c "$*"\n')
    remote_shell.chmod(0o755)
    options = f"-launcher rsh -iface {LINK} -hosts {first.address},{second.address} -n 2"
    return first.command(MPIEXEC, "-launcher-exec", remote_shell, *options.split())


@pytest.fixture
def srun(machines, tmp_path, request, monkeypatch):
    """Starts a rank on each machine, in a Slurm cluster of the two."""
    first = machines[0]
    nodes = (f"NodeName=n{n} NodeAddr={each.address}" for n, each in enumerate(machines))
    settings = tmp_path / "slurm.conf"
    settings.write_text(SLURM.format(folder=tmp_path, host=os.uname().nodename, first=first))
    with settings.open("a") as file:
        print(*nodes, "PartitionName=all Nodes=ALL Default=YES", sep="\n", file=file)
    # No control group is used, but slurmd would look for them to choose this.
    settings.with_name("cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    monkeypatch.setenv("SLURM_CONF", str(settings))
    daemons = [first.command("slurmctld", "-D")]
    daemons += [each.command("slurmd", "-D", "-N", f"n{n}") for n, each in enumerate(machines)]
    for command in daemons:
        daemon = subprocess.Popen(command)
        request.addfinalizer(daemon.wait)
        request.addfinalizer(daemon.terminate)
    return first.command("srun", "--nodes=2", "--ntasks=2")
