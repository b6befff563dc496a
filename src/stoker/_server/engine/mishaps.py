"""Faults of the server's own between calls. None stops it: each is logged, and the work is tried again."""

import logging

from stoker._model.errors import StateError

log = logging.getLogger("stoker.server")


def log_mishap(attempt: str, error: Exception) -> None:
    """One that is neither the database's nor the disk's is a bug, and comes with its traceback."""
    log.error("Cannot %s: %s", attempt, error, exc_info=None if isinstance(error, StateError | OSError) else error)
