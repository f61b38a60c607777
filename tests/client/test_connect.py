"""Reaching a coordinator, and keeping the token to it."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import aiomr
from aiomr.client import tokens, transport
from aiomr.client.remote import RemoteClient
from aiomr.protocol.errors import DamagedData
from aiomr.protocol.frames import END_FRAME, pack_frame


@contextmanager
def stand_in(*answers):
    """A server that gives each (status, headers, body) in turn. Yields its URL and what it was asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answers[len(asked)]
            asked.append(self.path)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def frame(number):
    return b"".join(pack_frame([number], [b"body"]))


def frames_from(*bodies):
    with stand_in(*((200, {}, body) for body in bodies)) as (url, _):
        return [header for header, _ in RemoteClient(transport.Transport(url, "t")).frames("j-1")]


def test_a_stream_that_breaks_is_taken_up_again_with_no_frame_twice():
    whole = frame(1) + frame(2) + frame(3)
    assert frames_from(frame(1), whole[:-3], whole, whole + END_FRAME) == [[1], [2], [3]]


def test_a_damaged_frame_is_an_error():
    with pytest.raises(DamagedData):
        frames_from(frame(1).replace(b"body", b"bodz") + END_FRAME)


def test_an_error_frame_is_an_error():
    with pytest.raises(aiomr.Error, match="its worker is lost"):
        frames_from(frame(1) + b"".join(pack_frame({"error": "its worker is lost"})) + END_FRAME)


def test_a_coordinator_that_is_not_there():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(aiomr.Error, match="cannot reach a coordinator"):
            aiomr.connect(f"http://127.0.0.1:{closed.getsockname()[1]}", "token")


@pytest.mark.parametrize("status", [200, 404])
def test_a_server_that_is_no_coordinator(status):
    with stand_in((status, {}, b"<html>")) as (url, _), pytest.raises(aiomr.Error, match="aiomr coordinator"):
        aiomr.connect(url, "token")


def test_a_wrong_token(cluster):
    with pytest.raises(aiomr.Error, match="refuses the token") as caught:
        aiomr.connect(cluster.url, "s3cret")
    assert "s3cret" not in str(caught.value)


def test_another_protocol_version(cluster, monkeypatch):
    monkeypatch.setattr(transport, "PROTOCOL_VERSION", 999)
    with pytest.raises(aiomr.Error, match=r"protocol \d+, not 999"):
        aiomr.connect(cluster.url, cluster.token)


def test_the_token_follows_no_redirect_and_uses_no_proxy(monkeypatch):
    with (
        stand_in() as (elsewhere, asked_elsewhere),
        stand_in((307, {"Location": elsewhere}, b"")) as (url, asked),
    ):
        monkeypatch.setenv("http_proxy", elsewhere)
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(aiomr.Error, match="307"):
            aiomr.connect(url, "token")
    assert (asked, asked_elsewhere) == (["/v1/workers"], [])


def test_a_token_is_for_its_own_url(monkeypatch, tmp_path):
    monkeypatch.setenv("AIOMR_HOME", str(tmp_path))
    tokens.store_token("http://127.0.0.1:1", "stored")
    assert tokens.known_token("http://localhost:1/") == "stored"
    assert tokens.known_token("https://127.0.0.1:1") is None
    monkeypatch.setenv("AIOMR_TOKEN", "given")
    assert tokens.known_token("http://127.0.0.1:2") == "given"
    monkeypatch.setenv("AIOMR_URL", "http://127.0.0.1:3")
    assert [tokens.known_token(f"http://127.0.0.1:{port}") for port in (1, 2, 3)] == ["stored", None, "given"]


def test_aiomr_url_points_a_script_at_a_cluster(cluster, run_script):
    source = "import aiomr\nprint(aiomr.from_items([1]).run().id)"
    job = run_script(source, env={"AIOMR_URL": cluster.url, "AIOMR_TOKEN": cluster.token}).stdout.strip()
    assert cluster.job(job).collect() == [(0, 1)]


def test_long_lists_are_read_whole():
    pages = [(200, {"Link": '</v1/jobs/j/skipped?offset=1>; rel="next"'}, b'[{"summary": "a"}]')]
    with stand_in(*pages, (200, {}, b'[{"summary": "b"}]')) as (url, asked):
        assert [one.summary for one in RemoteClient(transport.Transport(url, "t")).skipped("j")] == ["a", "b"]
    assert asked[1] == "/v1/jobs/j/skipped?offset=1"


@pytest.mark.slow
def test_a_waiting_client_rides_out_a_restart(servers, gate, wait_until):
    wait = gate.wait
    with servers.start(workers=1).connect(), ThreadPoolExecutor(1) as pool:
        result = pool.submit(aiomr.from_items(["a"]).map(lambda k, v: wait() or [(k, v)]).collect)
        wait_until(gate.reached)
        servers.coordinator.kill()
        servers.coordinator.wait()
        gate.open()
        servers.start_coordinator()
        assert result.result() == [(0, "a")]


def test_patience_has_an_end(servers, monkeypatch):
    monkeypatch.setattr(transport, "PATIENCE_S", 0.1)
    with servers.start(workers=0).connect() as cluster:
        servers.coordinator.kill()
        servers.coordinator.wait()
        with pytest.raises(aiomr.Error, match="lost the coordinator"):
            cluster.jobs()
