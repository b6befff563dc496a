"""Logs as JSON lines, with the same fields from `run`, `client` and `server`. It needs only the standard library."""

import json
import logging
from datetime import UTC, datetime


def json_line(when: float, level: str, source: str, message: str, **more: object) -> str:
    """One line of ASCII, whatever the message holds. Of `more`, what is None is left out."""
    time = datetime.fromtimestamp(when, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    fields = {name: value for name, value in more.items() if value is not None}
    return json.dumps({"time": time, "level": level, "source": source, "message": message} | fields)


class JsonLines(logging.Formatter):
    def __init__(self, source: str) -> None:
        super().__init__()
        self._source = source

    def format(self, record: logging.LogRecord) -> str:
        trace = self.formatException(record.exc_info) if record.exc_info else None
        return json_line(record.created, record.levelname.lower(), self._source, record.getMessage(), traceback=trace)
