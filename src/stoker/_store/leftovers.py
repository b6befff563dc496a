"""What a `stoker run` leaves in the store if it is killed, and who clears it up.

Its jobs seem to be running still, and a batch that it shared is on offer without the checks that its file asks for.
So a run keeps a note in the folder while it lasts. Whoever finds that note and no run, be it the next run, a server or
a submitter, clears up before doing anything else.
"""

import contextlib
from collections.abc import Iterator

from stoker._model.errors import StateError
from stoker._store.database import Database
from stoker._store.layout import Layout
from stoker._system.files import write_whole


@contextlib.contextmanager
def running(db: Database, layout: Layout, unchecked: str = "") -> Iterator[None]:
    """For the holder of the run's lock. `unchecked` is the batch that it will offer without its checks, if any."""
    clear_up(db, layout)
    write_whole(layout.unfinished_run, unchecked.encode(), durable=bool(unchecked))
    try:
        yield
    except BaseException:
        with contextlib.suppress(StateError, OSError):
            clear_up(db, layout)
        raise
    clear_up(db, layout)


def clear_up(db: Database, layout: Layout) -> None:
    with db.transaction():
        put_back(db)
        with contextlib.suppress(FileNotFoundError):
            unchecked = layout.unfinished_run.read_text("utf-8", "replace")
            db.execute("UPDATE batch SET served_spec = NULL WHERE name = ?", (unchecked,))
    layout.unfinished_run.unlink(missing_ok=True)


def put_back(db: Database) -> None:
    """The jobs that this machine was running when its last run ended."""
    stopped = db.execute(
        "UPDATE attempt SET outcome = 'stopped', detail = 'the run was killed'"
        " WHERE outcome IS NULL AND host IS NULL RETURNING job"
    )
    db.executemany(
        "UPDATE job SET state = 'waiting' WHERE id = ? AND state = 'running'"
        " AND NOT EXISTS (SELECT 1 FROM attempt WHERE job = job.id AND outcome IS NULL)",
        stopped,
    )
