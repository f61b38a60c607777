"""A job's kept records, as its client reads them."""

import pickle
from typing import Any

from aiomr.protocol.frames import Frame

# A result block of fewer rows holds plain objects, so that its client need not import NumPy and pyarrow.
PLAIN_ROWS = 2048


def pairs_in(frame: Frame) -> list[tuple[Any, Any]]:
    match frame:
        case [_, ["objects", size], ["objects", _]], body:
            return list(zip(pickle.loads(body), pickle.loads(body[size + -size % 8 :]), strict=True))
    from aiomr.records.codec import unpack_block

    return unpack_block(frame).pairs()
