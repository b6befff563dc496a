"""Copies a project, which may be in use, to a folder that can be served as it is: SQLite, and local files.

The copy shows one moment of the database. A file is stored before a row names it, so files are copied after that
moment. None is removed meanwhile. If an upload is missing all the same, its job is waiting again in the copy.
The database gets its name last, so a backup that was cut short cannot be taken for a whole one.
"""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from stoker._model.errors import InputError
from stoker._store.blobs import Blobs
from stoker._store.copying import copy_blobs, copy_tables
from stoker._store.database import Database
from stoker._store.layout import Layout
from stoker._store.migrating import migrate
from stoker._store.schema import PROJECT
from stoker._store.served.litter import BACKUP
from stoker._store.served.orders import drop_tasks
from stoker._store.served.publishing import hold_files
from stoker._store.served.tasks import upload_key
from stoker._store.site import Site
from stoker._store.sqlite import Sqlite
from stoker._system.files import remove_tree, sync

_ENTRIES = ("outputs", "logs", "results", "files", "keys", "cards.json", "server.json", "unfinished-run")
_NEEDED = "SELECT key FROM input UNION SELECT key FROM release_file UNION SELECT key FROM output"


class Backup(Struct, frozen=True):
    to: str
    jobs: int
    files: int
    jobs_to_redo: int
    private_keys: list[str]  # the files of those that sign code
    missing: list[str]  # the keys of files that the project itself has lost


def backup(site: Site, folder: Path) -> Backup:
    copy = Site(Layout(folder))
    draft = copy.layout.database.with_suffix(".unfinished")
    with site.connect() as source, _new_folder(site.layout, copy.layout), Sqlite(draft, create=True) as target:
        migrate(target, PROJECT)
        with _holding_files(source):
            with source.snapshot():
                uploads = [upload_key(*row) for row in source.execute("SELECT task, number FROM upload")]
                files = copy_blobs(site.blobs, copy.blobs, uploads)
                jobs = copy_tables(source, target)["job"]
            # Later tasks' ids will be given out again in the copy, so their uploads must not be there.
            others = (key for key in site.blobs.listing() if not key.startswith(("up/", "site/")))
            files += copy_blobs(site.blobs, copy.blobs, others)
        files += sum(_copy_entry(site.layout.root / name, copy.layout.root / name) for name in _ENTRIES)
        with target.transaction():
            target.execute("DELETE FROM submission")
            target.execute("DELETE FROM setting WHERE name = 'site_mark' OR name LIKE 'server %'")
            redone = _redo_jobs_without_uploads(target, copy.blobs)
        missing = sorted(key for (key,) in target.stream(_NEEDED) if copy.blobs.size(key) is None)
        target.close()
        draft.rename(copy.layout.database)
        sync(copy.layout.root)
    keys = sorted(map(str, copy.layout.root.glob("keys/*")))
    return Backup(str(copy.layout.root), jobs, files, redone, keys, missing)


@contextlib.contextmanager
def _new_folder(original: Layout, copy: Layout) -> Iterator[None]:
    """For its owner alone, since a project holds secrets. It is left empty if the backup fails."""
    root = copy.root
    if root.is_dir() and any(root.iterdir()):
        raise InputError(f"{root} is not empty. Give each backup a new folder.")
    if any(root.resolve().is_relative_to((original.root / name).resolve()) for name in (*_ENTRIES, "blobs")):
        raise InputError(f"{root} is among the files that would be copied. Choose a folder outside {original.root}.")
    copy.create()
    try:
        with contextlib.suppress(PermissionError):  # a mount point, or a disk that has no modes
            root.chmod(0o700)
        copy.lock.touch()
        yield
    except BaseException:
        for path in root.iterdir():
            remove_tree(path) if path.is_dir() else path.unlink()
        raise


@contextlib.contextmanager
def _holding_files(db: Database) -> Iterator[None]:
    if isinstance(db, Sqlite) and not db.writable:
        yield
        return
    with db.transaction():
        hold_files(db, time.time(), BACKUP)
        (hold,) = db.execute("SELECT max(id) FROM submission WHERE batch = ?", (BACKUP,)).fetchone()
    try:
        yield
    finally:
        db.execute("DELETE FROM submission WHERE id = ?", (hold,))


def _copy_entry(source: Path, target: Path, *, top: bool = True) -> int:
    """Returns how many files. Links inside stay links, and what vanishes meanwhile is passed over."""
    with contextlib.suppress(FileNotFoundError):
        if source.is_symlink() and not top:
            target.symlink_to(os.readlink(source))
        elif source.is_dir():
            names = os.listdir(source)
            target.mkdir()
            files = sum(_copy_entry(source / name, target / name, top=False) for name in names)
            sync(target)
            return files
        elif source.is_file():
            shutil.copy2(source, target)
            sync(target)
            return 1
    return 0


def _redo_jobs_without_uploads(db: Database, blobs: Blobs) -> int:
    rows = db.execute(
        "SELECT batch, job, task, upload.number FROM upload JOIN attempt ON attempt.id = task JOIN job ON job.id = job"
    )
    redone = 0
    for batch, job in sorted({row[:2] for row in rows if blobs.size(upload_key(*row[2:])) is None}):
        drop_tasks(db, time.time(), batch, f"id = {job:d}", "its upload is not in this backup")
        db.execute("UPDATE chore SET hook = 0 WHERE job = ?", (job,))
        query = "UPDATE job SET state = 'waiting', wanted = 0, accepted = NULL WHERE id = ? AND state = 'running'"
        redone += db.execute(query, (job,)).rowcount
    return redone
