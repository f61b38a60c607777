"""Reading Hadoop Streaming's command line."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from aiomr.cli.submitting import add_side_file
from aiomr.client.terminal import tell
from aiomr.formats.paths import absolute
from aiomr.protocol.errors import UsageError
from aiomr.protocol.streaming import Streaming, StreamingJob

MAX_INPUTS = 100_000

_ONCE = (
    "output",
    "mapper",
    "combiner",
    "reducer",
    "numReduceTasks",
    "partitioner",
    "inputformat",
    "outputformat",
)
_REPEATED = ("D", "jobconf", "cmdenv", "files", "cacheFile")
_LISTS = ("input", "file")
_IGNORED = {"verbose": 0, "lazyOutput": 0, "debug": 0, "mapdebug": 1, "reducedebug": 1, "libjars": 1, "jt": 1}
_REFUSED = {
    "archives": "unpack it, and send the folder with -files",
    "cacheArchive": "unpack it, and send the folder with -files",
    "conf": "give its properties with -D",
    "fs": "paths are local ones, or s3:// URLs",
    "inputreader": "a record is a line",
    "io": "a record is a line",
    "background": "use --detach",
}


def job_of(words: Sequence[str], overwrite: bool) -> StreamingJob:
    found = _options(words)
    for name in ("input", "output"):
        if not found[name]:
            raise UsageError(f"-{name} is missing: see `aiomr streaming --help`")
    fields: dict[str, object] = {name: found[name][0] for name in _ONCE if found[name]}
    fields |= {"cmdenv": _assigned("cmdenv", found["cmdenv"]), "properties": _assigned("D", found["D"])}
    output = _path(str(fields.pop("output")))
    fields["num_reduce_tasks"] = fields.pop("numReduceTasks", None)
    try:
        streaming = msgspec.convert(fields, Streaming, strict=False)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        problem = str(error).replace("$.num_reduce_tasks", "-numReduceTasks").replace("$.", "-")
        raise UsageError(f"wrong option: {problem}") from None
    inputs = [_path(path) for text in found["input"] for path in _listed(text)]
    return StreamingJob(streaming, _files(found), inputs, output, overwrite)


def _options(words: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = defaultdict(list)
    rest = [*reversed(words)]
    while rest:
        word = rest.pop()
        name = word.lstrip("-") if word.startswith("-") else ""
        if word.startswith("-D") and name != "D":
            found["D"].append(word[2:])
        elif name in _IGNORED:
            del rest[len(rest) - _IGNORED[name] :]
            tell(f"ignoring {word}, which only tunes Hadoop")
        else:
            _check(word, name, bool(rest), bool(found[name]))
            found["D" if name == "jobconf" else name].append(rest.pop())
            while name in _LISTS and rest and not rest[-1].startswith("-"):
                found[name].append(rest.pop())
    return found


def _check(word: str, name: str, has_value: bool, is_repeat: bool) -> None:
    if not name:
        raise UsageError(f"{word!r} follows no option: put a command that has several words in quotes")
    if name in _REFUSED:
        raise UsageError(f"{word} is not supported: {_REFUSED[name]}")
    if name not in (*_ONCE, *_REPEATED, *_LISTS):
        raise UsageError(f"there is no option {word}: see `aiomr streaming --help`")
    if not has_value:
        raise UsageError(f"{word} needs a value")
    if is_repeat and name in _ONCE:
        raise UsageError(f"{word} is given twice")


def _assigned(option: str, values: list[str]) -> dict[str, str]:
    for value in values:
        if "=" not in value or value.startswith("="):
            raise UsageError(f"-{option} takes NAME=VALUE, not {value!r}")
    return dict(value.split("=", 1) for value in values)


def _path(text: str) -> str:
    return absolute(re.sub(r"^file:(//)?(?=/)", "", text))


def _listed(text: str) -> Iterator[str]:
    """Hadoop takes `a,b` and `logs/{a,b}` for two paths each."""
    if os.path.lexists(text):
        yield text
        return
    waiting = re.split(r",(?![^{}]*\})", text)[::-1]
    for _ in range(MAX_INPUTS):
        path = waiting.pop()
        if braces := re.search(r"\{([^{}]*)\}", path):
            before, after = path[: braces.start()], path[braces.end() :]
            waiting += [before + choice + after for choice in reversed(braces[1].split(","))]
        else:
            yield path
        if not waiting:
            return
    raise UsageError(f"-input {text:.200} stands for too many paths: the limit is about {MAX_INPUTS:,}")


def _files(found: dict[str, list[str]]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    listed = [entry for text in found["files"] + found["cacheFile"] for entry in text.split(",")]
    for entry in found["file"] + listed:
        path, _, name = (entry, "", "") if os.path.lexists(entry) else entry.partition("#")
        if "/" in name or name in (".", ".."):
            raise UsageError(f"in {entry}, what follows # must be a plain name")
        add_side_file(files, _path(path), name)
    return files
