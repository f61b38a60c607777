"""What all writers of files share: parts, compression, and joining parts into one file."""

import pickle
import shutil
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from aiomr.formats.compression import compressing
from aiomr.formats.contracts import Writer
from aiomr.formats.layout import DEFAULT_LAYOUT, Layout
from aiomr.formats.local_output import LocalOutput
from aiomr.formats.manifest import Part
from aiomr.formats.output import Output
from aiomr.formats.paths import is_s3
from aiomr.records.blocks import Block


@dataclass(kw_only=True)
class FileWriter(Writer):
    """A file is a head, a body and a tail. Parts that will be joined into one file are bodies alone."""

    path: str
    suffix: str
    single: bool
    overwrite: bool = False
    compression: str | None = None
    layout: Layout = DEFAULT_LAYOUT

    def head(self, agreed: Any) -> bytes:
        return b""

    @abstractmethod
    def write_body(self, out: Any, blocks: Iterable[Block], agreed: Any) -> None: ...

    def tail(self) -> bytes:
        return b""

    def prepare(self, job_id: str, path_keys: bool) -> bytes:
        kind: type[Output] = LocalOutput
        if is_s3(self.path):
            from aiomr.formats.s3_output import S3Output

            kind = S3Output
        output = kind(self.path, job_id, self.suffix, self.overwrite, self.single)
        output.claim()
        return pickle.dumps((output, path_keys))

    def set_up(self, setup: bytes) -> Output:
        prepared: tuple[Output, bool] = pickle.loads(setup)
        output, path_keys = prepared
        self.layout = self.layout.for_keys(path_keys)
        return output

    def write(self, setup: bytes, agreed: Any, attempt_id: str, blocks: Iterable[Block]) -> Part | None:
        output = self.set_up(setup)
        records = 0

        def counted() -> Iterator[Block]:
            nonlocal records
            for block in filter(len, blocks):
                records += len(block)
                yield block

        rest = counted()
        if (first := next(rest, None)) is None:
            return None
        name = output.part_name(attempt_id)
        with output.stage(name) as out:
            self.write_part(out, chain([first], rest), agreed)
            return Part(name, out.tell(), records)

    def write_part(self, out: Any, blocks: Iterable[Block], agreed: Any) -> None:
        with compressing(out, self.compression) as stream:
            stream.write(b"" if self.single else self.head(agreed))
            self.write_body(stream, blocks, agreed)
            stream.write(b"" if self.single else self.tail())

    def assemble(self, agreed: Any, out: Any, parts: Iterable[BinaryIO]) -> None:
        with compressing(out, self.compression) as stream:
            stream.write(self.head(agreed))
        for part in parts:
            shutil.copyfileobj(part, out, 1 << 20)
        if tail := self.tail():
            with compressing(out, self.compression) as stream:
                stream.write(tail)

    def commit(self, setup: bytes, agreed: Any, receipts: list[Any], discarded: list[Any]) -> list[str]:
        output = self.set_up(setup)
        parts = [part for part in receipts if part is not None]
        return output.commit(parts, partial(self.assemble, agreed), not self.head(agreed) + self.tail())

    def abort(self, setup: bytes, receipts: list[Any]) -> None:
        self.set_up(setup).abort()
