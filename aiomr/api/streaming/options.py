"""What a streaming job's options mean, and which are refused."""

import re
from dataclasses import dataclass

from aiomr.api.streaming.key_fields import KeyFields, parse_key_specs
from aiomr.api.streaming.lines import Cut
from aiomr.api.streaming.piping import Command
from aiomr.api.streaming.properties import Properties, as_variables
from aiomr.api.streaming.storing import PartWriter, SplitReader
from aiomr.formats.paths import COMPRESSIONS, absolute, all_absolute
from aiomr.protocol.errors import UsageError
from aiomr.protocol.jobs import MAX_PARTITIONS
from aiomr.protocol.streaming import Streaming, StreamingJob

_CODECS = {"GzipCodec": ".gz", "BZip2Codec": ".bz2", "ZStandardCodec": ".zst"}
_JAVA_CLASS = re.compile(r"(org|com|net|edu|io)(\.[a-z_][a-z0-9_]*)+\.[A-Z][\w$]*")
_MAX_KEY_FIELDS = 10_000
_KEY_SEPARATOR = "mapreduce.map.output.key.field.separator"
_COMPARATOR = "mapreduce.job.output.key.comparator.class"
_CODEC = "mapreduce.output.fileoutputformat.compress.codec"


@dataclass(frozen=True, slots=True)
class Settings:
    reader: SplitReader
    writer: PartWriter | None
    mapper: Command | None  # None: lines pass as they are
    combiner: Command | None
    reducer: Command | None
    reducers: int
    map_input: Cut | None  # None: lines have no key
    map_output: Cut
    output: Cut
    partitioner: KeyFields | None
    comparator: KeyFields | None
    notes: list[str]


def settings_of(job: StreamingJob) -> Settings:
    given, notes = job.streaming, list[str]()
    properties = Properties(given.properties)
    for name in ("job.name", "map.speculative", "reduce.speculative"):  # these became the job's options
        properties.text(f"mapreduce.{name}")
    reducers = _reducers(given, properties)
    exact = properties.flag("aiomr.hadoop.lines", False)
    mapper, combiner, reducer = _commands(job, properties, reducers, exact)
    _class_name("-outputformat", given.outputformat, "TextOutputFormat")
    map_output, output = _output_cuts(properties, reducers, exact)
    return Settings(
        _reader(job, properties, exact),
        _writer(job, properties, reducers),
        mapper,
        combiner,
        reducer,
        reducers,
        _input_cut(given, properties, exact),
        map_output,
        output,
        _partitioner(given, properties, notes),
        _comparator(properties, notes),
        notes + properties.ignored(),
    )


def _reducers(given: Streaming, properties: Properties) -> int:
    count = properties.number("mapreduce.job.reduces", 1, 0, MAX_PARTITIONS)
    if given.reducer == "NONE":
        return 0
    return count if given.num_reduce_tasks is None else given.num_reduce_tasks


def _class_name(option: str, name: str | None, *supported: str) -> str:
    """Without its package, as Hadoop has most of them in two. The first is the default."""
    package, _, short = (name or supported[0]).strip().rpartition(".")
    if short not in supported or not (package or "org.apache.hadoop.").startswith("org.apache.hadoop."):
        raise UsageError(f"{option} {name} is not supported: aiomr has {' and '.join(supported)}")
    return short


def _commands(job: StreamingJob, properties: Properties, reducers: int, exact: bool) -> list[Command | None]:
    given = job.streaming
    known = {
        "mapreduce.job.name": given.job_name(),
        "mapreduce.job.reduces": reducers,
        "mapreduce.output.fileoutputformat.outputdir": job.output or "",
    }
    variables = as_variables({**properties.values, **known})
    for name, value in (variables | given.cmdenv).items():
        if not name or "=" in name or "\0" in name + value:
            raise UsageError(f"{name!r} cannot be an environment variable, or cannot hold {value!r:.100}")
    strict = properties.flag("stream.non.zero.exit.is.failure", True)
    prefix = properties.text("stream.stderr.reporter.prefix", "reporter:").encode()
    files = sorted({name.partition("/")[0] for name in job.files})
    texts = {"mapper": given.mapper, "combiner": given.combiner, "reducer": given.reducer}
    return [
        Command(role, text, files, variables, given.cmdenv, strict, prefix, exact)
        if text is not None and _is_program(role, text)
        else None
        for role, text in texts.items()
    ]


