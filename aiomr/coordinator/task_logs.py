"""What attempts print, stored beside the journal up to a limit for each job."""

from collections import Counter
from itertools import groupby

from aiomr.coordinator.journal import Journal
from aiomr.protocol.sync import Log
from aiomr.protocol.views import LogView

_ROW_BYTES = 64  # counted for each piece, so that many tiny ones are bounded too
_ADD = """
INSERT INTO logs VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT (job, attempt, start) DO UPDATE SET text = excluded.text
WHERE length(excluded.text) > length(text)
"""
_PAGE = """
WITH page AS (
    SELECT attempt, min(rowid) AS place FROM logs WHERE job = ?1 AND (?2 IS NULL OR task = ?2)
    GROUP BY attempt ORDER BY place LIMIT ?3 OFFSET ?4
)
SELECT attempt, task, worker, start, text FROM page JOIN logs USING (attempt)
WHERE job = ?1 ORDER BY place, start
"""


class TaskLogs:
    def __init__(self, journal: Journal, limit_bytes: int) -> None:
        self._journal = journal
        self._limit_bytes = limit_bytes
        self._used_bytes: Counter[str] = Counter()

    async def load(self) -> None:
        sql = f"SELECT job, sum(length(text) + {_ROW_BYTES}) FROM logs GROUP BY job"
        for job, size in await self._journal.read(sql):
            self._used_bytes[job] = size

    def add(self, piece: Log, task: str, worker: str) -> None:
        room = self._limit_bytes - self._used_bytes[piece.job]
        if room <= 0:
            return
        text = piece.text.encode()
        self._used_bytes[piece.job] += len(text) + _ROW_BYTES
        if len(text) + _ROW_BYTES >= room:
            notice = f"\n[aiomr: the job's logs have reached {self._limit_bytes:,} bytes; no more are kept]\n"
            text = text[:room] + notice.encode()
        self._journal.write(piece.job, _ADD, (piece.job, piece.attempt, piece.offset, task, worker, text))

    def forget(self, job: str) -> None:
        self._used_bytes.pop(job, None)

    async def page(self, job: str, task: str | None, offset: int, count: int) -> list[LogView]:
        """One view for each attempt that printed, in the order they began to."""
        if job not in self._used_bytes:
            return []
        views = []
        rows = await self._journal.read(_PAGE, (job, task, count, offset))
        for attempt, group in groupby(rows, key=lambda row: row[0]):
            pieces = list(group)
            _, task_name, worker, _, _ = pieces[0]
            views.append(LogView(task_name, attempt, worker, stitch([row[3:] for row in pieces])))
        return views


def stitch(pieces: list[tuple[int, bytes]]) -> str:
    """Join (offset, text) pieces, given in order, that may overlap because some were sent twice."""
    parts, end = [], 0
    for offset, data in pieces:
        text = data.decode(errors="ignore")  # the limit may have cut a character in two
        parts.append(text[max(0, end - offset) :])
        end = max(end, offset + len(text))
    return "".join(parts)
