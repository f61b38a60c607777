"""A real S3 server of the test's own: MinIO, found on PATH, with dummy keys."""

import os
import shutil
import socket
import subprocess
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import pytest

from tests.support.waiting import wait_until

ACCESS_KEY, SECRET_KEY = "aiomr-test", "not-a-secret"


@dataclass
class S3Server:
    endpoint: str

    @property
    def env(self):
        """Points a process at this server, and at no other source of credentials."""
        return {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def use(self, monkeypatch):
        for name in [
            name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")
        ]:
            monkeypatch.delenv(name)
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

    @cached_property
    def client(self):
        """boto3's, which shares no code with aiomr's own access."""
        import boto3
        from botocore.config import Config

        session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name="us-east-1")
        config = Config(proxies={}, retries={"total_max_attempts": 1})
        return session.client("s3", endpoint_url=self.endpoint, config=config)

    def new_bucket(self):
        name = f"b{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return name

    def keys(self, bucket):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return [each["Key"] for page in pages for each in page.get("Contents", [])]

    def is_ready(self):
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            return bool(self.client.list_buckets())
        except (BotoCoreError, ClientError):
            return False


@contextmanager
def s3_server(folder, host="127.0.0.1"):
    """Run MinIO on `host`, which is loopback or an address in a network namespace of the test's own."""
    if not (minio := shutil.which("minio")):
        pytest.skip("needs minio on PATH (conda-forge: minio-server)")
    with socket.create_server((host, 0)) as probe:
        port = probe.getsockname()[1]
    folder.mkdir(parents=True, exist_ok=True)
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_BROWSER": "off",
    }
    command = [minio, "server", "--quiet", "--address", f"{host}:{port}", str(folder / "data")]
    server = S3Server(f"http://{host}:{port}")
    with (
        open(folder / "minio.log", "wb") as log,
        subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            wait_until(lambda: process.poll() is not None or server.is_ready(), what="MinIO to start")
            assert process.poll() is None, (folder / "minio.log").read_text()
            yield server
        finally:
            process.kill()
