import gzip

import pytest

from aiomr import UsageError
from aiomr.formats import readers, writers
from tests.formats.driving import values


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: readers.text([]), "empty"),
        (lambda: readers.text(None), "not a path"),
        (lambda: readers.text("gs://bucket/a"), "s3://BUCKET"),
        (lambda: readers.text("a", encoding="hex"), "not a text encoding"),
        (lambda: readers.text("a", errors="skip"), "errors="),
        (lambda: readers.text("a", delimiter=""), "delimiter="),
        (lambda: readers.text("a", split_bytes=0), "split_bytes="),
        (lambda: readers.csv("a", delimiter="ab"), "one character"),
        (lambda: readers.csv("a", columns="ab"), "list of column names"),
        (lambda: readers.csv("a", types={"n": "integer"}), "one of str, int"),
        (lambda: readers.fixed("a", record_bytes=4, key_bytes=5), "from 0 to 4"),
        (lambda: readers.custom(object()), "splits"),
        (lambda: readers.named("xml", "a", {}), "choose from text, files, csv"),
        (lambda: readers.named("jsonl", "a", {"header": False}), "no option 'header'; it takes encoding"),
        (lambda: readers.named("fixed", "a", {}), "needs the option record_bytes"),
        (
            lambda: writers.csv("a", seperator=";"),
            "write_csv has no option 'seperator'; it takes .*delimiter",
        ),
        (lambda: writers.text("a", compression="rar"), "choose from gzip"),
        (lambda: writers.text("a", overwrite="no"), "True or False"),
        (lambda: writers.csv("a", key=("x", "x")), "twice"),
        (lambda: writers.parquet("a.parquet.gz"), "compressed inside"),
        (lambda: writers.named("xml", "a", {}), "choose from text"),
    ],
)
def test_a_wrong_option_is_refused_at_once(build, message):
    with pytest.raises(UsageError, match=message):
        build()


def test_the_format_follows_the_extensions_of_the_files(tmp_path):
    (tmp_path / "A.CSV.GZ").write_bytes(gzip.compress(b"n\n1\n"))
    (tmp_path / "b.tsv").write_text("n\tm,\n2\t3,\n")
    assert values(readers.named(None, tmp_path, {"types": {"n": "int"}})) == [{"n": 1}, {"n": 2, "m,": "3,"}]
    (tmp_path / "c.log").write_text("a,b\n")
    assert values(readers.named(None, tmp_path / "c*", {})) == ["a,b"]
    with pytest.raises(UsageError, match=r"mixes .*c\.log"):
        readers.named(None, tmp_path, {})
