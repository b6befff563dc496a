"""Gives a project a sound SQLite database in place of a damaged one, with all that can be read and still fits together.

Nothing is deleted that a job has made. The old file is set aside, and so are the outputs of jobs that the new one does
not know, since their numbers will be given out again. The files may be ahead of the rows, so every job that was running
starts afresh, and no batch is on offer until it is submitted again. The new file gets its name last, so a repair that
is cut short can be repeated.
"""

import contextlib
import itertools
import os
import shutil
import time
from pathlib import Path

from msgspec import Struct

from stoker._model.errors import InputError
from stoker._store.database import Database
from stoker._store.layout import Layout
from stoker._store.leftovers import put_back
from stoker._store.migrating import migrate
from stoker._store.misfits import drop_misfits
from stoker._store.moving import alone
from stoker._store.salvaging import fold_in_log, salvage
from stoker._store.schema import PROJECT
from stoker._store.served.orders import drop_tasks
from stoker._store.site import Site
from stoker._store.sqlite import Sqlite
from stoker._system.files import remove_tree, sync

_UNPROVEN = (
    "SELECT id, id IN (SELECT job FROM output) FROM job WHERE state = 'done'"
    " AND id NOT IN (SELECT job FROM attempt WHERE outcome = 'succeeded')"
)
_STAND_IN = (
    "INSERT INTO attempt (job, variant, cards, place, started_at, ended_at, outcome, exit_status, detail)"
    " VALUES (?1, '', '[]', 'an unknown place', ?2, ?2, 'succeeded', 0, ?3)"
)
_LOST = "its record was lost before the database was repaired"


class Repaired(Struct, frozen=True):
    jobs: int
    done: int
    damaged_tables: list[str]  # those that may have lost rows
    set_aside: str


def repair(layout: Layout) -> Repaired:
    with alone(layout) as site:
        if site.database_url:
            raise InputError(f"The project in {layout.root} is on PostgreSQL. Restore that from its own backup.")
        remove_tree(scratch := layout.root / "repairing")
        scratch.mkdir(0o700)
        try:
            return _repair(site, scratch)
        finally:
            remove_tree(scratch)


def _repair(site: Site, scratch: Path) -> Repaired:
    layout = site.layout
    with Sqlite(template := scratch / "template.db", create=True) as db:
        migrate(db, PROJECT)
    with Sqlite(draft := shutil.copyfile(template, scratch / "new.db")) as db:
        damaged = salvage(layout.database, scratch, template, db)
        with db.loading():
            damaged = sorted({*damaged, *drop_misfits(db)})
            put_back(db)
            _start_afresh(db, layout)
            _forget_uploads(db, site)
        aside = _set_aside(db, layout)
        jobs, done = db.execute("SELECT count(*), count(CASE state WHEN 'done' THEN 1 END) FROM job").fetchone()
    shutil.copymode(layout.database, draft)
    with contextlib.suppress(PermissionError):
        os.chown(draft, (old := layout.database.stat()).st_uid, old.st_gid)
    fold_in_log(layout.database)  # the new file must not meet the old log, and a repeat needs what is in it
    sync(layout.root)
    draft.replace(layout.database)
    sync(layout.root)
    return Repaired(jobs, done, damaged, str(aside))


def _start_afresh(db: Database, layout: Layout) -> None:
    db.execute("UPDATE batch SET served_spec = NULL")
    db.execute("UPDATE batch SET release = NULL WHERE release NOT IN (SELECT id FROM release)")
    db.execute("UPDATE job SET accepted = NULL WHERE accepted NOT IN (SELECT id FROM attempt)")
    for job, has_blobs in db.execute(_UNPROVEN):
        if has_blobs or layout.outputs(job).is_dir():
            db.execute(_STAND_IN, (job, time.time(), _LOST))
        else:
            db.execute("UPDATE job SET state = 'waiting' WHERE id = ?", (job,))
    db.execute("UPDATE job SET state = 'waiting', wanted = 0, accepted = NULL WHERE state IN ('waiting', 'running')")
    for (batch,) in db.execute("SELECT id FROM batch"):
        drop_tasks(db, time.time(), batch, "1 = 1", "the project's database was repaired")
    db.execute("DELETE FROM chore WHERE batch IN (SELECT id FROM batch WHERE release IS NULL)")


def _forget_uploads(db: Database, site: Site) -> None:
    """Those of tasks that it does not know would be in the way of the next tasks with the same numbers."""
    known = {str(task) for (task,) in db.stream("SELECT id FROM attempt WHERE host IS NOT NULL")}
    for key in list(site.blobs.listing()):
        if key.startswith("up/") and key.split("/")[1] not in known:
            site.blobs.delete(key)


def _set_aside(db: Database, layout: Layout) -> Path:
    names = (layout.root / f"before-repair{f'-{n}' if n > 1 else ''}" for n in itertools.count(1))
    (aside := next(name for name in names if not name.exists())).mkdir(0o700)
    for path in (layout.database, Path(f"{layout.database}-wal")):
        if path.exists():
            sync(Path(shutil.copy(path, aside)))
    done = {layout.outputs(job).resolve() for (job,) in db.stream("SELECT id FROM job WHERE state = 'done'")}
    for link in list(layout.root.glob("results/*/*")):
        outputs = link.resolve()
        if outputs not in done and outputs.is_dir() and outputs.is_relative_to((layout.root / "outputs").resolve()):
            (kept := aside / link.relative_to(layout.root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(outputs, kept)
            link.unlink()
    known = {str(each) for (each,) in db.stream("SELECT id FROM attempt WHERE detail IS NOT ?", (_LOST,))}
    for log in list(layout.root.glob("logs/*/*")):
        if log.stem.isdecimal() and log.stem not in known:
            (aside / "logs").mkdir(exist_ok=True)
            shutil.move(log, aside / "logs" / log.name)
    sync(aside)
    return aside
