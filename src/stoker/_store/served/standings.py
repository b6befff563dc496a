"""What results have taught: how each host has done with a version, and how fast all hosts run a release."""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from stoker._dispatch import Quota, Speed
from stoker._store.database import Database, Row
from stoker._store.served.records import as_json, marks
from stoker._store.served.tasks import Task


class Standing(Struct, frozen=True, omit_defaults=True):
    speed: Speed = Speed()
    quota: Quota = Quota()
    streak: int = 0  # results in a row that others have confirmed


class Speeds(Struct, frozen=True, omit_defaults=True):
    size: Speed = Speed()
    versions: dict[int, Speed] = {}


_read_speeds = msgspec.json.Decoder(Speeds).decode
_read_standing = msgspec.json.Decoder(Standing).decode


def standings(db: Database, host: int, releases: list[int]) -> dict[tuple[int, int], Standing]:
    """By release and version."""
    query = "SELECT release, version, body FROM standing WHERE host = ? AND release >= ?"
    rows = db.execute(query, (host, min(releases)))
    return {(release, version): _read_standing(body) for release, version, body in rows}


def change_standings(db: Database, tasks: list[Task], change: Callable[[Standing, Task], Standing]) -> None:
    """Of each task's host with its version."""
    if not tasks:
        return
    hosts, releases = {task.host for task in tasks}, {task.release for task in tasks}
    rows = db.execute(
        f"SELECT host, release, version, body FROM standing WHERE host IN {marks(hosts)}"
        f" AND release IN {marks(releases)} {db.for_update}",
        (*hosts, *releases),
    )
    before = {row[:3]: _read_standing(row[3]) for row in rows}
    after: dict[Row, Standing] = {}
    for task in tasks:
        key = task.host, task.release, task.terms.version
        after[key] = change(after.get(key) or before.get(key) or Standing(), task)
    db.executemany(
        "INSERT INTO standing VALUES (?, ?, ?, ?)"
        " ON CONFLICT (host, release, version) DO UPDATE SET body = excluded.body",
        [(*key, as_json(standing)) for key, standing in after.items()],
    )


def learn_speeds(db: Database, valid: list[Task]) -> None:
    for release in sorted({task.release for task in valid}):
        row = db.execute(f"SELECT body FROM speed WHERE release = ? {db.for_update}", (release,)).fetchone()
        before = speeds_from(row and row[0])
        size, versions = before.size, dict(before.versions)
        for task in valid:
            if task.release == release:
                version, rated = (terms := task.terms).version, terms.usage.flops
                versions[version] = versions.get(version, Speed()).learn(task.elapsed_s, rated)
                size = size.learn(task.elapsed_s, rated)
        query = "INSERT INTO speed VALUES (?, ?) ON CONFLICT (release) DO UPDATE SET body = excluded.body"
        db.execute(query, (release, as_json(Speeds(size, versions))))


def speeds_from(body: str | None) -> Speeds:
    return _read_speeds(body) if body else Speeds()
