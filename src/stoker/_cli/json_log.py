"""Logs as JSON lines, with the same fields from `run`, `client` and `server`."""

import json
from datetime import UTC, datetime


def json_line(when: float, level: str, source: str, message: str, **more: object) -> str:
    """One line of ASCII, whatever the message holds. Of `more`, what is None is left out."""
    time = datetime.fromtimestamp(when, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    fields = {name: value for name, value in more.items() if value is not None}
    return json.dumps({"time": time, "level": level, "source": source, "message": message} | fields)
