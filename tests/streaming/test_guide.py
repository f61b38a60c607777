"""The cases that Hadoop's Streaming guide describes give the results that it describes."""

import gzip
from pathlib import Path

import pytest

ADDRESSES = b"11.12.1.2\n11.14.2.3\n11.11.4.1\n11.12.1.1\n11.14.2.2\n"
DOTTED = "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=4"
CATS = "-mapper /bin/cat -reducer /bin/cat"
LIB = "org.apache.hadoop.mapred.lib"


def test_there_is_one_reducer_by_default(stream):
    assert [part.split() for part in stream("-mapper /bin/cat -reducer wc", b"a b\nc\n")] == [
        [b"2", b"3", b"6"]
    ]
    assert sorted(path.name for path in Path("out1").iterdir()) == ["_SUCCESS", "part-00000"]


@pytest.mark.parametrize(
    "option", ["-D mapreduce.job.reduces=2", "-Dmapred.reduce.tasks=2", "-numReduceTasks 2"]
)
def test_the_number_of_reducers(stream, option):
    assert stream(f"{option} {CATS}", b"d\nc\nb\na\n") == [b"a\nc\n", b"b\nd\n"]


@pytest.mark.parametrize(
    "option", ["-D mapreduce.job.reduces=0", "-reducer NONE", "-numReduceTasks 0 -reducer false"]
)
def test_a_job_with_no_reducer_keeps_the_mappers_order(stream, option):
    assert stream(f"{option} -mapper 'cut -f2'", b"a\tz\nb\ty\n") == [b"z\ny\n"]


def test_a_column_is_cut_and_sorted(stream):
    marks = b"alice\t50\nbruce\t70\ncharlie\t80\ndan\t75\n"
    assert stream("-mapper 'cut -f2' -reducer cat", marks) == [b"50\n70\n75\n80\n"]


def test_the_identity_classes(stream):
    options = f"-inputformat org.apache.hadoop.mapred.KeyValueTextInputFormat -mapper {LIB}.IdentityMapper"
    options += f" -reducer {LIB}.IdentityReducer -D stream.map.input.field.separator=,"
    assert stream(options, b"b\t1\t2\na\n") == [b"a\nb,1\t2\n"]


def test_the_key_ends_at_the_nth_separator(stream):
    assert stream(f"{DOTTED} {CATS}", b"a.b.c.d.e.f\na.b\n") == [b"a.b\na.b.c.d\te.f\n"]


def test_the_reducers_separators(stream):
    options = "-D stream.reduce.input.field.separator=: -D stream.reduce.output.field.separator=:"
    options += " -D stream.num.reduce.output.fields=2 -D mapreduce.output.textoutputformat.separator=' = '"
    assert stream(f"{options} {CATS}", b"k\tv:w:x\n") == [b"k:v = w:x\n"]


def test_partitioning_by_two_fields(stream):
    options = (
        f"{DOTTED} -D map.output.key.field.separator=. -D mapreduce.partition.keypartitioner.options=-k1,2"
    )
    parts = stream(
        f"{options} -D mapreduce.job.reduces=12 {CATS} -partitioner {LIB}.KeyFieldBasedPartitioner", ADDRESSES
    )
    assert len(parts) == 12
    assert sorted(filter(None, parts)) == [
        b"11.11.4.1\n",
        b"11.12.1.1\n11.12.1.2\n",
        b"11.14.2.2\n11.14.2.3\n",
    ]


def test_sorting_by_the_second_field_as_a_number_in_reverse(stream):
    options = f"{DOTTED} -D mapreduce.map.output.key.field.separator=."
    options += " -D mapreduce.job.output.key.comparator.class="
    options += "org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator"
    parts = stream(f"{options} -D mapreduce.partition.keycomparator.options=-k2,2nr {CATS}", ADDRESSES)
    assert parts == [b"11.14.2.3\n11.14.2.2\n11.12.1.2\n11.12.1.1\n11.11.4.1\n"]


@pytest.mark.parametrize("mapper", ["look.sh", "./look.sh", "src/look.sh", "sh look.sh"])
@pytest.mark.parametrize("first_line", ["#!/bin/sh", ""])
def test_files_and_variables_reach_the_command(stream, mapper, first_line):
    Path("src/more").mkdir(parents=True)
    Path("src/look.sh").write_text(f'{first_line}\ncat one renamed more/three; echo "$GREETING"')
    for name in ("one", "two", "more/three"):
        Path("src", name).write_text(name + "\n")
    options = "-file src/look.sh src/one -files src/two#renamed,src/more -cmdenv 'GREETING=a b=c'"
    assert stream(f"{options} -mapper '{mapper}' -reducer NONE", b"x\n") == [b"one\ntwo\nmore/three\na b=c\n"]


def test_inputs_may_be_repeated_listed_globbed_and_compressed(stream):
    for name in ("a", "b", "c", "d1", "d2", "e1", "e2", "e3", "f,g", "h"):
        Path(name).write_text(name)
    Path("z.gz").write_bytes(gzip.compress(b"z\n"))
    parts = stream(f"-input a,b c -input 'd*' -input 'e{{1,3}},z.gz' -input f,g file://{Path.cwd()}/h")
    assert parts == [b"a\nb\nc\nd1\nd2\ne1\ne3\nf,g\nh\nz\n"]


def test_gzip_output(stream):
    name = "-D mapreduce.output.fileoutputformat.compress"
    parts = stream(
        f"{name}=true {name}.codec=org.apache.hadoop.io.compress.GzipCodec -numReduceTasks 2", b"b\n"
    )
    assert [*map(gzip.decompress, parts)] == [b"", b"b\n"]
    assert stream.job.files[1].endswith("/part-00001.gz")
