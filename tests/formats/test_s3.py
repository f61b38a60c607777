import gzip
import os
import random
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import aiomr
from aiomr.formats import readers, writers
from tests.formats.driving import batches, pairs, values, write
from tests.support.s3 import ACCESS_KEY, SECRET_KEY

pytestmark = pytest.mark.service


@pytest.fixture
def put(s3, bucket):
    return lambda key, data: s3.client.put_object(Bucket=bucket, Key=key, Body=data)


def test_folders_and_globs(bucket, put):
    for key in ["d/b.txt", "d/a/z.txt", "d/a/_no.txt", "d/.no/x.txt", "d/a-b.txt", "d/c[1] é%+.log", "d2/x"]:
        put(key, key.encode())
    put("d/a/", b"")
    root = f"s3://{bucket}"
    assert values(readers.files(f"{root}/d")) == ["d/a/z.txt", "d/a-b.txt", "d/b.txt", "d/c[1] é%+.log"]
    assert values(readers.text(f"{root}/**/*.txt")) == ["d/a/z.txt", "d/a-b.txt", "d/b.txt"]
    assert values(readers.text([f"{root}/d?", f"{root}/d/c[1] é%+.log"])) == ["d2/x", "d/c[1] é%+.log"]
    assert len(values(readers.text(root))) == 5
    with pytest.raises(aiomr.UsageError, match="no file matches"):
        readers.text(f"{root}/d/*.csv").list(1)


def test_ranged_reads_of_any_size(bucket, put):
    lines = [f"line {n}" for n in range(200_000)]
    put("a", data := "\r\n".join(lines).encode())
    put("a.gz", gzip.compress(data, 1))
    for key, split_bytes in (("a", None), ("a", 300_001), ("a.gz", None)):
        assert values(readers.text(f"s3://{bucket}/{key}", split_bytes=split_bytes), 3) == lines


def test_an_object_that_changes_is_an_error(bucket, put):
    put("a", b"old\n" * 1_000_000)
    reading = batches(readers.text(f"s3://{bucket}/a"))
    next(reading)
    put("a", b"new\n" * 1_000_000)
    with pytest.raises(aiomr.UsageError, match="was changed"):
        list(reading)


@pytest.mark.parametrize("name", ["out", "out.bin"])
def test_large_parts_are_streamed_in_chunks(s3, bucket, name):
    records = [(b"k", random.Random(n).randbytes(1 << 20)) for n in range(20)]
    files = write(writers.fixed(f"s3://{bucket}/{name}"), records, records[:1])
    assert "-" in s3.client.head_object(Bucket=bucket, Key=files[0].split("/", 3)[3])["ETag"]  # multipart
    assert (
        pairs(readers.fixed(f"s3://{bucket}/{name}", record_bytes=2**20 + 1, key_bytes=1), 2)
        == records + records[:1]
    )


@pytest.mark.parametrize("name", ["out", "out.parquet"])
def test_parquet(bucket, name):
    write(writers.parquet(f"s3://{bucket}/{name}"), [(1, "a")], [(n, "b") for n in range(100_000)])
    assert values(readers.parquet(f"s3://{bucket}/{name}", columns=["value"]), 3) == [
        {"value": letter} for letter in "a" + "b" * 100_000
    ]


def test_a_profile_gives_the_keys_and_the_endpoint(s3, bucket, put, tmp_path, monkeypatch):
    put("a", b"found")
    (tmp_path / "config").write_text(
        f"[profile lab]\nregion = us-east-1\nendpoint_url = {s3.endpoint}\n"
        f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    # Checked before any request, so that a mistake here cannot send one anywhere else.
    from aiomr.formats.s3_store import locate

    assert locate(f"s3://{bucket}")[0].config["endpoint"] == s3.endpoint
    assert values(readers.text(f"s3://{bucket}/a")) == ["found"]


def test_requests_that_succeed_but_are_answered_with_an_error_are_retried(s3, bucket, monkeypatch):
    spoilt = set()

    class SpoilsEachFirstAnswer(BaseHTTPRequestHandler):
        def forward(self):
            upstream = HTTPConnection(s3.endpoint.removeprefix("http://"))
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            upstream.request(self.command, self.path, body, dict(self.headers))
            answer = upstream.getresponse()
            data, request = answer.read(), (self.command, self.path)
            upstream.close()
            self.send_response_only(answer.status if request in spoilt else 503)
            spoilt.add(request)
            for name, value in answer.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), SpoilsEachFirstAnswer) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
            write(writers.text(f"s3://{bucket}/out"), [(None, "a")], [(None, "b")])
            assert values(readers.text(f"s3://{bucket}/out")) == ["a", "b"]
        finally:
            proxy.shutdown()
    assert ("PUT", f"/{bucket}/out/_SUCCESS") in spoilt and len(s3.keys(bucket)) == 3


def test_wrong_settings_are_named(s3, bucket, monkeypatch):
    with pytest.raises(aiomr.UsageError, match=r"bucket .* does not exist"):
        readers.text("s3://no-such-bucket/a").list(1)
    with pytest.raises(aiomr.UsageError, match=r"bucket .* does not exist"):
        writers.text("s3://no-such-bucket/a").prepare("j-1", False)
    with pytest.raises(aiomr.UsageError, match="no empty"):
        readers.text(f"s3://{bucket}/a//b").list(1)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(aiomr.UsageError, match="refuses access"):
        readers.text(f"s3://{bucket}/a").list(1)
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    with pytest.raises(aiomr.UsageError, match="no AWS credentials"):
        readers.text(f"s3://{bucket}/a").list(1)


def test_a_job_overwrites_its_own_input_and_its_parts_sort_in_order(s3, bucket):
    path, numbers = f"s3://{bucket}/numbers", random.Random(1).sample(range(3000), 3000)
    with aiomr.local(slots=2):
        aiomr.from_items(numbers, splits=3).write_csv(path)
        by_value = aiomr.read_csv(path, types={"value": int}).map(lambda _, row: [(row["value"], None)])
        job = by_value.sort(partitions=12).write_text(path, overwrite=True)
        assert [line for _, line in aiomr.read_text(path).collect()] == list(map(str, range(3000)))
    assert [f"s3://{bucket}/{key}" for key in s3.keys(bucket)] == [f"{path}/_SUCCESS", *job.files]
