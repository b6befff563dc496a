"""Releases as a server process keeps them at hand.

One never changes, and no write that asks for one shares the commit that adds it, so nothing here can go stale.
"""

from collections.abc import Collection
from typing import NamedTuple

from stoker._batch.names import safe_name
from stoker._dispatch import Hook
from stoker._model.release import Policy, Release
from stoker._server.engine.names import split_number, task_name
from stoker._server.engine.plug_ins import PlugIn
from stoker._store import Blobs, Database
from stoker._store.served.publishing import newest_release_id, stored_release
from stoker._store.served.tasks import Task, find_tasks

_MOST_KEPT = 4096


class Edition(NamedTuple):
    id: int
    batch: int
    batch_name: str
    app: str
    number: int
    release: Release
    hooks: tuple[Hook | None, ...]  # by version


class Editions:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._kept: dict[int, Edition] = {}

    def get(self, db: Database, release: int) -> Edition:
        if (edition := self._kept.get(release)) is None:
            batch, name, number, body = stored_release(db, release)
            hooks = tuple(PlugIn(hook, self._blobs) if (hook := v.plan_class.hook) else None for v in body.versions)
            if len(self._kept) >= _MOST_KEPT:
                self._kept = {}
            edition = self._kept[release] = Edition(release, batch, name, safe_name(name), number, body, hooks)
        return edition

    def newest(self, db: Database, batch: int) -> Edition:
        return self.get(db, newest_release_id(db, batch))

    def policy(self, db: Database, task: Task) -> Policy:
        """A job follows its batch's newest policy, whichever release its tasks have."""
        return self.newest(db, self.get(db, task.release).batch).release.policy

    def name_of(self, db: Database, task: Task) -> str:
        return task_name(self.get(db, task.release).batch_name, task.job, task.id)

    def task_named(self, db: Database, name: str, *, lock: bool = False) -> Task | None:
        return self.tasks_named(db, [name], lock=lock).get(name)

    def tasks_named(self, db: Database, names: Collection[str], *, lock: bool = False) -> dict[str, Task]:
        """Those that there are, by their true names. A false name may bring another task, so look each one up."""
        ids = {parts[1] for name in names if (parts := split_number(name))}
        return {self.name_of(db, task): task for task in find_tasks(db, ids, lock=lock)}
