"""Reading what earlier attempts wrote."""

import itertools
from collections.abc import Iterator

from aiomr.protocol.attempts import FetchFailed
from aiomr.protocol.errors import DamagedData
from aiomr.protocol.frames import Frame, read_frames
from aiomr.protocol.work import Piece
from aiomr.records.blocks import Block
from aiomr.records.codec import unpack_block
from aiomr.runner.state import Attempt


class InputLost(BaseException):
    """Not an `Exception`, so that user code which it passes through lets it by."""

    def __init__(self, outcome: FetchFailed) -> None:
        self.outcome = outcome


def input_bytes(attempt: Attempt) -> int:
    return sum(length for piece in attempt.work.pieces for _, length in piece.spans)


def blocks_in(attempt: Attempt) -> Iterator[tuple[int, Block]]:
    """The attempt's input in input order, each block with the number of the input that it is from."""
    pieces = sorted(attempt.work.pieces, key=lambda piece: (piece.input, piece.task))
    for piece in pieces:
        yield from zip(itertools.repeat(piece.input), map(unpack_block, _frames(attempt, piece)))


def _frames(attempt: Attempt, piece: Piece) -> Iterator[Frame]:
    try:
        with open(piece.path, "rb") as file:
            for offset, length in piece.spans:
                file.seek(offset)
                for frame in read_frames(file.read, length):
                    attempt.tally.bytes_in += len(frame[1])
                    yield frame
    except (OSError, DamagedData) as error:
        raise InputLost(FetchFailed(piece.worker, [piece.attempt], detail=str(error))) from None
