import itertools

import pytest

from aiomr.formats import content, csv_framing, csv_reader, file_reader, fixed, framing, text
from tests.support.s3 import s3_server


@pytest.fixture(scope="module")
def new_path(tmp_path_factory):
    """A fresh path for each example of a property test."""
    folder, numbers = tmp_path_factory.mktemp("examples"), itertools.count()
    return lambda suffix="": folder / f"{next(numbers)}{suffix}"


@pytest.fixture(scope="class")
def tiny_pieces():
    """Small files meet the edges of pieces and windows, and Arrow's parser, as large ones do."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (content, csv_framing, file_reader, fixed, framing, text):
            patch.setattr(module, "PIECE_BYTES", 8)
        patch.setattr(csv_reader, "_ARROW_BYTES", 0)
        yield


@pytest.fixture(scope="session")
def _minio(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def s3(_minio, monkeypatch):
    _minio.use(monkeypatch)
    return _minio


@pytest.fixture
def bucket(s3):
    return s3.new_bucket()