def _is_program(role: str, text: str) -> bool:
    if not text.strip(" '\"") or "\0" in text:
        raise UsageError(f"-{role} needs a command, not {text!r:.100}")
    if re.fullmatch(r"org\.apache\.hadoop\.mapred\.lib\.Identity(Mapper|Reducer)", text):
        return False
    if _JAVA_CLASS.fullmatch(text) or (text == "aggregate" and role != "mapper"):
        raise UsageError(f"-{role} {text} is not supported, as it is Java code: give a command")
    return True


def _input_cut(given: Streaming, properties: Properties, exact: bool) -> Cut | None:
    found = properties.separator("mapreduce.input.keyvaluelinerecordreader.key.value.separator")
    joiner = properties.separator("stream.map.input.field.separator")
    name = _class_name("-inputformat", given.inputformat, "TextInputFormat", "KeyValueTextInputFormat")
    return None if name == "TextInputFormat" else Cut(found[:1], 1, joiner, exact)


def _output_cuts(properties: Properties, reducers: int, exact: bool) -> tuple[Cut, Cut]:
    """For the mapper's lines on their way to a reducer, and for the last program's on their way out."""

    def cut(side: str, joiner: str) -> Cut:
        separator = properties.separator(f"stream.{side}.output.field.separator")
        fields = properties.number(f"stream.num.{side}.output.key.fields", 1, 1, _MAX_KEY_FIELDS)
        return Cut(separator, fields, properties.separator(joiner), exact)

    last = {side: cut(side, "mapreduce.output.textoutputformat.separator") for side in ("map", "reduce")}
    return cut("map", "stream.reduce.input.field.separator"), last["reduce" if reducers else "map"]


def _partitioner(given: Streaming, properties: Properties, notes: list[str]) -> KeyFields | None:
    name = "mapreduce.partition.keypartitioner.options"
    options = properties.text(name)
    if fields := properties.number("num.key.fields.for.partition", 0, 0, _MAX_KEY_FIELDS):
        options = f"-k1,{fields}"
    kind = _class_name("-partitioner", given.partitioner, "HashPartitioner", "KeyFieldBasedPartitioner")
    if kind == "KeyFieldBasedPartitioner":
        return _key_fields(properties, name, options)
    if options:
        notes.append(f"as on Hadoop, {options!r} has no effect without -partitioner KeyFieldBasedPartitioner")
    return None


def _comparator(properties: Properties, notes: list[str]) -> KeyFields | None:
    name = "mapreduce.partition.keycomparator.options"
    options = properties.text(name)
    properties.separator(_KEY_SEPARATOR)
    if kind := properties.text(_COMPARATOR):
        _class_name(f"-D {_COMPARATOR}", kind, "KeyFieldBasedComparator")
        return _key_fields(properties, name, options) if options.strip() else None
    if options:
        notes.append(f"as on Hadoop, {options!r} has no effect without -D {_COMPARATOR}")
    return None


def _key_fields(properties: Properties, name: str, options: str) -> KeyFields:
    specs = parse_key_specs(options)
    if specs is None:
        raise properties.wrong(
            name, "made of -n, -r and up to 32 of -kF[.C][nr][,F[.C][nr]], counting from 1"
        )
    return KeyFields(properties.separator(_KEY_SEPARATOR), specs)


def _reader(job: StreamingJob, properties: Properties, exact: bool) -> SplitReader:
    return SplitReader(
        paths=all_absolute(job.inputs),
        hadoop_lines=exact,
        maps=properties.number("mapreduce.job.maps", 0, 0),
        least_bytes=properties.number("mapreduce.input.fileinputformat.split.minsize", 0, 0),
        split_bytes=properties.number("mapreduce.input.fileinputformat.split.maxsize", 0, 1) or None,
    )


def _writer(job: StreamingJob, properties: Properties, reducers: int) -> PartWriter | None:
    codec, suffix = properties.text(_CODEC, "DefaultCodec"), ""
    if properties.flag("mapreduce.output.fileoutputformat.compress", False):
        suffix = _CODECS[_class_name(f"-D {_CODEC}", codec, *_CODECS)]
    if job.output is None:
        return None
    return PartWriter(
        path=absolute(job.output).rstrip("/") or "/",
        suffix=suffix,
        single=False,
        reducers=reducers,
        overwrite=job.overwrite,
        compression=COMPRESSIONS.get(suffix),
    )
