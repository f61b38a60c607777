"""The same programs under `aiomr streaming`, in a shell pipeline, and under mrjob's local runner."""

import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.engines import CORES
from benchmarks.inputs import WORDS
from benchmarks.spec import Job, Suite, faster

AWK = (
    r'{ for (i = 1; i <= NF; i++) print $i "\t1" }',
    r"""
$1 "" != word { if (NR > 1) print word "\t" count; word = $1 ""; count = 0 }
{ count += $2 }
END { if (NR) print word "\t" count }
""",
)
PYTHON = (
    r"""
import sys
for line in sys.stdin:
    sys.stdout.write("".join([word + "\t1\n" for word in line.split()]))
""",
    r"""
import itertools, operator, sys
for word, rows in itertools.groupby(map(str.split, sys.stdin), operator.itemgetter(0)):
    print(word, sum(int(row[1]) for row in rows), sep="\t")
""",
)
MRJOB = """
from mrjob.job import MRJob

class Commands(MRJob):
    def mapper_cmd(self):
        return {!r}

    def reducer_cmd(self):
        return {!r}

Commands.run()
"""


def saved(run, name, source):
    path = Path(run.out).with_name(name)
    path.write_text(source)
    return str(path)


def commands(run, interpreter, sources):
    names = ("mapper", "reducer")
    return [shlex.join([*interpreter, saved(run, *pair)]) for pair in zip(names, sources, strict=True)]


def with_aiomr(reducers, programs, run):
    mapper, reducer = commands(run, *programs)
    options = ["-input", run.input, "-output", run.out, "-mapper", mapper, "-reducer", reducer]
    options += ["-numReduceTasks", str(reducers)]
    subprocess.run([sys.executable, "-m", "aiomr", "streaming", *options], check=True)


def with_shell(programs, run):
    mapper, reducer = commands(run, *programs)
    pipeline = (
        f"cat {shlex.join(run.files())} | {mapper} | LC_ALL=C sort | {reducer} > {shlex.quote(run.out)}"
    )
    subprocess.run(["bash", "-o", "pipefail", "-c", pipeline], check=True)


def with_mrjob(programs, run):
    script = saved(run, "job.py", MRJOB.format(*commands(run, *programs)))
    options = ["-r", "local", "--no-conf", "--no-bootstrap-mrjob", "--num-cores", str(CORES), "-o", run.out]
    subprocess.run([sys.executable, script, *options, run.input], check=True)


TARGETS = [faster(1, "the shell pipeline", "shell"), faster(3, "mrjob", "mrjob")]


def job(name, about, *programs):
    columns = {
        "aiomr": partial(with_aiomr, CORES, programs),
        "aiomr/one reducer": partial(with_aiomr, 1, programs),
        "shell": partial(with_shell, programs),
        "mrjob": partial(with_mrjob, programs),
    }
    return Job(name, about, [WORDS], columns, TARGETS, limit_s=120, warm_up=False, session=False)


SUITE = Suite(
    "Streaming",
    "Word count by two programs, with no combiner. Times are of whole commands, start-up included. aiomr and "
    "mrjob run a reducer for each core; one reducer is the default of `aiomr streaming`.",
    [
        job("awk-wc", "150 MB, awk", ["awk", "-f"], AWK),
        # -E, as PYTHONUNBUFFERED would cost a system call for each line.
        job("python-wc", "the same, Python", [sys.executable, "-E"], PYTHON),
    ],
    rank=8,
    labels={"shell": "mapper, sort, reducer"},
)
