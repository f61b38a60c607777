"""A cluster whose parts are on separate hosts."""

import random
import re
import sys
from collections import Counter
from contextlib import contextmanager

import pytest

import aiomr
from aiomr.protocol import PROTOCOL_VERSION
from tests.deploy.hosts import Firewall, require, until_up
from tests.support.gates import Gate
from tests.support.programs import AIOMR, run, write_script
from tests.support.s3 import s3_server
from tests.support.waiting import wait_until

TOKEN = "a-token-for-tests-only"


class Cluster:
    def __init__(self, network, env=None):
        self.network, self.head = network, network.add("head")
        self.url = f"http://{self.head.address}:7070"
        self.env = {"AIOMR_TOKEN": TOKEN, **(env or {})}
        self.workers = []

    def start_coordinator(self, *flags):
        command = [*AIOMR, "coordinator", "--host=0.0.0.0", "--state-dir=state", *flags]
        self.coordinator = self.head.start(command, self.env)

    def start_worker(self, name, *flags, host=None, wrapper=()):
        host = host or self.network.add(name)
        flags = [f"--url={self.url}", f"--name={name}", f"--work-dir={name}", "--slots=1", *flags]
        self.workers.append(host.start([*wrapper, *AIOMR, "worker", *flags], self.env))
        return host

    @contextmanager
    def connected(self):
        until_up(self.coordinator, lambda: "listening on" in self.coordinator.log.read_text())
        for worker in self.workers:
            until_up(worker, lambda worker=worker: "is working for" in worker.log.read_text())
        with self.head.entered(), aiomr.connect(self.url, TOKEN) as cluster:
            yield cluster


def names(cluster):
    return {worker["name"] for worker in cluster.workers()}


def on_every_worker(folder, count):
    """A mapper that waits until `count` workers are in it, so that each holds some of the map output."""
    folder.mkdir()

    def mapper(_, number):
        import time

        (folder / aiomr.task().worker).touch()
        while len(list(folder.iterdir())) < count:
            time.sleep(0.01)
        return [(key, number) for key in range(50)]

    return mapper


def sums_across(folder, workers):
    numbers = aiomr.from_items(range(12), splits=12).map(on_every_worker(folder, workers))
    return numbers.reduce(aiomr.Sum(), partitions=6)


@pytest.mark.service
@pytest.mark.timeout(600)
def test_a_job_on_s3_is_exact_through_a_partition_packet_loss_and_a_slow_link(network, tmp_path):
    require("minio", "nft", "tc")
    store, chance = network.add("store"), random.Random(7)
    books = [[f"w{chance.randrange(5000)}" for _ in range(20_000)] for _ in range(12)]
    with store.entered(), s3_server(tmp_path / "s3", store.address) as s3:
        bucket = s3.new_bucket()
        for number, words in enumerate(books):
            s3.client.put_object(Bucket=bucket, Key=f"in/{number:02}.txt", Body=" ".join(words))
        parts = Cluster(network, env=s3.env)
        parts.start_coordinator("--worker-timeout-s=5")
        cut, lossy, slow = (parts.start_worker(name) for name in ("cut", "lossy", "slow"))
        loss = Firewall(lossy, "numgen random mod 100 < 5")
        for host, link in (slow, "eth0"), (network.switch, slow.port):
            host.run(f"tc qdisc add dev {link} root tbf rate 2mbit burst 16kb latency 500ms".split())
        gate = Gate(tmp_path)
        wait = gate.wait

        def mapper(path, line):
            # Only "cut" finishes anything before the partition, and it is in a task when that comes.
            if aiomr.task().worker != "cut" or (tmp_path / "one-done").exists():
                (tmp_path / f"held-{aiomr.task().worker}").touch()
                wait()
            (tmp_path / "one-done").touch()
            aiomr.increment("books")
            return [(word, 1) for word in line.split()]

        with parts.connected() as cluster:
            lines = aiomr.read_text(f"s3://{bucket}/in/", split_bytes=150_000)
            counts = lines.map(mapper).reduce(lambda _, ones: sum(ones), partitions=6)
            job = counts.write_text(f"s3://{bucket}/out", wait=False)
            wait_until(lambda: len(list(tmp_path.glob("held-*"))) == 3, timeout_s=200)
            # It still reaches the store, and goes on with a task that is no longer its own.
            partition = Firewall(cut, f"ip saddr != {store.address}")
            wait_until(lambda: "cut" not in names(cluster))
            gate.open()
            client = cluster.deployment.client()
            wait_until(lambda: client.job(job.id).stages[0].done >= 6, timeout_s=200)
            assert partition.dropped()
            partition.lift()
            wait_until(lambda: "cut" in names(cluster))
            job.wait()
            assert job.counters["books"] == 12
            assert job.stats["attempts"] >= 12 + 6 + 2
            files = [path.removeprefix(f"s3://{bucket}/") for path in job.files]
        text = "".join(s3.client.get_object(Bucket=bucket, Key=key)["Body"].read().decode() for key in files)
        assert {key for key in s3.keys(bucket) if key.startswith("out/")} == {*files, "out/_SUCCESS"}
    expected = Counter(word for words in books for word in words)
    assert sorted(text.splitlines()) == sorted(f"{word}\t{count}" for word, count in expected.items())
    assert loss.dropped()
    assert "overlimits 0 " not in network.switch.run(f"tc -s qdisc show dev {slow.port}".split()).stdout


