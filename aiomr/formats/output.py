"""An output that appears whole or not at all, wherever it is stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, BinaryIO

from aiomr.formats.manifest import MANIFEST, Manifest, Part
from aiomr.protocol.errors import UsageError

# Writes a whole file to its first argument, from the staged parts that its second yields in turn.
Assemble = Callable[[Any, Iterable[BinaryIO]], None]


@dataclass
class Output(ABC):
    """Made in the planning task, and pickled to those that write and commit."""

    path: str
    job: str
    suffix: str  # of a part's name
    overwrite: bool
    single: bool  # one file, not a folder of parts
    # What was at the path when the job began. Nothing else is ever replaced, so neither a late twin nor
    # a slower job can undo a commit.
    found: str | None = None

    @abstractmethod
    def claim(self) -> None:
        """Refuse a path that cannot be written, and note what is there. Leaves nothing."""

    @abstractmethod
    def part_name(self, attempt_id: str) -> str: ...

    @abstractmethod
    def stage(self, name: str) -> AbstractContextManager[Any]:
        """Something to `write` a part to, and that can `tell` its size."""

    @abstractmethod
    def commit(self, parts: list[Part], assemble: Assemble, is_whole: bool) -> list[str]:
        """`is_whole` says that a lone part is the single file as it stands. With no parts, `assemble`
        makes an empty file."""

    @abstractmethod
    def abort(self) -> None: ...

    def exists(self) -> UsageError:
        return UsageError(
            f"{self.path} already exists; "
            "replace it with overwrite=True (--overwrite), or choose another path"
        )

    def overtaken(self) -> UsageError:
        return UsageError(
            f"something else wrote {self.path} while this job ran, and it has been left as it is"
        )

    def check_ours(self, names: Iterable[str], manifest: Manifest | None) -> None:
        ours = {MANIFEST, *(part.name for part in manifest.parts)} if manifest else set()
        if foreign := sorted(set(names) - ours):
            raise UsageError(
                f"will not overwrite {self.path}: it holds {foreign[0]!r}, which aiomr did not write; "
                "move that away, or choose another path"
            )


def numbered(index: int, count: int, suffix: str) -> str:
    return f"part-{index:0{max(len(str(count - 1)), 5)}}{suffix}"
