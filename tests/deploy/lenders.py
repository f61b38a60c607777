"""A real Ray and a real Slurm, each private, on a host that has only loopback."""

import importlib.util
import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import psutil

from tests.deploy.hosts import Host, lacking, require, until_up
from tests.support.programs import write_script
from tests.support.waiting import wait_until


class Lender:
    """`opening` is the call that asks it for two workers of one slot."""

    def __init__(self, name):
        require("ip")
        self.folder = Path(tempfile.mkdtemp(prefix=name))  # short, as Unix sockets go in it
        self.host = Host(name, self.folder)
        self.env = {}

    def run(self, *command, **options):
        return self.host.run(command, env=self.env, cwd=self.folder, **options)

    def run_script(self, source, **options):
        return self.run(sys.executable, write_script(self.folder, source), **options)

    def close(self):
        self.host.close()
        shutil.rmtree(self.folder)


class Ray(Lender):
    opening = "aiomr.on_ray(workers=2, slots=1)"

    def start(self):
        if importlib.util.find_spec("ray") is None:
            lacking("the `ray` extra")
        self.env = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": str(self.folder), "HOME": str(self.folder)}
        self.env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(16).hex()}
        flags = "--head --block --num-cpus=2 --object-store-memory=100000000 --include-dashboard=false"
        head = self.host.start(
            [Path(sys.executable).with_name("ray"), "start", "--disable-usage-stats", *flags.split()],
            self.env | {"PYTHONUNBUFFERED": "1"},
        )
        until_up(head, lambda: "Ray runtime started" in head.log.read_text())

    def take_back(self, worker):
        """Kill the Ray task, as the loss of its node would."""
        psutil.Process(worker["pid"]).parent().kill()

    def wait_until_idle(self):
        self.run_script("""
            import ray, time
            ray.init("auto")
            while ray.available_resources().get("CPU") != 2:
                time.sleep(0.1)
        """)


class Slurm(Lender):
    opening = "aiomr.on_slurm(workers=2, slots=1, sbatch_args=['--time=10', '--export=NONE'])"

    def start(self):
        require("munged", "slurmctld", "slurmd", "sbatch")
        folder, node = self.folder, socket.gethostname().partition(".")[0]
        # With 127.0.0.1 alone, getaddrinfo tells Slurm that the host has no IPv4.
        self.host.ip("address add 127.0.0.2/8 dev lo")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        munge = self.host.start(["munged", "--foreground", "--force", f"--socket={folder}/munge", *files])
        until_up(munge, (folder / "munge").exists)
        settings = f"""
            ClusterName=test
            SlurmctldHost={node}(127.0.0.1)
            SlurmUser=root
            AuthInfo=socket={folder}/munge
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SchedulerParameters=batch_sched_delay=0,sched_interval=1
            SlurmdParameters=config_overrides
            MessageTimeout=60
            NodeName={node} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
            PartitionName=all Nodes=ALL Default=YES
        """
        (folder / "spool").mkdir()
        # Nothing here uses cgroups, but slurmd loads a plug-in for them, and only this one needs no mount.
        write_script(folder, "CgroupPlugin=cgroup/v1", "cgroup.conf")
        self.env = {"SLURM_CONF": str(write_script(folder, settings, "slurm.conf"))}
        self.host.start(["slurmctld", "-D"], self.env)
        daemon = self.host.start(["slurmd", "-D"], self.env)
        until_up(daemon, lambda: self.run("sinfo", "-h", "-o%t", status=None).stdout.strip() == "idle")

    def take_back(self, worker):
        self.run("scancel", worker["name"].removeprefix("slurm-"))

    def wait_until_idle(self):
        wait_until(lambda: not self.run("squeue", "--noheader").stdout, what="the queue to empty")
