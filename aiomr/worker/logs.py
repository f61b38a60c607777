"""An attempt's log: its beginning as it is written, and its end once the attempt is over."""

import codecs

from aiomr.protocol.sync import Log

HEAD_CHARS = 64 << 10
TAIL_CHARS = 32 << 10


class AttemptLog:
    def __init__(self, job: str, attempt: str) -> None:
        self._job, self._attempt = job, attempt
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._text = ""  # ready to be sent
        self._delivered = 0
        self._tail = ""
        self._left_out = 0

    def add(self, data: bytes, final: bool = False) -> None:
        text = self._decoder.decode(data, final)
        room = HEAD_CHARS - len(self._text)
        self._text += text[:room]
        tail = self._tail + text[room:]
        self._tail = tail[-TAIL_CHARS:]
        self._left_out += len(tail) - len(self._tail)

    def close(self) -> None:
        self.add(b"", final=True)
        gap = f"\n[{self._left_out:,} characters left out]\n" if self._left_out else ""
        self._text += gap + self._tail

    def undelivered(self) -> Log | None:
        if self._delivered == len(self._text):
            return None
        return Log(self._job, self._attempt, self._delivered, self._text[self._delivered :])

    def delivered(self, log: Log) -> None:
        self._delivered = max(self._delivered, log.offset + len(log.text))
