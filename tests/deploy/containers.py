"""The Dockerfile and its containers without Docker: bubblewrap, with this machine's Debian as base image."""

import json
import os
import re
import shutil
import signal
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

import psutil

from tests.deploy.hosts import require
from tests.deploy.manual import ROOT
from tests.support.programs import run

BASE_PATH = "/usr/bin:/usr/sbin"


@dataclass
class Image:
    root: Path
    env: dict = field(default_factory=lambda: {"PATH": BASE_PATH})
    user: str = "0:0"
    workdir: str = "/"
    entrypoint: list = field(default_factory=list)

    def sandbox(self, bind):
        words = ["bwrap", bind, self.root, "/", "--dev", "/dev", "--proc", "/proc", "--chdir", self.workdir]
        return [*words, "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc"]

    def path(self, inside):
        return self.root / inside.lstrip("/")


def _base(root):
    for name in ("usr", "etc", "dev", "proc", "tmp", "data"):  # Docker would make the last as it mounts it
        (root / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    return Image(root)


def build_image(folder):
    """Carry out the Dockerfile. An instruction that is not known here is an error."""
    require("bwrap", "setpriv")
    text = re.sub(r"(?m)^#.*\n", "", (ROOT / "Dockerfile").read_text()).replace("\\\n", "")
    sent = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    stages, args, image = {}, {}, None
    for line in filter(None, text.splitlines()):
        match line.split():
            case ["FROM", "python:${PYTHON}-slim", *name]:
                image = stages[name[-1] if name else ""] = _base(folder / str(len(stages)))
            case ["ARG", setting]:
                args[setting.split("=")[0]] = setting.split("=")[1].strip('"')
            case ["COPY", origin, source, target] if origin.startswith("--from="):
                stage = stages[origin.removeprefix("--from=")]
                shutil.copytree(stage.path(source), image.path(target), symlinks=True)
            case ["COPY", *sources, target]:
                for source in sources:
                    assert source in sent, f".dockerignore leaves out {source}"
                    _copy(ROOT / source, image.path(target))
            case ["RUN", *_]:  # with this machine's settings for pip
                command = [shutil.which("bwrap"), *image.sandbox("--bind")[1:], "sh", "-c", line[4:]]
                run(command, env=args | image.env | {"TMPDIR": "/tmp", "PYTHONPATH": ""}, timeout_s=500)
            case ["ENV", *settings]:
                image.env |= dict(Template(each).substitute(image.env).split("=") for each in settings)
            case ["USER", user]:
                image.user = user
            case ["WORKDIR", workdir]:
                image.workdir = workdir
            case ["ENTRYPOINT", *words]:
                image.entrypoint = json.loads(" ".join(words))
            case ["CMD", *_]:
                pass
            case _:
                raise AssertionError(f"cannot carry out {line!r}")
    return image


def _copy(source, target):
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        target.mkdir(exist_ok=True)
        shutil.copy(source, target)


def open_folder(path):
    path.mkdir(exist_ok=True)
    path.chmod(0o1777)
    return path


class Container:
    """The image, read-only, on a host. `mounts` has a folder for each path; `names`, an address for each."""

    def __init__(self, image, host, *, user, env, mounts, names):
        self.image, self.host = image, host
        hosts = host.folder / f"{host.name}.hosts"
        hosts.write_text("".join(f"{at} {name}\n" for name, at in {**names, host.name: host.address}.items()))
        user_id, group_id = user.split(":")
        self._prefix = [
            *image.sandbox("--ro-bind"),
            *("--unshare-uts", "--hostname", host.name, "--ro-bind", hosts, os.path.realpath("/etc/hosts")),
            *(word for path, folder in mounts.items() for word in ("--bind", folder, path)),
            *("setpriv", "--reuid", user_id, "--regid", group_id, "--clear-groups", "--no-new-privs"),
            *("env", "-i", *(f"{name}={value}" for name, value in (image.env | env).items())),
        ]

    def start(self, args):
        self.process = self.host.start([*self._prefix, *self.image.entrypoint, *args])
        return self

    def run(self, command, **options):
        return self.host.run([*self._prefix, *command], **options)

    def send_signal(self, number=signal.SIGTERM):
        psutil.Process(self.process.pid).children()[0].send_signal(number)
