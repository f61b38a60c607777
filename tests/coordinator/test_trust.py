"""Who may ask for what."""

import asyncio
import json
import re
import shutil
import ssl
import urllib.error
from unittest.mock import Mock

import pytest

import aiomr
from aiomr.coordinator.server import CoordinatorSettings, start
from aiomr.protocol.errors import UsageError
from aiomr.protocol.tls import client_context, server_context
from aiomr.worker.holder import OutputHolder
from tests.coordinator.rig import TOKEN
from tests.coordinator.web import Api, send
from tests.support.programs import run

OPEN = {("GET", "/"), ("HEAD", "/"), ("GET", "/healthz"), ("HEAD", "/healthz")}


def routes_of(app):
    return {(route.method, route.resource.canonical) for route in app.router.routes()}


def admitted(url, routes, token):
    return {
        (method, path)
        for method, path in routes
        if send(url + re.sub(r"{\w+}", "0", path), token, method)[0] != 401
    }


def test_every_route_of_both_servers_is_closed_but_two(rig, cluster):
    worker_routes = routes_of(OutputHolder("w", Mock(), Mock()).application(TOKEN))
    coordinator_routes = routes_of(rig.server.app)
    for url, routes, opened in [
        (cluster.url, coordinator_routes, OPEN),
        (cluster.workers()[0]["url"], worker_routes, {("GET", "/healthz"), ("HEAD", "/healthz")}),
    ]:
        routes |= {("GET", "/no/such/route")}
        assert admitted(url, routes, cluster.token) == routes and len(routes) > 3
        for token in None, "", "wrong", cluster.token[:-1], cluster.token + "x", "é":
            assert admitted(url, routes, token) == opened


def test_a_session_can_only_watch_and_cancel_and_a_ticket_only_buys_one_session(rig, cluster):
    api, routes = Api(cluster), routes_of(rig.server.app)
    ticket = api.call("POST", "/v1/tickets", status=201)["ticket"]
    assert admitted(api.url, routes - {("POST", "/v1/sessions")}, ticket) == OPEN
    status, answer = send(api.url + "/v1/sessions", ticket, "POST")
    assert (status, send(api.url + "/v1/sessions", ticket, "POST")[0]) == (201, 401)
    views = ["", "/{id}", "/{id}/logs", "/{id}/skipped", "/{id}/attempts", "/{id}/partitions"]
    assert admitted(api.url, routes, json.loads(answer)["session"]) - OPEN == {
        *[("GET", f"/v1/jobs{view}") for view in views],
        ("GET", "/v1/workers"),
        ("POST", "/v1/jobs/{id}/cancel"),
    }


async def test_the_open_page_holds_no_data_and_may_load_nothing(rig):
    job = await rig.submit()
    async with rig.http.get("/") as response:
        page, policy = await response.text(), response.headers["Content-Security-Policy"]
    assert job not in page and TOKEN not in page and not re.search(r"https?://|innerHTML", page)
    assert "default-src 'none'" in policy and "unsafe" not in policy and not response.cookies


async def test_a_header_that_cannot_be_parsed_is_not_logged_as_it_may_be_the_token(rig, caplog):
    reader, writer = await asyncio.open_connection(*rig.url.removeprefix("http://").split(":"))
    writer.write(f"GET /v1/jobs HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {TOKEN}\r\r\n\r\n".encode())
    assert b" 400 " in await reader.readline()
    writer.close()
    assert "not HTTP" in caplog.text and TOKEN not in caplog.text


@pytest.mark.parametrize("token", ["", "two words", "é"])
async def test_a_token_that_could_not_guard_is_refused(tmp_path, token):
    with pytest.raises(UsageError, match="token"):
        await start(CoordinatorSettings(tmp_path, token, port=0))


async def test_a_port_in_use_is_a_clear_error(rig, tmp_path):
    port = int(rig.server.url.rpartition(":")[2])
    with pytest.raises(UsageError, match=f"cannot listen on 127.0.0.1 port {port}"):
        await start(CoordinatorSettings(tmp_path / "other", TOKEN, port=port))


def test_bad_tls_files_are_named(tmp_path):
    (path := tmp_path / "bad.pem").write_text("not PEM")
    for load in lambda: server_context(str(path), None), lambda: client_context(str(path)):
        with pytest.raises(UsageError, match=r"bad\.pem"):
            load()
    with pytest.raises(UsageError, match="needs --tls-cert"):
        server_context(None, str(path))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_job_runs_with_tls_on_every_hop_and_no_log_holds_the_token(servers, tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    run(
        [
            "openssl",
            "req",
            *options.split(),
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-out",
            cert,
            "-keyout",
            key,
        ]
    )
    flags = ["--tls-cert", cert, "--tls-key", key, "--tls-ca", cert]
    monkeypatch.setenv("AIOMR_TLS_CA", str(cert))
    servers.start_coordinator(*flags)
    for _ in range(2):
        servers.start_worker("--slots", 1, *flags)
    with servers.connect() as cluster:
        assert all(
            url.startswith("https://") for url in [cluster.url, *[w["url"] for w in cluster.workers()]]
        )
        counts = aiomr.from_items(range(100), splits=4).map(lambda _, n: [(n % 2, n)]).reduce(aiomr.Count())
        assert dict(counts.collect()) == {0: 50, 1: 50}
    with pytest.raises(urllib.error.URLError) as refused:
        send(servers.url + "/healthz", None)
    assert isinstance(refused.value.reason, ssl.SSLCertVerificationError)
    assert not any(servers.token in log.read_text() for log in servers.folder.glob("*.log"))
