"""`aiomr run`."""

import gzip
import inspect
import json
import os
import signal
import subprocess

import pytest

from aiomr.cli.run import run as run_command
from aiomr.cli.run_flags import INPUT_FORMATS, OUTPUT_FORMATS
from aiomr.formats import readers, writers
from aiomr.protocol.jobs import Options
from tests.support.gates import GATE_SOURCE, Gate
from tests.support.programs import AIOMR, write_script

COUNTS = ["a\t2", "b\t2", "c\t1"]


def lines(done):
    return sorted(done.stdout.splitlines())


def test_with_no_url_it_runs_here_and_says_which_steps_it_found(run_cli):
    done = run_cli("run", "wc.py", "in.txt")
    assert lines(done) == COUNTS
    assert "mapper" in done.stderr and "reducer" in done.stderr


def test_printed_jobs_are_deleted(cli, cluster):
    records = [
        json.loads(line) for line in lines(cli("run", "wc.py", "*.txt", "--json", "--name", "printed"))
    ]
    assert records == [{"key": "a", "value": 2}, {"key": "b", "value": 2}, {"key": "c", "value": 1}]
    assert "printed" not in [job.name for job in cluster.jobs()]


def test_standard_input_travels(cli):
    assert lines(cli("run", "wc.py", "-", input="a b\nb\na c\n")) == COUNTS


@pytest.mark.slow
def test_much_standard_input(run_cli):
    assert lines(run_cli("run", "wc.py", "-", input=("a" * 99 + "\n") * 200_000)) == ["a" * 99 + "\t200000"]


def test_formats_follow_extensions_and_outputs_are_kept_safe(cli, tmp_path):
    command = ["run", "wc.py", "in.txt", "-o", "out.csv.gz", "--key", "word", "--partitions", "1"]
    assert cli(*command).stdout == ""
    assert "overwrite" in cli(*command, status=2).stderr
    job = json.loads(cli(*command, "--overwrite", "--value", "n", "--json").stdout)
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).split() == [
        b"word,n",
        b"a,2",
        b"b,2",
        b"c,1",
    ]
    assert job["files"] == [str(tmp_path / "out.csv.gz")]


def test_a_pipeline_with_arguments_a_module_a_side_file_and_reader_options(cli, tmp_path):
    source = """
        from helper import label

        def pipeline(rows, prefix, times):
            return rows.map(lambda _, row: [(prefix + label(row["id"]), row["n"] * times)])
    """
    write_script(tmp_path, source, "job.py")
    write_script(tmp_path, "def label(id):\n    return open('side.txt').read() + id", "helper.py")
    (tmp_path / "side.txt").write_text("-")
    (tmp_path / "rows.dat").write_bytes("title\nid\tn\né\t21\n".encode("latin-1"))
    reading = r"--input-format csv --delimiter \t --skip-rows 1 --types n=int --encoding latin-1"
    rest = "--arg prefix=007 --json-arg times=2 --file side.txt"
    assert lines(cli("run", "job.py", "rows.dat", *reading.split(), *rest.split())) == ["007-é\t42"]


def test_every_option_is_a_flag():
    names = {param.name for param in run_command.params}
    assert {f"job_{field}" for field in Options.__struct_fields__} <= names
    assert (list(readers.BY_NAME), list(writers.BY_NAME)) == (INPUT_FORMATS, OUTPUT_FORMATS)
    for owner, makers in ("read", readers.BY_NAME), ("write", writers.BY_NAME):
        for maker in makers.values():
            for option in list(inspect.signature(maker).parameters.values())[1:]:
                if option.kind != option.VAR_KEYWORD:
                    assert f"{owner}_{option.name}" in names or f"read_{option.name}" in names


def test_a_failed_job_is_status_1(cli, tmp_path):
    write_script(tmp_path, "def mapper(path, line):\n    yield int(line), 1", "job.py")
    done = cli("run", "job.py", "in.txt", "--retries", "0", status=1)
    assert done.stdout == "" and "ValueError" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("missing.py in.txt", "missing.py"),
        ("wc.py missing.txt", "missing.txt"),
        ("near.py in.txt", "reducer"),
        ("wc.py in.txt --output-format parquet", "-o"),
        ("wc.py in.txt --overwrite", "-o"),
        ("wc.py in.txt --retries 5000", "retries"),
        ("wc.py in.txt --skip-rows 1", "skip_rows"),
        ("wc.py in.txt --arg novalue", "NAME=VALUE"),
        ("wc.py in.txt --split-bytes some", "--split-bytes"),
        ("wc.py - -", "once"),
    ],
)
def test_wrong_use_is_status_2(cli, tmp_path, arguments, named):
    write_script(tmp_path, "def mapper(k, v): pass\ndef reduce(k, v): pass", "near.py")
    done = cli("run", *arguments.split(), status=2)
    assert named in done.stderr and "Traceback" not in done.stderr


def test_detach_needs_a_url(run_cli):
    assert "--url" in run_cli("run", "wc.py", "in.txt", "--detach", status=2).stderr


def started(tmp_path, env):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [*AIOMR, "run", "job.py", "in.txt"], cwd=tmp_path, env={**os.environ, **env}, **pipes
    )


def test_a_reader_that_leaves_early_is_no_error(tmp_path, env):
    write_script(tmp_path, "def mapper(path, line):\n    return [(n, line) for n in range(50_000)]", "job.py")
    with started(tmp_path, env) as command:
        assert command.stdout.readline() == "0\ta b\n"
        command.stdout.close()
        assert "Error" not in command.stderr.read()
    assert command.returncode == 0


def test_ctrl_c_is_status_130_and_cancels(tmp_path, env, cluster, wait_until):
    write_script(tmp_path, f"{GATE_SOURCE}\ndef mapper(path, line):\n    gate({str(tmp_path)!r})", "job.py")
    with started(tmp_path, env) as command:
        wait_until(Gate(tmp_path).reached)
        command.send_signal(signal.SIGINT)
        assert "Traceback" not in command.communicate()[1]
    assert command.returncode == 130
    wait_until(lambda: cluster.jobs()[-1].state == "cancelled")


def test_bad_records_are_explained_in_flags_and_listed_when_skipped(cli, tmp_path):
    write_script(tmp_path, "def mapper(path, line):\n    yield line.split()[1], 1", "job.py")
    error = cli("run", "job.py", "in.txt", "--retries", "0", status=1).stderr
    assert "--resume j-" in error and "--skip-bad-records 10 " in error
    done = cli("run", "job.py", "in.txt", "--skip-bad-records", "10", "--wait")
    assert lines(done) == ["b\t1", "c\t1"]
    assert "in.txt, line 2: IndexError" in done.stderr and "job.skipped" not in done.stderr


def test_no_wait_is_detach(cli, cluster):
    assert cluster.job(cli("run", "wc.py", "in.txt", "--no-wait").stdout.strip()).wait()
