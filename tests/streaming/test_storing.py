"""Splits and parts."""

from pathlib import Path

import pytest

from aiomr.api.streaming.storing import PartWriter, SplitReader
from tests.support.s3 import s3_server


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 3),
        ({"maps": 1}, 2),
        ({"maps": 10}, 10),
        ({"split_bytes": 1 << 20}, 9),
        ({"least_bytes": 2**40}, 2),
    ],
)
def test_splits_hold_every_line_once(tmp_path, options, count):
    (tmp_path / "large").write_bytes(large := (b"x" * 999 + b"\n") * 8000)
    (tmp_path / "small").write_bytes(small := b"y\n" * 400_000)
    reader = SplitReader(paths=[str(tmp_path)], **options)
    portions = reader.list(slots=16).portions
    blocks = [batch.block for portion in portions for batch in reader.read(portion.split)]
    assert b"".join(line for block in blocks for line in block.values.to_list()) == large + small
    assert len(portions) == count


def test_a_commit_of_empty_parts_can_be_repeated(tmp_path):
    writer = PartWriter(path=str(tmp_path / "out"), suffix="", single=False, reducers=2)
    setup = writer.prepare("j-1", path_keys=False)
    first, again = (writer.commit(setup, None, [], []) for _ in range(2))
    assert first == again and [Path(file).read_bytes() for file in first] == [b"", b""]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.service
def test_input_and_output_on_s3(tmp_path, monkeypatch, run_cli):
    with s3_server(tmp_path / "s3") as s3:
        s3.use(monkeypatch)
        bucket = s3.new_bucket()
        s3.client.put_object(Bucket=bucket, Key="in", Body=b"b\na\nb\n")
        paths = ["-input", f"s3://{bucket}/in", "-output", f"s3://{bucket}/out"]
        run_cli("streaming", *paths, "-reducer", "uniq", "-numReduceTasks", 5)
        parts = [s3.client.get_object(Bucket=bucket, Key=key) for key in s3.keys(bucket) if "/part-" in key]
        assert sorted(part["Body"].read() for part in parts) == [b"a\n", b"b\n"]
        assert "out/_SUCCESS" in s3.keys(bucket)
