import bz2
import gzip
import lzma
import os
import re
import subprocess
import sys

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiomr import UsageError
from aiomr.formats import framing, readers, writers
from aiomr.formats.lines import text_lines
from aiomr.records.columns import Strings
from tests.formats.driving import batches, block_of, lines_of_rows, pairs, unreadable, values, write

COMPRESS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
texts = st.text("ab|\n\n\ré€😀\x0c\x1c\x85\u2028", max_size=60)
split_sizes = st.integers(1, 40)


def expected_lines(text, delimiter=None):
    lines = re.split("\r\n|\r|\n", text) if delimiter is None else text.split(delimiter)
    return lines if lines[-1] else lines[:-1]


@pytest.mark.usefixtures("tiny_pieces")
class TestAnySplitSizeIsOneSequentialRead:
    @given(texts, split_sizes, st.sampled_from(["", ".gz"]), st.booleans(), st.booleans())
    def test_lines(self, new_path, text, split_bytes, suffix, marked, columnar):
        data = ("\ufeff" * marked + text).encode()
        (path := new_path(suffix)).write_bytes(gzip.compress(data) if suffix else data)
        reader = readers.text(path, split_bytes=split_bytes)
        reader = reader.columnar() if columnar else reader
        assert values(reader, 4) == expected_lines(text)
        assert lines_of_rows(reader, 4) == list(range(1, len(expected_lines(text)) + 1))

    @given(texts, split_sizes, st.sampled_from(["\n", "\r\n", "\n\n", "||", "a|", "a|a", "é"]))
    def test_delimiters(self, new_path, text, split_bytes, delimiter):
        text += delimiter * 3 + text
        (path := new_path()).write_bytes(text.encode())
        reader = readers.text(path, delimiter=delimiter, split_bytes=split_bytes)
        assert values(reader) == expected_lines(text, delimiter)

    @given(texts, split_sizes, st.sampled_from(["utf-8", "utf-16", "utf-16-be", "utf-32", "gb18030"]))
    def test_encodings_and_offsets(self, new_path, text, split_bytes, encoding):
        (path := new_path()).write_bytes(text.encode(encoding))
        assert values(readers.text(path, encoding=encoding, split_bytes=split_bytes), 4) == expected_lines(
            text
        )
        starts = [0, *(found.end() for found in re.finditer("\r\n|\r|\n", text))]
        keys = [(str(path), len(text[:start].encode(encoding))) for start in starts]
        reader = readers.text(path, encoding=encoding, offsets=True, split_bytes=split_bytes)
        assert pairs(reader, 4) == list(zip(keys, expected_lines(text), strict=False))


@given(st.lists(texts, min_size=1, max_size=6), st.none() | split_sizes, st.integers(1, 5))
def test_packed_files_keep_their_paths_and_line_numbers(new_path, contents, split_bytes, slots):
    (folder := new_path()).mkdir()
    expected, numbers = [], []
    for index, text in enumerate(contents):
        (folder / str(index)).write_bytes(text.encode())
        expected += [(str(folder / str(index)), line) for line in expected_lines(text)]
        numbers += range(1, len(expected_lines(text)) + 1)
    reader = readers.text(folder, split_bytes=split_bytes)
    assert pairs(reader, slots) == expected
    assert lines_of_rows(reader, slots) == numbers
    assert values(readers.files(folder, split_bytes=split_bytes), slots) == contents


def test_one_batch_spans_many_tiny_files(tmp_path):
    for number in range(300):
        (tmp_path / f"{number:03}").write_text("1\n")
    for read in (readers.text, readers.files, readers.jsonl):
        assert [len(batch.block) for batch in batches(read(tmp_path), 2)] == [150, 150]


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_small_file_gives_every_slot_work(tmp_path, suffix):
    data = b"0123456\n" * 16
    (path := tmp_path / f"a{suffix}").write_bytes(gzip.compress(data) if suffix else data)
    assert [len(batch.block) for batch in batches(readers.text(path), 4)] == [4] * 4


