"""What there is to tell of served jobs and of hosts. Words from hosts are returned as they came."""

import functools
from collections.abc import Callable, Iterable

import msgspec

from stoker._model.tasks import Stage, recent_credit
from stoker._store.database import Database, Row
from stoker._store.layout import Layout
from stoker._store.served.records import Host, Output, Trickle

_HOSTS_ASKED = 50
_HOSTS_QUOTED = 3


def accepted_outputs(db: Database, layout: Layout, job: int) -> list[Output]:
    """Of a job that is done, wherever it ran. By name."""
    query = (
        "SELECT output.name, size, output.key FROM output JOIN job ON job.id = job"
        " WHERE job = ? AND accepted IS NOT NULL AND state = 'done'"
    )
    outputs = [Output(name, size, key=key) for name, size, key in db.execute(query, (job,))]
    if not outputs and db.execute("SELECT 1 FROM job WHERE id = ? AND state = 'done'", (job,)).fetchone():
        folder = layout.outputs(job)
        files = (path for path in folder.rglob("*") if path.is_file())
        outputs = [Output(path.relative_to(folder).as_posix(), path.stat().st_size, path) for path in files]
    return sorted(outputs, key=lambda output: output.name)


def task_stderr(db: Database, task: int) -> str | None:
    """What its host reported, cut to a bound. None for an attempt on this machine, and where there was nothing."""
    row = db.execute("SELECT text FROM stderr WHERE task = ?", (task,)).fetchone()
    return None if row is None else str(row[0])


def hosts(db: Database, now: float, limit: int = 1000, *, only: int | str | None = None) -> list[Host]:
    """The one that called last comes first. `only` is an id or a name."""
    where = {int: "WHERE host.id = ?", str: "WHERE lower(host.name) = lower(?)"}.get(type(only), "")

    def decayed(row: Row) -> Row:
        return *row[2:-1], bool(row[-1]), recent_credit(row[0], now - row[1])

    rows = db.execute(
        "SELECT recent_credit, credit_at, host.id, host.name, account, account.name, address, host.created_at,"
        " called_at, (SELECT count(*) FROM attempt WHERE host = host.id AND due_at IS NOT NULL), credit, blocked"
        f" FROM host JOIN account ON account.id = account {where} ORDER BY called_at DESC LIMIT ?",
        (limit,) if only is None else (only, limit),
    )
    return [Host(*row) for row in map(decayed, rows)]


def trickles(db: Database, job: int) -> list[Trickle]:
    """What the job's tasks have sent, oldest first."""
    rows = db.execute(
        "SELECT task, host, variety, text, at FROM attempt JOIN trickle ON task = attempt.id"
        " WHERE job = ? AND recipient IS NULL ORDER BY trickle.id",
        (job,),
    )
    return [Trickle(*row) for row in rows]


def why_host(db: Database, host: int) -> list[str] | None:
    """What it was told when it last asked for work and was refused any. None if there is no such host."""
    row = db.execute("SELECT refusals FROM host WHERE id = ?", (host,)).fetchone()
    return None if row is None else [words for _, words in msgspec.json.decode(row[0])]


def why_job(db: Database, job: int) -> list[str]:
    """What an unfinished job waits for, in sentences. None are given for a batch that has never been served."""
    return why_jobs(db, [job])[job]


def why_jobs(db: Database, jobs: Iterable[int]) -> dict[int, list[str]]:
    not_taken = functools.cache(functools.partial(why_not_taken, db))
    return {job: _why_job(db, job, not_taken) for job in jobs}


def _why_job(db: Database, job: int, not_taken: Callable[[int], list[str]]) -> list[str]:
    row = db.execute(
        "SELECT batch, served_spec = spec, state, wanted, quorum, (SELECT problem FROM chore WHERE job = job.id)"
        " FROM job JOIN batch ON batch.id = batch WHERE job.id = ? AND release IS NOT NULL",
        (job,),
    ).fetchone()
    if row is None:
        return []
    batch, served, state, wanted, quorum, problem = row
    lines = [f"The server will try again: {problem}."] if problem else []
    if state not in ("waiting", "running"):
        return lines
    if not served:
        return ["Its batch was changed by `stoker run`, and is not served until it is submitted again."]
    tasks = db.execute("SELECT stage, place FROM attempt WHERE job = ? AND host IS NOT NULL ORDER BY id", (job,))
    lines += [_TASK_WORDS[stage].format(place) for stage, place in tasks if stage in _TASK_WORDS]
    if wanted:
        copies = "1 more copy" if wanted == 1 else f"{wanted} more copies"
        lines.append(f"It needs {quorum} results that agree, and waits for accounts without a copy to take {copies}.")
    return lines + (not_taken(batch) if wanted or state == "waiting" else [])


_TASK_WORDS = {
    Stage.OUT: "It is with {}.",
    Stage.LATE: "It is overdue on {}.",
    Stage.RETURNED: "The result from {} is being checked.",
    Stage.CHECKED: "The result from {} has yet to be confirmed.",
}


def why_not_taken(db: Database, batch: int) -> list[str]:
    rows = db.execute("SELECT id, name, refusals FROM host ORDER BY called_at DESC LIMIT ?", (_HOSTS_ASKED,)).fetchall()
    if not rows:
        return ["No host has called the project yet."]
    query = "SELECT 1 FROM attempt JOIN job ON job.id = job WHERE host = ? AND due_at IS NOT NULL AND batch = ? LIMIT 1"
    if any(db.execute(query, (host, batch)).fetchone() for host, _, _ in rows):  # so a refusal is not the cause
        return ["Hosts are working on its batch, and it waits for its turn."]
    refused = [
        f"Host {host} ({name}) was refused. {words.removesuffix('.')}."
        for host, name, refusals in rows
        for about, words in msgspec.json.decode(refusals)
        if about == batch
    ]
    return refused[:_HOSTS_QUOTED] or ["It waits for a host to ask for work. None has lately been refused its batch."]
