"""Running one of the user's programs on a stream of lines."""

import errno
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from aiomr.api.streaming.exchange import exchange
from aiomr.api.streaming.lines import lines_in
from aiomr.api.streaming.properties import as_variables
from aiomr.api.streaming.reporting import Reporter
from aiomr.formats.cells import flat
from aiomr.plan.context import task
from aiomr.protocol.attempts import Fault
from aiomr.runner.faults import TaskFailure, shown

_WORD = re.compile(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""")
_SHELL_WORDS = {"|", "||", "&&", ";", "<", ">", ">>", "2>&1"}


def words_of(command: str) -> list[str]:
    """As Hadoop has it: a word ends at a space or a quote, and a backslash is nothing special."""
    return [word for parts in _WORD.findall(command) if (word := "".join(parts))]


@dataclass(frozen=True, slots=True)
class Command:
    role: str  # mapper, combiner or reducer
    text: str
    files: list[str]  # the names in the job's folder
    variables: dict[str, str]  # the job's properties
    cmdenv: dict[str, str]
    strict: bool  # a non-zero exit status is a failure
    reporter_prefix: bytes
    hadoop_lines: bool

    def run(self, stream: Iterable[Any], split: Mapping[str, object]) -> Iterator[Any]:
        """The lines that one process makes of these. `split` has a map task's own properties."""
        reporter = Reporter(self.reporter_prefix)
        # A folder of its own, as programs write scratch files under fixed names.
        with tempfile.TemporaryDirectory(prefix=".task-", dir=os.getcwd(), ignore_cleanup_errors=True) as cwd:
            for name in self.files:
                os.symlink(os.path.abspath(name), os.path.join(cwd, name))
            environment = {**os.environ, **self.variables, **self._task_variables(split), "PWD": cwd}
            with self._started(cwd, environment | self.cmdenv) as process:
                try:
                    with closing(exchange(process, map(flat, stream), reporter.take)) as output:
                        yield from (lines_in(data, self.hadoop_lines) for data in output)
                    status = process.wait()
                finally:
                    process.kill()
        # A program that was killed, say for want of memory, has left its output unfinished.
        if status < 0 or (status and self.strict):
            path = split.get("mapreduce.map.input.file")
            raise self._failure(_ending(status) + (f" on {path}" if path else ""), reporter.last_words())

    def _task_variables(self, split: Mapping[str, object]) -> dict[str, str]:
        own, is_map = task(), self.role != "reducer"
        name = f"{own.job_id}_0001_{'m' if is_map else 'r'}_{own.index:06}"  # scripts cut these at "_"
        return as_variables(
            {
                "mapreduce.job.id": own.job_id,
                "mapreduce.task.id": f"task_{name}",
                "mapreduce.task.attempt.id": f"attempt_{name}_{own.attempt}",
                "mapreduce.task.ismap": str(is_map).lower(),
                "mapreduce.task.partition": own.index,
                **split,
            }
        )

    def _started(self, cwd: str, environment: dict[str, str]) -> "subprocess.Popen[bytes]":
        name, *arguments = words_of(self.text)
        program = self._found(name, cwd, environment.get("PATH", os.defpath))

        def start(*words: str) -> "subprocess.Popen[bytes]":
            pipe = subprocess.PIPE
            return subprocess.Popen(words, 0, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=environment)

        try:
            return start(program, *arguments)
        except OSError as error:
            if error.errno == errno.ENOEXEC:  # a script with no #! line, which Java too gives to sh
                return start("/bin/sh", program, *arguments)
            cause = str(error.strerror)
            if error.errno == errno.ENOENT:
                with open(program, "rb") as file:
                    first_line = file.readline(200).decode(errors="replace").removesuffix("\n")
                cause = f"its first line, {first_line!r}, names an interpreter that is not on the worker"
            raise self._failure("could not start", cause) from None

    def _found(self, name: str, cwd: str, path: str) -> str:
        """The job's files come before PATH, and stand in for the path that they were sent from."""
        found = shutil.which(os.path.join(cwd, name)) or ("/" not in name and shutil.which(name, path=path))
        if found := found or shutil.which(os.path.join(cwd, os.path.basename(name))):
            return found
        cause = f"worker {task().worker} has no program {name!r} that it may run: send it with -file"
        raise self._failure("could not start", cause)

    def _failure(self, what: str, detail: str) -> TaskFailure:
        if _SHELL_WORDS.intersection(words_of(self.text)):
            detail += "\nNo shell reads the command. For pipes and redirection, write \"sh -c '...'\""
        return TaskFailure(Fault(f"{self.role} {shown(self.text, 200)} {what}", detail))


def _ending(status: int) -> str:
    if status > 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