@pytest.mark.parametrize(("megabytes", "splits"), [(1, 3), (14, 6), (200, 12), (3000, 48)])
def test_splits_are_a_multiple_of_the_slots_and_of_bounded_size(tmp_path, megabytes, splits):
    (path := tmp_path / "sparse").touch()
    os.truncate(path, megabytes << 20)
    listing = readers.text(path).list(3)
    assert (len(listing.portions), listing.size_bytes) == (splits, megabytes << 20)
    assert max(portion.size_bytes for portion in listing.portions) <= 64 << 20


@pytest.mark.parametrize(("files", "megabytes", "splits"), [(1, 5, 2), (1, 11, 2), (1, 40, 2), (4, 40, 4)])
def test_compressed_files_are_cut_only_to_fill_the_slots(tmp_path, files, megabytes, splits):
    member = gzip.compress(b"some words\n" * 100_001)
    for number in range(files):
        (tmp_path / f"{number}.gz").write_bytes(member * megabytes)
    assert len(readers.text(tmp_path).list(2).portions) == splits


def test_columnar_text_makes_no_python_strings(tmp_path):
    (path := tmp_path / "a").write_text("line\n" * 100_000)
    assert {type(batch.block.values) for batch in batches(readers.text(path).columnar())} == {Strings}


@pytest.mark.parametrize("suffix", COMPRESS)
def test_every_member_of_a_compressed_file_is_read(tmp_path, suffix):
    (path := tmp_path / f"A{suffix.upper()}").write_bytes(
        COMPRESS[suffix](b"a\nb") + COMPRESS[suffix](b"c\nd")
    )
    assert values(readers.text(path)) == ["a", "bc", "d"]
    assert values(readers.files(path, encoding=None)) == [b"a\nbc\nd"]


@pytest.mark.parametrize("suffix", COMPRESS)
@pytest.mark.parametrize(
    "damage", [lambda z: z[:-5], lambda z: z + b"?" + z[1:], lambda z: b"plain text\n" * 9]
)
def test_the_one_damaged_file_among_fifty_is_named(tmp_path, suffix, damage):
    whole = COMPRESS[suffix](b"some words\n" * 50)
    for number in range(50):
        (tmp_path / f"{number}{suffix}").write_bytes(damage(whole) if number == 37 else whole)
    with pytest.raises(UsageError, match=rf"37\{suffix} is cut short"):
        values(readers.text(tmp_path))


@pytest.mark.parametrize("split_bytes", [None, 3])
def test_an_undecodable_line_is_one_bad_record(tmp_path, split_bytes):
    (path := tmp_path / "a").write_bytes(b"one\ncaf\xe9\nthree\n")
    reader = readers.text(path, split_bytes=split_bytes)
    for each in (reader, reader.columnar()):
        [(line, cause)] = unreadable(each)
        assert line == 2 and "0xe9" in cause and "encoding=" in cause
        assert lines_of_rows(each) == [1, 3]
    assert values(readers.text(path, encoding="cp1252"))[1] == "café"
    assert values(readers.text(path, errors="replace"))[1] == "caf\ufffd"


def test_utf16_read_as_utf8_is_refused_whole(tmp_path):
    (path := tmp_path / "a").write_text("one\ntwo\n", "utf-16")
    with pytest.raises(UsageError, match='encoding="utf-16"'):
        values(readers.text(path))


def test_a_record_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(framing.Framing, "limit_bytes", 1 << 20)
    (path := tmp_path / "a").write_bytes(b"a" * (1 << 20) + b"\n" + b"b" * (2 << 20))
    with pytest.raises(UsageError, match=r"at byte 1,048,577 .* limit of 1 MiB"):
        values(readers.text(path))
    os.truncate(path, 2 << 30)
    with pytest.raises(UsageError, match="limit of 1,024 MiB"):
        readers.files(path).list(1)


