"""Submit batches to a project from Python, and collect their outputs.

    from stoker.api import Project

    project = Project("project")  # a folder, or a URL with token=...
    batch = project.submit("sweep.toml").batch
    project.wait(batch)
    project.results(batch, "results")

Bad input raises InputError and changes nothing. A project that cannot be used or reached raises StateError.
"""

import logging
import os
import re
import warnings
from dataclasses import replace
from pathlib import Path

from stoker._batch import quantities
from stoker._batch.batch_file import from_file
from stoker._model.errors import InputError, StateError
from stoker._server.desk.intake import checked_name
from stoker._server.desk.records import Cancellation, Receipt, Status
from stoker._store import Counts
from stoker._submit import following, sending
from stoker._submit.following import Collected
from stoker._submit.place import Place

__all__ = ["Collected", "Counts", "InputError", "Project", "Receipt", "StateError", "Status"]


class Project:
    """A project's folder, or its URL. A URL needs a token, by default the one in STOKER_TOKEN.

    It holds nothing open between calls, so threads may share it.
    """

    def __init__(self, where: str | os.PathLike[str], *, token: str | None = None) -> None:
        url = where if isinstance(where, str) and re.match(r"\w+://", where) else None
        self._place = Place(url or Path(where).expanduser().absolute(), token)

    def submit(
        self,
        batch_file: str | os.PathLike[str],
        *,
        name: str | None = None,
        priority: int | None = None,
        restart: bool = False,
        retry_failed: bool = False,
        key: str | os.PathLike[str] | None = None,
    ) -> Receipt:
        """As `stoker submit` does. A folder becomes a project if it is none yet."""
        try:
            priority = None if priority is None else quantities.priority(str(priority))
        except ValueError as error:
            raise InputError(f"priority: {error}") from None
        plan = from_file(Path(batch_file), {}, served=True)
        plan = plan if name is None else replace(plan, name=checked_name(name))
        wishes = sending.Wishes(None if key is None else Path(key), priority, restart, retry_failed)
        voice = sending.Voice(logging.getLogger("stoker").info, lambda text: warnings.warn(text, stacklevel=4))
        return sending.submit(self._place, plan, wishes, voice)

    def status(self, batch: str) -> Status:
        with self._place.open() as desk:
            return desk.status(batch)

    def wait(self, batch: str, *, timeout: float | None = None) -> Status:
        """Until every job is done or has failed. Raises TimeoutError after `timeout` seconds, and the batch goes on."""
        with self._place.open() as desk:
            return list(following.watch(desk, batch, timeout))[-1]

    def results(self, batch: str, to: str | os.PathLike[str]) -> Collected:
        """Copy the outputs of the jobs that are done to `to`/<job>/<file>."""
        with self._place.open() as desk:
            return following.collect(desk, batch, Path(to))

    def cancel(self, batch: str, jobs: list[str] | None = None) -> int:
        """Cancel these jobs, by name or number, or else all that are unfinished. Returns how many were."""
        if isinstance(jobs, str):  # each of its digits would name a job
            raise InputError(f"jobs must be a list, as in [{jobs!r}].")
        with self._place.open() as desk:
            return desk.cancel(batch, Cancellation(None if jobs is None else list(map(str, jobs)))).count
