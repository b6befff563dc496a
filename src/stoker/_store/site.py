"""Where a project's database and files are: in its folder, unless the folder's `site.json` names other places.

A database and a file store that belong together hold the same random mark, so that a server which is pointed at the
wrong one refuses to start. Every open connection shares a lock on the folder, which moving the project needs alone.
"""

import contextlib
import functools
import os
import secrets
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path

import msgspec

from stoker._model.errors import InputError, StateError
from stoker._store.blobs import Blobs
from stoker._store.database import Database
from stoker._store.folder import FolderBlobs
from stoker._store.layout import Layout
from stoker._store.leftovers import clear_up
from stoker._store.migrating import migrate, version_of
from stoker._store.schema import PROJECT
from stoker._store.settings import get_setting, set_setting
from stoker._store.sqlite import Sqlite
from stoker._system.files import folder_lock, is_locked, write_whole


class _Places(msgspec.Struct, omit_defaults=True):
    db: str | None = None
    files: str | None = None


class Site:
    def __init__(self, layout: Layout, database_url: str | None = None, files_url: str | None = None) -> None:
        self.layout = layout
        self.database_url = database_url
        self.files_url = files_url

    @classmethod
    def open(cls, layout: Layout, *, create: bool = False, db: str | None = None, files: str | None = None) -> "Site":
        """`db` and `files` are for a new project, or a new address or password of the places that it has."""
        existed = layout.has_project()
        if not create and not existed:
            raise InputError(f"No batch has been run in {layout.root}. Name the folder of its state with --dir.")
        known = _remembered(layout)
        site = cls(layout, db or known.db, files or known.files)
        try:
            if not existed:
                layout.create()
                layout.lock.touch()  # which also keeps the folder out of a batch's files
            if _Places(site.database_url, site.files_url) != known:
                site._settle(known, existed)
            elif create:
                site._connect(install=not known.db).close()
            if create and layout.unfinished_run.exists() and not is_locked(layout.lock):
                with site.connect() as opened:
                    clear_up(opened, layout)
        except OSError as error:
            raise StateError(f"Cannot use {layout.root}: {error.strerror}.") from error
        return site

    @functools.cached_property
    def blobs(self) -> Blobs:
        if not self.files_url:
            return FolderBlobs(self.layout.blobs)
        with _extra("s3"):
            from stoker._store.s3 import S3Blobs
        return S3Blobs(self.files_url)

    def connect(self) -> Database:
        """Close it, or use it in a `with`."""
        return self._connect(install=False)

    def database(self, *, create: bool = False) -> Database:
        """As it is: not brought up to date, and without the folder's lock."""
        if not self.database_url:
            folder = shlex.quote(str(self.layout.root))
            remedy = f"`stoker repair --dir {folder}` keeps all that can be read. If you have a backup, use that."
            return Sqlite(self.layout.database, create=create, remedy=remedy)
        with _extra("postgres"):
            from stoker._store.postgres import Postgres
        return Postgres(self.database_url)

    def keep_secrets(self) -> None:
        """Call it before a secret is stored. Raises OSError.

        Until then others may read a run's state. A database that is shared with a group only stays so.
        """
        for ending in () if self.database_url else ("", "-wal", "-shm"):
            path = Path(f"{self.layout.database}{ending}")
            with contextlib.suppress(FileNotFoundError):
                if (mode := path.stat().st_mode) & stat.S_IRWXO:
                    path.chmod(mode & stat.S_IRWXU)

    def mark(self, db: Database) -> None:
        mark = get_setting(db, "site_mark") or secrets.token_hex(16)
        self.blobs.put(f"site/{mark}", Path(os.devnull))
        set_setting(db, "site_mark", mark)

    def remember(self) -> None:
        places = msgspec.json.encode(_Places(self.database_url, self.files_url))
        write_whole(self.layout.site, msgspec.json.format(places) + b"\n", 0o600)

    def _connect(self, *, install: bool) -> Database:
        with contextlib.ExitStack() as undo:
            try:
                held = undo.enter_context(contextlib.ExitStack())
                held.enter_context(folder_lock(self.layout.root, shared=True))
            except BlockingIOError:
                raise StateError(f"The project in {self.layout.root} is being moved or repaired.") from None
            except OSError as error:
                raise StateError(f"Cannot use {self.layout.root}: {error.strerror}.") from error
            self._check_not_moved()
            db = undo.enter_context(self.database(create=install))
            self._bring_up_to_date(db, install)
            db.on_close.push(held.pop_all())
            undo.pop_all()
        return db

    def _check_not_moved(self) -> None:
        now = _remembered(self.layout)
        if (bool(now.db), bool(now.files)) != (bool(self.database_url), bool(self.files_url)):
            raise StateError(f"The project in {self.layout.root} has just been moved. Run the same command again.")

    def _bring_up_to_date(self, db: Database, install: bool) -> None:
        version = version_of(db, PROJECT)
        if not isinstance(db, Sqlite):
            if not version and not install:
                raise StateError(f"{db.name} is empty, though {self.layout.site} says that the project is there.")
        elif not version and self.layout.trace_of_work() and not version_of(db, PROJECT):
            raise db.damaged("it is empty, though jobs have run here")
        elif db.writable:
            db.use_log()
        elif version < len(PROJECT.steps):
            with db.in_private_copy():
                migrate(db, PROJECT)
        migrate(db, PROJECT)

    def _settle(self, known: _Places, existed: bool) -> None:
        """Nothing is remembered until the places have proved to hold this project, or nothing."""
        root, blobs = self.layout.root, self.blobs
        if existed and self.database_url and not known.db:
            raise InputError(f"The project in {root} is on SQLite. To take it to PostgreSQL, use `stoker move`.")
        if self.files_url and not known.files and any(FolderBlobs(self.layout.blobs).listing()):
            raise InputError(f"The project has files in {root}. To take them to {blobs.name}, use `stoker move`.")
        foreign = InputError(f"{blobs.name} holds the files of another project. Choose an empty place.")
        if any(blobs.listing()) and not existed and not self.database_url:  # before a new database is left behind
            raise foreign
        with self.database(create=True) as db, db.transaction():
            db.lock("format")
            if known.db and not version_of(db, PROJECT):
                raise InputError(f"{db.name} is empty, so it is not the database of the project in {root}.")
            migrate(db, PROJECT)
            if mark := get_setting(db, "site_mark"):
                if blobs.size(f"site/{mark}") is None:
                    raise InputError(f"The files of {db.name} are not in {blobs.name}. Name their place with --files.")
            elif any(blobs.listing()):
                raise foreign
            else:
                self.mark(db)
        self.remember()


def _remembered(layout: Layout) -> _Places:
    try:
        return msgspec.json.decode(layout.site.read_bytes(), type=_Places)
    except (FileNotFoundError, NotADirectoryError):
        return _Places()
    except (OSError, msgspec.DecodeError) as error:
        raise StateError(f"Cannot read {layout.site}: {getattr(error, 'strerror', error)}.") from None


@contextlib.contextmanager
def _extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(f"This needs a library that is missing ({error}). Run: pip install 'stoker[{name}]'") from None
