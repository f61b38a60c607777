"""Stand-ins that a script holds, so that only runners import a format and the libraries behind it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from aiomr.formats.contracts import Batch, Listing, Reader, Writer

if TYPE_CHECKING:
    from aiomr.records.blocks import Block


def _build(kind: str, options: dict[str, Any]) -> Any:
    module, name = kind.split(".")
    return getattr(import_module(f"aiomr.formats.{module}"), name)(**options)


@dataclass
class DeferredReader(Reader):
    kind: str  # module.Class
    options: dict[str, Any]
    path_keys: bool = True

    def _reader(self) -> Reader:
        reader: Reader = _build(self.kind, self.options)
        return reader

    def list(self, slots: int) -> Listing:
        return self._reader().list(slots)

    def read(self, split: Any) -> Iterator[Batch]:
        return self._reader().read(split)

    def columnar(self) -> Reader:
        return replace(self, options=self.options | {"wants_columns": True})


@dataclass
class DeferredWriter(Writer):
    kind: str
    options: dict[str, Any]
    needs_survey: bool = False

    def _writer(self) -> Writer:
        writer: Writer = _build(self.kind, self.options)
        return writer

    def prepare(self, job_id: str, path_keys: bool) -> bytes:
        return self._writer().prepare(job_id, path_keys)

    def survey(self, setup: bytes, block: "Block", seen: Any) -> Any:
        return self._writer().survey(setup, block, seen)

    def agree(self, setup: bytes, surveys: list[Any]) -> Any:
        return self._writer().agree(setup, surveys)

    def write(self, setup: bytes, agreed: Any, attempt_id: str, blocks: Iterable["Block"]) -> Any:
        return self._writer().write(setup, agreed, attempt_id, blocks)

    def commit(self, setup: bytes, agreed: Any, receipts: list[Any], discarded: list[Any]) -> list[str]:
        return self._writer().commit(setup, agreed, receipts, discarded)

    def abort(self, setup: bytes, receipts: list[Any]) -> None:
        self._writer().abort(setup, receipts)
