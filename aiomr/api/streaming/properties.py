"""Hadoop's `-D` properties: their older names, and what to do about those that aiomr does not act on."""

import re
from collections.abc import Mapping

from aiomr.protocol.errors import UsageError

# Hadoop still takes each of these, and shows programs both names.
NEWER_NAMES = {
    "map.input.file": "mapreduce.map.input.file",
    "map.input.length": "mapreduce.map.input.length",
    "map.input.start": "mapreduce.map.input.start",
    "map.output.key.field.separator": "mapreduce.map.output.key.field.separator",
    "key.value.separator.in.input.line": "mapreduce.input.keyvaluelinerecordreader.key.value.separator",
    "mapred.job.id": "mapreduce.job.id",
    "mapred.job.name": "mapreduce.job.name",
    "mapred.map.tasks": "mapreduce.job.maps",
    "mapred.map.tasks.speculative.execution": "mapreduce.map.speculative",
    "mapred.max.split.size": "mapreduce.input.fileinputformat.split.maxsize",
    "mapred.min.split.size": "mapreduce.input.fileinputformat.split.minsize",
    "mapred.output.compress": "mapreduce.output.fileoutputformat.compress",
    "mapred.output.compression.codec": "mapreduce.output.fileoutputformat.compress.codec",
    "mapred.output.dir": "mapreduce.output.fileoutputformat.outputdir",
    "mapred.output.key.comparator.class": "mapreduce.job.output.key.comparator.class",
    "mapred.reduce.tasks": "mapreduce.job.reduces",
    "mapred.reduce.tasks.speculative.execution": "mapreduce.reduce.speculative",
    "mapred.task.id": "mapreduce.task.attempt.id",
    "mapred.task.is.map": "mapreduce.task.ismap",
    "mapred.task.partition": "mapreduce.task.partition",
    "mapred.text.key.comparator.options": "mapreduce.partition.keycomparator.options",
    "mapred.text.key.partitioner.options": "mapreduce.partition.keypartitioner.options",
    "mapred.textoutputformat.separator": "mapreduce.output.textoutputformat.separator",
    "mapred.tip.id": "mapreduce.task.id",
    # Not an older name, but the one that Hadoop's guide prints.
    "stream.num.reduce.output.fields": "stream.num.reduce.output.key.fields",
}

_HADOOPS = re.compile(r"(mapred|mapreduce|stream|yarn|dfs|fs|io|ipc|hadoop|tez)\.")
_TUNES = re.compile(r"stream\.(tmpdir|jobconf\.truncate\.limit|joindelay\.milli)$|(yarn|dfs|fs|ipc)\.")
_CHANGES_THE_RESULT = re.compile(
    r"^(stream|aiomr|textinputformat|mapreduce\.fieldsel)\.|\.(class|env)$"
    r"|\.cache\.(files|archives)$|\.skip\.|\.failures\.(max)?percent$|\.linespermap$|\.line\.?maxlength$"
    r"|\.linerecordreader\.|\.pathfilter\.|\.inputdir$|^mapred\.input\.dir$|\.basename$"
    r"|\.groupfn$|\.comparator$"
)


class Properties:
    """Notes which were asked for, so that none of the others goes unmentioned."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self.values = {NEWER_NAMES.get(name, name): value for name, value in given.items()}
        self._as_given = {NEWER_NAMES.get(name, name): name for name in given}
        self._unused = dict.fromkeys(self.values)

    def text(self, name: str, default: str = "") -> str:
        self._unused.pop(name, None)
        return self.values.get(name, default)

    def number(self, name: str, default: int, least: int, most: int = 2**63 - 1) -> int:
        text = self.text(name, str(default)).strip()
        if name in self.values and not (re.fullmatch("[0-9]{1,19}", text) and least <= int(text) <= most):
            raise self.wrong(name, f"a whole number from {least} to {most:,}")
        return int(text)

    def flag(self, name: str, default: bool) -> bool:
        text = self.text(name, str(default)).strip().lower()
        if text not in ("true", "false"):
            raise self.wrong(name, "true or false")
        return text == "true"

    def separator(self, name: str) -> bytes:
        text = self.text(name, "\t")
        if not text or "\n" in text:
            raise self.wrong(name, "at least one character, and no line break")
        return text.encode()

    def wrong(self, name: str, wanted: str) -> UsageError:
        given = self._as_given.get(name, name)
        return UsageError(f"-D {given} must be {wanted}, not {self.values.get(name, '')!r:.200}")

    def ignored(self) -> list[str]:
        """A line for each unused property of Hadoop's. Any other is the user's own, for the programs."""
        names = [self._as_given[name] for name in self._unused]
        for name in names:
            if _CHANGES_THE_RESULT.search(name) and not _TUNES.match(name) and not _is_the_users(name):
                raise UsageError(f"-D {name} is not supported, and the result would differ without it")
        return [f"ignoring -D {name}, which only tunes Hadoop" for name in names if _HADOOPS.match(name)]


def _is_the_users(name: str) -> bool:
    return not _HADOOPS.match(name) and not name.startswith(("aiomr.", "textinputformat."))


def as_variables(properties: Mapping[str, object]) -> dict[str, str]:
    """As programs see them in their environment."""
    older = {old: properties[new] for old, new in NEWER_NAMES.items() if new in properties}
    return {re.sub("[^0-9A-Za-z]", "_", name): str(value) for name, value in {**older, **properties}.items()}
