"""The Helm chart: a real API server judges its objects, and its containers run as processes."""

import http.client
import json
import re
import shlex
import ssl
from contextlib import closing, suppress

import pytest

import aiomr
from tests.deploy import manual
from tests.deploy.containers import Container, open_folder
from tests.deploy.hosts import Host, require, until_up
from tests.deploy.manual import ROOT
from tests.support.gates import GATE_SOURCE, Gate
from tests.support.programs import run

pytestmark = [pytest.mark.service, pytest.mark.timeout(900)]

EVERY_OPTION = {
    "imagePullSecrets": [{"name": "pull"}],
    "coordinator": {"storageClass": "fast", "args": ["--keep-days", 3], "nodeSelector": {"disk": "ssd"}},
    "worker": {
        "dataClaim": "data",
        "serviceAccountName": "tasks",
        "env": [{"name": "AWS_REGION", "value": "eu-west-1"}],
        "envFrom": [{"secretRef": {"name": "s3"}}],
        "tolerations": [{"key": "spot", "operator": "Exists"}],
    },
}


def helm(*words, **options):
    require("helm", root=False)
    return run(["helm", *words], cwd=ROOT, **options)


def manuals_arguments():
    return shlex.split(manual.block("sh", "helm install").partition("helm install")[2])


def rendered(values):
    import yaml

    done = helm("template", *manuals_arguments(), "--values=-", input=json.dumps(values))
    return {each["kind"]: each for each in yaml.safe_load_all(done.stdout)}


@pytest.mark.parametrize(
    ("setting", "words"),
    [("image=", "set image"), ("tokenSecret=", "set tokenSecret"), ("worker.replica=3", "replica")],
)
def test_missing_and_misspelt_values_are_refused(setting, words):
    assert words in helm("template", *manuals_arguments(), "--set", setting, status=1).stderr


def test_it_has_the_packages_version():
    assert f"appVersion: {aiomr.__version__}\n" in helm("show", "chart", "deploy/aiomr").stdout


class ApiServer:
    def __init__(self, host):
        self.host, folder = host, host.folder
        run(["openssl", "genrsa", "-out", folder / "signing.key", "2048"])
        (folder / "tokens.csv").write_text("test-token,admin,1,system:masters\n")
        host.start(["etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--log-level=error"])
        flags = """
            --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1
            --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv
            --service-account-issuer=https://localhost --service-account-key-file=signing.key
            --service-account-signing-key-file=signing.key --service-cluster-ip-range=10.77.1.0/24
            --disable-admission-plugins=ServiceAccount
        """
        until_up(host.start(["kube-apiserver", *flags.split()]), self._is_ready, timeout_s=300)

    def _is_ready(self):
        with suppress(OSError):
            return self.request("GET", "/readyz")[0] == 200

    def request(self, method, path, body=None):
        context = ssl.create_default_context(cafile=self.host.folder / "certs" / "apiserver.crt")
        headers = {"Authorization": "Bearer test-token", "Content-Type": "application/json"}
        connection = http.client.HTTPSConnection("127.0.0.1", 6443, context=context)
        with self.host.entered(), closing(connection):
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def create(self, thing, namespace=None):
        group = "/api/v1" if thing["apiVersion"] == "v1" else f"/apis/{thing['apiVersion']}"
        place = f"/namespaces/{namespace}" if namespace else ""
        return self.request("POST", f"{group}{place}/{thing['kind'].lower()}s?fieldValidation=Strict", thing)


def pod_of(controller):
    """What the controller would ask for."""
    spec = controller["spec"]["template"]["spec"]
    names = [claim["metadata"]["name"] for claim in controller["spec"].get("volumeClaimTemplates", [])]
    claims = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
    spec = spec | {"volumes": spec["volumes"] + claims}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": controller["metadata"], "spec": spec}


def test_an_api_server_accepts_it_at_the_restricted_level(tmp_path):
    require("etcd", "kube-apiserver", "openssl", "helm")
    with closing(Host("kube", tmp_path)) as host:
        server = ApiServer(host)
        for namespace, values in ("plain", {}), ("full", EVERY_OPTION):
            metadata = {"name": namespace, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
            assert server.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})[0] == 201
            things = rendered(values)
            for thing in [*things.values(), pod_of(things["StatefulSet"]), pod_of(things["Deployment"])]:
                status, answer = server.create(thing, namespace)
                assert status == 201, answer
        as_root = rendered({"podSecurityContext": {"runAsNonRoot": False, "runAsUser": 0}})["Deployment"]
        status, answer = server.create(pod_of(as_root) | {"metadata": {"name": "root"}}, "plain")
        assert (status, "violates PodSecurity" in answer) == (403, True)


def start_pod(controller, image, host, names, data):
    pod = controller["spec"]["template"]["spec"]
    (spec,) = pod["containers"]
    known = {"metadata.name": host.name, "status.podIP": host.address, ("aiomr-token", "token"): "secret"}

    def value(variable):
        match variable:
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return known[name, key]
            case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                return known[path]
        return variable["value"]

    env = {variable["name"]: value(variable) for variable in spec["env"]}
    mounts = {
        mount["mountPath"]: open_folder(
            data if mount["name"] == "data" else host.folder / f"{host.name}-{mount['name']}"
        )
        for mount in spec["volumeMounts"]
    }
    user = "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])
    container = Container(image, host, user=user, env=env, mounts=mounts, names=names)
    container.start([re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], arg) for arg in spec["args"]])
    for probe in "startupProbe", "readinessProbe", "livenessProbe":
        until_up(container.process, lambda probe=probe: passes(spec[probe], spec, host))
    return container


def passes(probe, spec, host):
    action = probe.get("httpGet") or probe["tcpSocket"]
    (port,) = [port["containerPort"] for port in spec["ports"] if port["name"] == action["port"]]
    with host.entered(), suppress(OSError), closing(http.client.HTTPConnection(host.address, port)) as server:
        server.connect()
        if "path" not in action:
            return True
        server.request("GET", action["path"])
        return server.getresponse().status == 200


def test_its_containers_pass_their_probes_and_a_worker_drains(image, network, tmp_path):
    things = rendered({"worker": {"dataClaim": "data", "drainSeconds": 300}})
    head, node, data = network.add("head"), network.add("pod-a"), tmp_path / "data"
    names = {things["Service"]["metadata"]["name"]: head.address}
    worker = start_pod(things["Deployment"], image, node, names, data)  # pods start in any order
    start_pod(things["StatefulSet"], image, head, names, data)
    (data / "in.txt").write_text("a\n")
    mapper = "def mapper(path, line):\n    gate('/data')\n    yield line, aiomr.task().worker\n"
    (data / "job.py").write_text(f"import aiomr\n{GATE_SOURCE}\n{mapper}")
    command = [
        "aiomr",
        "run",
        "/data/job.py",
        "/data/in.txt",
        "-o",
        "/data/out.txt",
        "--detach",
        "--no-backups",
    ]
    job = worker.run(command).stdout.strip()
    until_up(worker.process, Gate(data).reached)
    worker.send_signal()
    until_up(worker.process, lambda: "draining" in worker.run(["aiomr", "workers"]).stdout)
    start_pod(things["Deployment"], image, network.add("pod-b"), names, data)
    Gate(data).open()
    worker.run(["aiomr", "status", job, "--wait"])
    assert worker.process.wait(120) == 0
    assert (data / "out.txt").read_text() == "a\tpod-a\n"
