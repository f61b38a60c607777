"""A server's own log, on stderr."""

import json
import logging
from datetime import UTC, datetime

from aiomr.client.terminal import one_line, printable

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class Format(logging.Formatter):
    """Adds the fields that a record was given as `extra`."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            entry = {"time": time, "level": level, "logger": record.name, "message": message, **fields}
            return json.dumps({**entry, "traceback": trace} if trace else entry, default=str)
        pairs = [f"{name}={json.dumps(value, default=str)}" for name, value in fields.items()]
        return "\n".join(filter(None, [one_line(" ".join([time, level, message, *pairs])), printable(trace)]))


def start_log(level: str, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Format(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("aiomr").setLevel(level.upper())