@pytest.mark.parametrize("lines", [1, 200_000])
def test_a_file_that_changes_after_listing_is_an_error(tmp_path, lines):
    (path := tmp_path / "a").write_text("old\n" * lines)
    [portion] = (reader := readers.text(path)).list(1).portions
    before = reader.list(7).fingerprint
    path.write_text("new\n" * lines)
    os.utime(path, (1, 1))
    with pytest.raises(UsageError, match="was changed"):
        list(reader.read(portion.split))
    assert before != reader.list(7).fingerprint == reader.list(1).fingerprint


def test_a_file_that_changes_while_it_is_read_is_an_error(tmp_path):
    (path := tmp_path / "a").write_text("old\n" * 200_000)
    reading = batches(readers.text(path))
    next(reading)
    os.truncate(path, 300_000)
    with pytest.raises(UsageError, match="was changed"):
        list(reading)


def test_folders_and_globs(tmp_path, monkeypatch):
    for name in ["b.txt", "a/z.txt", "a/_no.txt", ".no/x.txt", "_no/x.txt", "a-b.txt", "c[1]/d.log", "c1"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert values(readers.text(".")) == ["a/z.txt", "a-b.txt", "b.txt", "c1", "c[1]/d.log"]
    (tmp_path / "a" / "loop").unlink()
    assert values(readers.text("**/*.txt")) == ["a/z.txt", "a-b.txt", "b.txt"]
    assert values(readers.text(["c[1]", "c[1]/*.log", "a/_*"])) == ["c[1]/d.log", "c[1]/d.log", "a/_no.txt"]
    assert values(readers.text("**")) == values(readers.text("."))
    for nothing in ("missing", "*.csv", ["b.txt", "gone/*"]):
        with pytest.raises(UsageError, match="no file matches"):
            readers.text(nothing).list(1)


def test_a_pipe_is_refused_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UsageError, match="is a pipe"):
        readers.text(tmp_path).list(1)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.dates() | st.text("aé\t \x85")


@given(st.lists(st.tuples(scalars, scalars | st.tuples(scalars)), max_size=3), st.sampled_from([1, 50]))
def test_text_is_what_python_prints(records, times):
    records *= times
    expected = "".join("\t".join(str(side) for side in pair if side is not None) + "\n" for pair in records)
    assert bytes(text_lines(block_of(records))) == expected.encode()


@pytest.mark.parametrize("name", ["out", "out.txt", *(f"out.txt{suffix}" for suffix in COMPRESS), "out.gz"])
def test_text_comes_back(tmp_path, name):
    write(writers.text(tmp_path / name), [("a", 1)], [], [(None, ""), (b"c", None)])
    assert values(readers.text(tmp_path / name)) == ["a\t1", "", "c"]
    assert (tmp_path / name).is_file() == (".txt" in name)


def test_text_spreads_tuples_and_leaves_out_path_keys(tmp_path):
    write(writers.text(tmp_path / "a.txt", value=("x", "y", "z")), [("/p", (1, None, 3))], path_keys=True)
    assert (tmp_path / "a.txt").read_text() == "1\t\t3\n"


@pytest.mark.parametrize("bad", ["two\nlines", "two\rlines", "\ud800"])
def test_text_names_the_record_that_it_cannot_hold(tmp_path, bad):
    with pytest.raises(UsageError, match=re.escape(repr((77, bad)))):
        write(writers.text(tmp_path / "out"), [(n, bad if n == 77 else "fine") for n in range(100)])


def test_another_delimiter_holds_line_breaks(tmp_path):
    write(writers.text(tmp_path / "out", delimiter="\0"), [(None, "a\nb"), (None, "c")])
    assert values(readers.text(tmp_path / "out", delimiter="\0")) == ["a\nb", "c"]
    with pytest.raises(UsageError, match="would end it early"):
        write(writers.text(tmp_path / "bars", delimiter="||"), [(None, "a|"), (None, "b")])


def test_building_readers_and_writers_imports_nothing_heavy():
    script = (
        "import sys; from aiomr.formats import readers, writers;"
        "readers.parquet('s3://b/k'); readers.csv('a'); writers.parquet('b'); writers.csv('s3://b/k');"
        "assert not {'numpy', 'pyarrow', 'obstore'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