@pytest.mark.service
def test_workers_find_addresses_that_their_peers_reach(network, tmp_path):
    parts = Cluster(network)
    parts.start_worker("beside", "--url=http://localhost:7070", host=parts.head)
    far = parts.start_worker("far")
    far.ip("address add 10.78.0.1/24 dev lo")  # an address that leads nowhere, and is listed first
    parts.start_coordinator()
    with parts.connected() as cluster:
        found = {worker["name"]: worker["url"].rpartition(":")[0] for worker in cluster.workers()}
        assert found == {"beside": f"http://{parts.head.address}", "far": f"http://{far.address}"}
        job = sums_across(tmp_path / "met", workers=2).run()
        assert sorted(job.records()) == [(key, 66) for key in range(50)]
        assert not any("set aside" in note for note in cluster.deployment.client().job(job.id).notes)


@pytest.mark.service
def test_workers_that_cannot_reach_each_other_are_named_and_the_job_is_exact(network, tmp_path, capfd):
    parts = Cluster(network)
    parts.start_coordinator()
    for name in "a", "b":
        parts.start_worker(name, "--advertise=127.0.0.1", f"--port={7000 + ord(name)}")
    with parts.connected():
        sums_across(tmp_path / "met", workers=2).write_text(tmp_path / "out.txt", backups=False)
    assert sorted((tmp_path / "out.txt").read_text().splitlines()) == sorted(f"{n}\t66" for n in range(50))
    note = r"worker [ab] is set aside: its peers cannot reach http://127.0.0.1:709[78] .* --advertise"
    assert re.search(note, capfd.readouterr().err)


@pytest.mark.service
def test_records_out_of_the_coordinators_reach_are_made_again(network):
    parts = Cluster(network)
    parts.start_coordinator("--worker-timeout-s=3")
    parts.start_worker("hidden", "--advertise=127.0.0.1", "--port=7071")
    with parts.connected():
        job = aiomr.from_items(["a", "b"]).run()
        with pytest.raises(aiomr.Error, match=r"from http://127.0.0.1:7071: .* --advertise"):
            list(job.records())
    parts.start_worker("open")
    with parts.connected() as cluster:
        assert list(cluster.job(job.id).records()) == [(0, "a"), (1, "b")]
        notes = cluster.deployment.client().job(job.id).notes
    assert any("worker hidden is set aside: the coordinator cannot reach" in note for note in notes)


@pytest.fixture
def partly_shared(network, tmp_path):
    """A cluster whose worker "blind" has an empty folder of its own in place of `.data`."""
    require("bwrap")
    parts = Cluster(network)
    parts.data = tmp_path / "data"
    parts.data.mkdir()
    for number in range(6):
        (parts.data / f"{number}.txt").write_text(f"{number}\n")
    parts.start_coordinator()
    parts.start_worker("blind", wrapper=["bwrap", "--dev-bind", "/", "/", "--tmpfs", parts.data])
    return parts


@pytest.mark.service
def test_an_input_that_a_worker_lacks_is_named(partly_shared, capfd):
    parts = partly_shared
    lines = aiomr.read_text(parts.data, split_bytes=2).map(lambda _, line: [(line, None)])
    with parts.connected(), pytest.raises(aiomr.Error, match=f"{parts.data} .on worker blind"):
        lines.collect()
    parts.start_worker("sighted")
    with parts.connected():
        assert [key for key, _ in lines.collect(backups=False)] == list("012345")
    note = next(line for line in capfd.readouterr().err.splitlines() if "worker blind is set aside" in line)
    assert str(parts.data) in note


@pytest.mark.service
def test_an_output_folder_that_is_not_shared_fails_the_job(partly_shared, tmp_path):
    parts = partly_shared
    parts.start_worker("sighted")
    numbers = aiomr.from_items(range(12), splits=12).map(on_every_worker(tmp_path / "met", 2))
    with parts.connected(), pytest.raises(aiomr.Error, match="every worker must see the same folder"):
        numbers.write_text(parts.data / "out", backups=False)
    assert not (parts.data / "out").exists()


@pytest.mark.parametrize(("command", "status"), [("worker", 1), ("jobs", 2)])
def test_another_protocol_version_is_refused_by_name(command, status, servers):
    servers.start_coordinator()
    source = "import aiomr.protocol as p; p.PROTOCOL_VERSION = 999; from aiomr.cli.main import main; main()"
    done = run([sys.executable, "-c", source, command], env=servers.env, status=status)
    assert f"speaks aiomr protocol {PROTOCOL_VERSION}, not 999" in done.stderr
    assert not servers.listed_workers()


def test_standard_input_reaches_every_worker(servers, tmp_path):
    (tmp_path / "met").mkdir()
    source = f"""
        import os, time, aiomr

        def mapper(path, line):
            open({str(tmp_path / "met")!r} + "/" + aiomr.task().worker, "w").close()
            while len(os.listdir({str(tmp_path / "met")!r})) < 2:
                time.sleep(0.01)
            yield path, line
    """
    command = [*AIOMR, "run", write_script(tmp_path, source), "-", "--split-bytes=2"]
    done = run(command, env=servers.start().env, input="a\nb\nc\n")
    assert done.stdout.splitlines() == ["<stdin>\ta", "<stdin>\tb", "<stdin>\tc"]
