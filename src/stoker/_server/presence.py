"""Whether a project is being served.

On SQLite its one server holds a lock, and a `stoker run` may not be there too. On PostgreSQL there may be many, on
many machines, so each leaves a mark in the database and keeps it fresh.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stoker._model.errors import InputError, StateError
from stoker._store import Database, Layout, Site, set_setting
from stoker._system.files import Lock, is_locked, write_whole

if TYPE_CHECKING:
    from stoker._store import Store

_FRESH_S = 30
_LINK = "dashboard.url"
_MARKS = "FROM setting WHERE name LIKE 'server %'"


@contextlib.contextmanager
def alone(site: Site) -> Iterator[None]:
    if site.database_url:
        yield
        return
    layout = site.layout
    try:
        lock = Lock(layout.server_lock)
    except BlockingIOError:
        raise InputError(
            f"Another `stoker server` is already running in {layout.root}. Give this one another --dir. Several servers"
            " for one project need PostgreSQL (--db)."
        ) from None
    try:
        if is_locked(layout.lock):
            raise InputError(f"A `stoker run` is running in {layout.root}. Wait for it to end, or use another --dir.")
        yield
    finally:
        lock.release()


async def keep_mark(store: "Store") -> None:
    """Until it is cancelled."""
    import asyncio  # which `stoker status` can do without

    mark, stopping = f"server {os.urandom(8).hex()}", False

    def refresh(db: Database) -> None:
        db.lock("servers")
        db.execute(f"DELETE {_MARKS} AND value NOT BETWEEN ? AND ?", _fresh())
        if stopping:  # read under the lock, since an earlier write may be running in another thread
            db.execute("DELETE FROM setting WHERE name = ?", (mark,))
        else:
            set_setting(db, mark, _stamp())

    try:
        while True:
            with contextlib.suppress(StateError):
                await store.write(refresh)
            await asyncio.sleep(_FRESH_S / 3)
    finally:
        stopping = True
        with contextlib.suppress(StateError):
            await store.write(refresh)


def is_served(layout: Layout, db: Database) -> bool:
    marked = db.execute(f"SELECT 1 {_MARKS} AND value BETWEEN ? AND ?", _fresh()).fetchone()
    return marked is not None or is_locked(layout.server_lock)


@contextlib.contextmanager
def leaving_link(layout: Layout, link: str) -> Iterator[None]:
    """The link that signs in to this server's dashboard, for the folder's owner."""
    path = layout.root / _LINK
    write_whole(path, link.encode(), 0o600, durable=False)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            if path.read_text() == link:  # or else it is that of another server in this folder
                path.unlink()


def dashboard_link(layout: Layout) -> str | None:
    try:
        link = (layout.root / _LINK).read_text()
    except FileNotFoundError:
        return None
    with Site.open(layout).connect() as db:
        return link if is_served(layout, db) else None


def _fresh() -> tuple[str, str]:
    """A mark from the future was left before the clock was set back."""
    return _stamp(-_FRESH_S), _stamp(_FRESH_S)


def _stamp(offset_s: float = 0) -> str:
    return f"{time.time() + offset_s:012.0f}"
