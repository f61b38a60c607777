"""docker-compose.yml, as Compose reads it, run as nearly as can be without a Docker engine."""

import json
import re
import shlex
import shutil
import signal
from collections import Counter

import pytest

from tests.deploy import manual
from tests.deploy.containers import Container, open_folder
from tests.deploy.hosts import require, until_up
from tests.deploy.manual import ROOT
from tests.support.programs import run

pytestmark = [pytest.mark.service, pytest.mark.timeout(900)]


def config(status=0, **env):
    require("docker-compose", root=False)
    return run(["docker-compose", "config", "--format=json"], cwd=ROOT, env=env, status=status)


def test_there_is_no_default_token():
    assert "set AIOMR_TOKEN" in config(status=1, AIOMR_TOKEN="").stderr


def test_ports_are_on_loopback_and_workers_can_be_scaled():
    services = json.loads(config(AIOMR_TOKEN="secret").stdout)["services"]
    assert [port["host_ip"] for port in services["coordinator"]["ports"]] == ["127.0.0.1"]
    assert not {"ports", "container_name", "hostname"} & services["worker"].keys()


def test_the_manual_lists_its_variables():
    variables = set(re.findall(r"\$\{(\w+)", (ROOT / "docker-compose.yml").read_text()))
    assert variables <= set(re.findall(r"`(\w+)`", (ROOT / "docs" / "deploy.md").read_text()))


def container_of(service, image, host, names):
    mounts = {path: open_folder(host.folder / f"{host.name}-{path[1:]}") for path in ("/tmp", image.workdir)}
    for volume in service["volumes"]:
        mounts[volume["target"]] = folder = host.folder / volume["source"]
        if volume["type"] == "volume" and not folder.exists():  # Docker fills it from the image
            shutil.copytree(image.path(volume["target"]), folder)
    return Container(
        image, host, user=service["user"], env=service["environment"], mounts=mounts, names=names
    )


def up(container, service):
    kind, *check = service["healthcheck"]["test"]
    assert kind == "CMD"
    assert container.run(check, status=None).returncode != 0
    container.start(service["command"])
    until_up(container.process, lambda: container.run(check, status=None).returncode == 0)


def test_its_services_count_words(image, network, tmp_path):
    data = open_folder(tmp_path / "data")
    services = json.loads(config(AIOMR_TOKEN="secret", AIOMR_DATA=str(data)).stdout)["services"]
    assert image.user == services["worker"]["user"] == "1000:1000"
    names = {"coordinator": (head := network.add("c0")).address}
    coordinator = container_of(services["coordinator"], image, head, names)
    up(coordinator, services["coordinator"])
    workers = [container_of(services["worker"], image, network.add(name), names) for name in ("w0", "w1")]
    for worker in workers:
        up(worker, services["worker"])

    def ask(*words):
        return json.loads(coordinator.run(["aiomr", *words, "--json"]).stdout)

    until_up(coordinator.process, lambda: len(ask("workers")) == 2)
    assert {view["url"] for view in ask("workers")} == {f"http://{w.host.address}:7071" for w in workers}

    command, source = manual.block("sh", "compose exec").split(" < ")
    text = (ROOT / source.strip()).read_text()
    counts = Counter("".join(char if char.isalpha() else " " for char in text).split())
    expected = sorted(f"{word}\t{count}" for word, count in counts.items())
    command = shlex.split(command.removeprefix("docker compose exec -T coordinator "))
    assert sorted(coordinator.run(command, input=text).stdout.splitlines()) == expected

    coordinator.send_signal(signal.SIGKILL)
    coordinator.process.wait()
    up(coordinator, services["coordinator"])
    assert list((tmp_path / "state").rglob("journal.sqlite"))
    (data / "in.txt").write_text(text)
    coordinator.run([*command[:-1], "/data/in.txt", "--split-bytes", "200", "-o", "/data/out.txt"])
    assert sorted((data / "out.txt").read_text().splitlines()) == expected

    for container in [*workers, coordinator]:
        container.send_signal()
        assert container.process.wait(60) == 0
