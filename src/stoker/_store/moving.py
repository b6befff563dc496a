"""Takes a project's database to PostgreSQL, its files to S3, or both.

Nobody else may have the project open. All is copied first, and it has moved only when `site.json` says so. What it
leaves behind is set aside, never removed.
"""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from stoker._model.errors import InputError
from stoker._store.copying import copy_blobs, copy_tables
from stoker._store.database import Database
from stoker._store.layout import Layout
from stoker._store.migrating import migrate
from stoker._store.schema import PROJECT
from stoker._store.site import Site
from stoker._system.files import folder_lock, is_locked


class Moved(Struct, frozen=True):
    database: str
    files: str
    rows: dict[str, int]  # copied, by table
    copied_files: int
    set_aside: list[str]


def move(layout: Layout, db: str | None, files: str | None) -> Moved:
    with contextlib.ExitStack() as stack:
        old = stack.enter_context(alone(layout))
        if db and old.database_url:
            raise InputError(f"The project in {layout.root} is on PostgreSQL already.")
        if files and old.files_url:
            raise InputError(f"The files of the project in {layout.root} are on S3 already.")
        new = Site(layout, db or old.database_url, files or old.files_url)
        source = stack.enter_context(old.database())
        target = stack.enter_context(new.database()) if db else source
        rows, copied = _copy(old, source, new, target)
        new.remember()
        source.close()  # which takes its log into the file
        left = [path for path, gone in ((layout.database, db), (layout.blobs, files)) if gone and path.exists()]
        return Moved(target.name, new.blobs.name, rows, copied, [str(_set_aside(path)) for path in left])


@contextlib.contextmanager
def alone(layout: Layout) -> Iterator[Site]:
    """Nobody else can open the project meanwhile."""
    Site.open(layout)
    with contextlib.ExitStack() as stack:
        try:
            if is_locked(layout.lock):
                raise BlockingIOError
            stack.enter_context(folder_lock(layout.root, shared=False))
        except BlockingIOError:
            raise InputError(f"A server or another stoker command is using {layout.root}. Stop it first.") from None
        yield Site.open(layout)  # as it is now that nobody can change it


def _copy(old: Site, source: Database, new: Site, target: Database) -> tuple[dict[str, int], int]:
    with_files = new.files_url != old.files_url
    with target.transaction():
        target.lock("format")
        if target is not source and target.tables():
            raise InputError(f"{target.name} is not empty. Make a new database for this project.")
        if with_files and any(new.blobs.listing()):
            raise InputError(f"{new.blobs.name} is not empty. Choose another bucket, or a new folder in it.")
        migrate(source, PROJECT)
        migrate(target, PROJECT)
        rows = copy_tables(source, target) if target is not source else {}
        copied = copy_blobs(old.blobs, new.blobs, old.blobs.listing()) if with_files else 0
        new.mark(target)
    return rows, copied


def _set_aside(path: Path) -> Path:
    names = (f"{path.stem}.before-move{f'-{n}' if n > 1 else ''}{path.suffix}" for n in itertools.count(1))
    return path.rename(next(aside for aside in map(path.with_name, names) if not aside.exists()))
