"""Stores what `advance` decides about a job, with all that follows for its tasks and their hosts."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from stoker._dispatch.verdict import Copy, JobFacts, Verdict, advance, claim
from stoker._model.release import Policy
from stoker._model.tasks import Stage
from stoker._model.work import Outcome
from stoker._store.database import Database
from stoker._store.served.callers import Standing, change_standing, grant_credit
from stoker._store.served.chores import add_chore
from stoker._store.served.litter import add_litter, release_inputs
from stoker._store.served.publishing import newest_release_id, stored_release
from stoker._store.served.records import OPEN, Output
from stoker._store.served.stock import learn_speed
from stoker._store.served.tasks import Task, Terms, end_task, open_tasks, upload_key

_LEAST_GRACE_S = 86400.0  # for a late result
_OVERDUE = "it was not reported by its deadline"


class JobRow(NamedTuple):
    state: str
    quorum: int
    failures: int
    accepted: int | None
    withdrawn: bool

    @property
    def is_unplaced(self) -> bool:
        """Whether it is accepted, and its outputs are not yet where they are kept."""
        return self.accepted is not None and self.state == "running"


def read_job(db: Database, job: int, *, lock: bool = False) -> JobRow:
    query = f"SELECT state, quorum, failures, accepted, number FROM job WHERE id = ? {db.for_update if lock else ''}"
    state, quorum, failures, accepted, number = db.execute(query, (job,)).fetchone()
    return JobRow(state, quorum, failures, None if state == "waiting" else accepted, number is None)


def fail_task(db: Database, now: float, task: Task, detail: str, *, job: bool = True, host: bool = True) -> None:
    """The flags say whose failure it counts as. One that is late has been counted. Call `advance_job` after it."""
    end_task(db, now, task.id, Stage.FAILED, Outcome.FAILED if job else Outcome.EXCUSED, detail)
    if task.stage is Stage.LATE or (task.spare and task.stage is Stage.OUT):
        return
    if job:
        db.execute("UPDATE job SET failures = failures + 1 WHERE id = ? AND accepted IS NULL", (task.job,))
    if host:
        _blame(db, now, task)


def advance_job(db: Database, now: float, job: int, policy: Policy) -> None:
    """For a job that has an open task, or had one until this transaction."""
    row, tasks = read_job(db, job, lock=True), open_tasks(db, job)
    if row.state in ("done", "failed") and row.accepted is None:  # on this machine
        for task in tasks:
            _drop(db, now, task)
        return
    facts = JobFacts(quorum=row.quorum, retries=policy.retries, failures=row.failures, accepted=row.accepted)
    verdict = advance(now, facts, [Copy(t.id, t.account, t.stage, t.due_at, t.agrees) for t in tasks])
    _pay(db, now, policy, row, verdict, [task for task in tasks if verdict.stages.get(task.id) is Stage.VALID])
    for task in tasks:
        _move(db, now, task, verdict.stages.get(task.id), policy)
    if row.accepted is None:
        state = "failed" if verdict.fail else "waiting" if verdict.idle else "running"
        words = _why_failed(db, job, verdict) if verdict.fail else None
        db.execute(
            "UPDATE job SET state = ?, verdict = ?, failures = ?, wanted = ?, accepted = ? WHERE id = ?",
            (state, words, verdict.failures, 0 if verdict.idle else verdict.wanted, verdict.accept, job),
        )


def give_up_job(db: Database, now: float, job: int, why: str) -> None:
    db.execute("UPDATE job SET state = 'failed', verdict = ?, wanted = 0, accepted = NULL WHERE id = ?", (why, job))
    for task in open_tasks(db, job):
        _drop(db, now, task)
    add_chore(db, now, job)


def dismiss_account(db: Database, now: float, account: int) -> None:
    """Its open tasks go to others, and its results have no more say in a vote."""
    query = (
        f"SELECT DISTINCT job, batch FROM attempt JOIN job ON job.id = job WHERE {OPEN} AND account = ? ORDER BY job"
    )
    for job, batch in db.execute(query, (account,)).fetchall():
        read_job(db, job, lock=True)
        if theirs := [task for task in open_tasks(db, job) if task.account == account]:
            for task in theirs:
                end_task(db, now, task.id, Stage.DROPPED, Outcome.STOPPED, "its host's account was blocked")
            advance_job(db, now, job, stored_release(db, newest_release_id(db, batch))[3].policy)
            add_chore(db, now, job)


def _move(db: Database, now: float, task: Task, stage: Stage | None, policy: Policy) -> None:
    if stage is Stage.DROPPED:
        _drop(db, now, task)
    elif stage is Stage.INVALID:
        end_task(db, now, task.id, stage, Outcome.FAILED, "its outputs differ from those that other hosts agree on")
        _blame(db, now, task)
    elif stage in (Stage.LATE, Stage.FAILED):
        end_task(db, now, task.id, stage, Outcome.FAILED, _OVERDUE)
        _blame(db, now, task)
    if stage is Stage.LATE:
        db.execute(
            "UPDATE attempt SET due_at = ? WHERE id = ?", (now + max(policy.deadline_s, _LEAST_GRACE_S), task.id)
        )


def _drop(db: Database, now: float, task: Task) -> None:
    if task.stage is Stage.LATE:
        end_task(db, now, task.id, Stage.DROPPED, Outcome.FAILED, _OVERDUE)
    else:
        end_task(db, now, task.id, Stage.DROPPED, Outcome.STOPPED, "its job ended without it")


def _blame(db: Database, now: float, task: Task) -> None:
    change_standing(db, task, lambda before: replace(before, quota=before.quota.after_failure(now), streak=0))


def _pay(db: Database, now: float, policy: Policy, row: JobRow, verdict: Verdict, valid: list[Task]) -> None:
    """Every valid copy gets the least that any claimed when the job was accepted."""
    if not valid:
        return
    if row.accepted is None:
        credit = min(claim(policy, task.elapsed_s, task.terms.usage) for task in valid)
    else:
        (credit,) = db.execute("SELECT credit FROM attempt WHERE id = ?", (row.accepted,)).fetchone()

    def praised(before: Standing) -> Standing:
        return replace(before, quota=before.quota.after_success(), streak=before.streak + (row.quorum > 1))

    for task in valid:
        detail = "its result was accepted" if task.id == verdict.accept else "its result is valid too"
        end_task(db, now, task.id, Stage.VALID, Outcome.SUCCEEDED, detail)
        grant_credit(db, now, task, credit)
        change_standing(db, task, praised)
        learn_speed(db, task.release, task.terms, task.elapsed_s)


def _why_failed(db: Database, job: int, verdict: Verdict) -> str:
    if verdict.disagreed:
        return f"{verdict.disagreed} results came back, and too few of them agree"
    query = (
        "SELECT place, detail FROM attempt WHERE job = ? AND outcome = 'failed' ORDER BY ended_at DESC, id DESC LIMIT 1"
    )
    place, detail = db.execute(query, (job,)).fetchone() or ("a host", "the cause is not known")
    times = "once" if verdict.failures == 1 else f"{verdict.failures} times, last"
    return f"it failed {times} on {place}: {detail}"


def finish_job(db: Database, job: int, outputs: Sequence[Output]) -> bool:
    """Call it when the accepted outputs are in place, with those that are blobs. False if another was quicker."""
    if not db.execute("UPDATE job SET state = 'done' WHERE id = ? AND state = 'running'", (job,)).rowcount:
        return False
    add_litter(db, [key for (key,) in db.execute("DELETE FROM output WHERE job = ? RETURNING key", (job,))])
    rows = [(job, output.name, output.key, output.size) for output in outputs]
    db.executemany("INSERT INTO output (job, name, key, size) VALUES (?, ?, ?, ?)", rows)
    return True


def tidy_job(db: Database, job: int, *, hook_owed: bool) -> None:
    """Let go of the files that it no longer needs. A job that has failed keeps its input, for another try."""
    row = read_job(db, job, lock=True)
    tasks = db.execute("SELECT id, stage, terms FROM attempt WHERE job = ? AND terms IS NOT NULL", (job,)).fetchall()
    busy = row.is_unplaced or any(Stage(stage).is_open for _, stage, _ in tasks)
    for task, stage, terms in tasks:
        if Stage(stage).is_open or (task == row.accepted and (busy or hook_owed)):
            continue
        add_litter(db, [upload_key(task, n) for n in range(len(msgspec.json.decode(terms, type=Terms).outputs))])
        db.execute("DELETE FROM upload WHERE task = ?", (task,))
        db.execute("DELETE FROM trickle WHERE task = ? AND recipient IS NOT NULL", (task,))
        db.execute("UPDATE attempt SET terms = NULL WHERE id = ?", (task,))
    if not busy and (row.state == "done" or row.withdrawn):
        release_inputs(db, "job = ?", (job,))
