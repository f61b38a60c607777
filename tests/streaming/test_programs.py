"""How programs are run, fed and listened to."""

import os
import random
import shlex
from pathlib import Path

import psutil
import pytest

import aiomr
from aiomr.api.streaming.piping import words_of

MANY = b"".join(b"%07d\tvalue\n" % number for number in range(300_000))  # several pipes full


def script(name, body):
    Path(name).write_text(f"#!/bin/sh\n{body}\n")
    return f"{name} -file {name}"


def test_a_command_is_split_as_hadoop_splits_it():
    assert words_of("""awk  -F'\\t' '{ print "a b" }' "it's" '' $HOME a\\ b""") == [
        *("awk", "-F", "\\t", '{ print "a b" }', "it's", "$HOME", "a\\", "b")
    ]


def test_any_bytes_pass_through_and_keys_are_in_byte_order(stream):
    rng = random.Random(0)
    lines = [bytes(rng.choices(b"\0\1\t\r a\x80\xff", k=rng.randrange(6))) for _ in range(9000)]
    lines = [b"\xff\xfe", *lines, b"\xef\xbb\xbf", b"x" * 3_000_000]
    expected = b"".join(line + b"\n" for line in sorted(lines, key=lambda line: line.split(b"\t", 1)))
    assert stream("-mapper cat -combiner cat -reducer cat -D mapreduce.job.maps=3", b"\n".join(lines)) == [
        expected
    ]


def test_lines_are_altered_as_on_hadoop_only_if_asked(stream):
    data = b"\xef\xbb\xbfb\r\na\t1\rc"
    assert stream("-mapper cat -reducer NONE", data) == [data + b"\n"]
    options = ["-D", "aiomr.hadoop.lines=true", "-mapper", "cat", "-reducer", r"tr \t +"]
    assert stream(options, data) == [b"a+1\t\nb+\t\nc+\t\n"]


def test_full_pipes_stop_nobody(stream):
    mapper = script("loud", "seq 300000; seq 300000 >&2; cat")
    assert stream(f"-mapper {mapper} -reducer 'wc -l'", MANY)[0].split() == [b"600000"]


def test_a_line_may_repeat_millions_of_times(stream):
    mapper = script("same", "echo a; yes same | head -n 6000000; echo z")
    assert stream(f"-mapper {mapper} -reducer 'uniq -c'", b"x")[0].split() == b"1 a 6000000 same 1 z".split()
    assert stream.job.stats["shuffle_bytes"] < 10_000


def test_a_command_need_not_read_all_its_input(stream):
    assert stream("-mapper 'head -n 2' -reducer NONE", MANY) == [MANY[:28]]
    assert stream("-mapper cat -reducer 'head -n 1'", MANY) == [MANY[:14]]
    assert stream("-mapper true -reducer wc", MANY) == [b""]
    assert stream("-mapper cat -reducer cat", b"") == [b""]


def test_each_map_task_has_one_file_and_knows_which(stream):
    for name in ("a", "b", "c"):
        Path(name).write_text(f"{name}\n" * 50)
    mapper = script("which", 'sed "s|^|$mapreduce_map_input_file $map_input_file |"')
    parts = stream(f"-input a b c -D mapred.max.split.size=60 -mapper {mapper} -reducer NONE")
    paths = [os.path.abspath(name) for name in "aabbcc"]
    assert parts == [f"{path} {path} {path[-1]}\n".encode() * 25 for path in paths]


def test_the_task_variables(stream):
    reducer = script("vars", "env")
    parts = stream(f"-D my.own-setting=7 -D mapred.job.name=n -numReduceTasks 2 -reducer {reducer}", b"b\n")
    found = dict(line.partition("=")[::2] for line in parts[1].decode().splitlines())
    expected = {
        "my_own_setting": "7",
        "mapreduce_job_name": "n",
        "mapreduce_job_id": stream.job.id,
        "mapreduce_job_reduces": "2",
        "mapreduce_task_ismap": "false",
        "mapred_task_partition": "1",
    }
    assert {name: found[name] for name in expected} == expected
    assert found["mapreduce_task_attempt_id"].split("_")[3:] == ["r", "000001", "0"]
    assert "AIOMR_TOKEN" not in found


def test_each_process_has_a_folder_of_its_own(stream):
    mapper = script("scratch", "cat >> same-name; cat same-name")
    assert stream(f"-D mapreduce.job.maps=4 -mapper {mapper}", b"a\nb\nc\nd\n") == [b"a\nb\nc\nd\n"]


def test_the_combiner_gets_sorted_lines_and_keeps_their_keys(stream):
    options = "-D stream.map.output.field.separator=, -D stream.num.map.output.key.fields=2 -combiner uniq"
    assert stream(options, b"b,1,x\na,2,y\nb,1,x\n") == [b"a,2\ty\nb,1\tx\n"]


def test_counters_are_exact_through_retries(stream):
    mapper = script(
        "count",
        "sed 's/.*/reporter:counter:Lines,all of them,1/' >&2; printf reporter:counter:Lines,less,-2 >&2\n"
        "case $mapreduce_task_attempt_id in *_0) exit 1;; esac",
    )
    stream(f"-D mapreduce.job.maps=2 -mapper {mapper}", MANY, retries=1, backups=False)
    counters = stream.job.counters
    assert (counters["Lines.all of them"], counters["Lines.less"]) == (300_000, -4)


def test_a_failure_shows_the_end_of_stderr(stream):
    mapper = script("bad", "echo reporter:status:halfway >&2; seq 5000 >&2; printf 'oh \\377' >&2; exit 3")
    with pytest.raises(aiomr.JobFailed) as failure:
        stream(f"-mapper {mapper}", MANY)
    message = str(failure.value)
    assert f"mapper 'bad' exited with status 3 on {os.path.abspath('in')}" in message
    assert "halfway" in message and "5000\n  oh \ufffd" in message and "4000" not in message.split()
    assert sorted(os.listdir()) == ["bad", "in"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("-mapper no-such-program", "no program 'no-such-program'"),
        ("-reducer ./unsent", "send it with -file"),
        ("-combiner false", "combiner 'false' exited with status 1"),
        ("-mapper 'cat | sort'", "No shell reads the command"),
        ("-mapper crlf -file crlf", r"'#!/bin/sh\\r', names an interpreter"),
        (
            "-D stream.non.zero.exit.is.failure=false -reducer " + shlex.quote("sh -c 'kill -9 $$'"),
            "signal 9",
        ),
    ],
)
def test_a_command_that_cannot_do_its_work_fails_the_job(stream, options, said):
    Path("crlf").write_bytes(b"#!/bin/sh\r\ncat\r\n")
    with pytest.raises(aiomr.JobFailed, match=said):
        stream(options, b"a\n")


def test_an_exit_status_may_be_ignored(stream):
    assert stream("-D stream.non.zero.exit.is.failure=false -mapper 'grep -c z'", b"a\n") == [b"0\n"]


def test_resume_keeps_the_maps_and_takes_a_mended_reducer(stream):
    Path("in").write_text("b\na\n")
    mapper = script("noting", f"echo ran >> {Path.cwd()}/runs; cat")
    with pytest.raises(aiomr.JobFailed) as failure:
        stream(f"-input in -mapper {mapper} -reducer false", backups=False)
    failed = failure.value.job.id
    assert f"--resume {failed} keeps" in str(failure.value) and "--pdb" not in str(failure.value)
    with pytest.raises(aiomr.JobFailed, match="partitioning"):
        stream(f"-input in -mapper {mapper} -D stream.num.map.output.key.fields=2", resume=failed)
    assert stream(f"-input in -mapper {mapper} -reducer cat", resume=failed) == [b"a\nb\n"]
    assert Path("runs").read_text() == "ran\n"


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_failing_combiner_ends_the_mapper(stream, wait_until):
    mapper = script("endless", f"echo $$ > {Path.cwd()}/pid; exec yes")
    with pytest.raises(aiomr.JobFailed, match="combiner"):
        stream(f"-mapper {mapper} -combiner false", b"a\n")
    wait_until(lambda: has_ended(int(Path("pid").read_text())))


def test_cancelling_ends_the_program(stream, cluster, run_cli, wait_until):
    Path("in").write_text("a\n")
    mapper = script("stuck", f"echo $$ > {Path.cwd()}/pid; exec sleep 600").split()
    env = {"AIOMR_URL": cluster.url, "AIOMR_TOKEN": cluster.token}
    done = run_cli("streaming", "-input", "in", "-output", "out", "-mapper", *mapper, "--detach", env=env)
    wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
    cluster.job(done.stdout.strip()).cancel()
    wait_until(lambda: has_ended(int(Path("pid").read_text())))
