"""Stores what `advance` decides about a job, with all that follows for its tasks and their hosts."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from stoker._dispatch.verdict import Copy, JobFacts, Verdict, advance, claim
from stoker._model.release import Policy
from stoker._model.tasks import Stage
from stoker._model.work import Outcome
from stoker._store.database import Database
from stoker._store.served.chores import add_chore
from stoker._store.served.credit import grant_credit
from stoker._store.served.publishing import newest_release_id, stored_release
from stoker._store.served.records import OPEN, marks
from stoker._store.served.standings import Standing, change_standings, learn_speeds
from stoker._store.served.tasks import Task, end_task, open_tasks, open_tasks_of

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


class _Step(NamedTuple):
    job: int
    row: JobRow
    tasks: list[Task]
    verdict: Verdict


def read_jobs(db: Database, jobs: Collection[int], *, lock: bool = False) -> dict[int, JobRow]:
    query = f"SELECT id, state, quorum, failures, accepted, number FROM job WHERE id IN {marks(jobs)} ORDER BY id"
    return {
        job: JobRow(state, quorum, failures, None if state == "waiting" else accepted, number is None)
        for job, state, quorum, failures, accepted, number in db.execute(query + db.for_update * lock, tuple(jobs))
    }


def fail_task(db: Database, now: float, task: Task, detail: str, *, job: bool = True, host: bool = True) -> None:
    """The flags say whose failure it counts as. One that is late has been counted. Advance its job after it."""
    end_task(db, now, task.id, Stage.FAILED, Outcome.FAILED if job else Outcome.EXCUSED, detail)
    if task.stage is Stage.LATE or (task.spare and task.stage is Stage.OUT):
        return
    if job:
        db.execute("UPDATE job SET failures = failures + 1 WHERE id = ? AND accepted IS NULL", (task.job,))
    if host:
        _blame(db, now, task)


def advance_jobs(db: Database, now: float, jobs: Collection[int], policy: Policy) -> None:
    """For jobs that have an open task, or had one until this transaction."""
    rows, open_by_job, steps = read_jobs(db, jobs, lock=True), open_tasks_of(db, jobs), []
    for job, row in rows.items():
        tasks = open_by_job[job]
        if row.state in ("done", "failed") and row.accepted is None:  # on this machine
            for task in tasks:
                _drop(db, now, task)
            continue
        facts = JobFacts(quorum=row.quorum, retries=policy.retries, failures=row.failures, accepted=row.accepted)
        copies = [Copy(task.id, task.account, task.stage, task.due_at, task.agrees) for task in tasks]
        steps.append(_Step(job, row, tasks, advance(now, facts, copies)))
    _pay(db, now, policy, steps)
    changes = []
    for job, row, tasks, verdict in steps:
        for task in tasks:
            _move(db, now, task, verdict.stages.get(task.id), policy)
        if row.accepted is None:
            state = "failed" if verdict.fail else "waiting" if verdict.idle else "running"
            words = _why_failed(db, job, verdict) if verdict.fail else None
            changes.append((state, words, verdict.failures, 0 if verdict.idle else verdict.wanted, verdict.accept, job))
    db.executemany(
        "UPDATE job SET state = ?, verdict = ?, failures = ?, wanted = ?, accepted = ? WHERE id = ?", changes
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
        read_jobs(db, [job], lock=True)
        if theirs := [task for task in open_tasks(db, job) if task.account == account]:
            for task in theirs:
                end_task(db, now, task.id, Stage.DROPPED, Outcome.STOPPED, "its host's account was blocked")
            advance_jobs(db, now, [job], stored_release(db, newest_release_id(db, batch))[3].policy)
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
    change_standings(db, [task], lambda before, _: replace(before, quota=before.quota.after_failure(now), streak=0))


def _pay(db: Database, now: float, policy: Policy, steps: list[_Step]) -> None:
    """Every valid copy gets the least that any claimed when its job was accepted."""
    earned: list[tuple[Task, float]] = []
    for _, row, tasks, verdict in steps:
        if valid := [task for task in tasks if verdict.stages.get(task.id) is Stage.VALID]:
            if row.accepted is None:
                credit = min(claim(policy, task.elapsed_s, task.terms.usage) for task in valid)
            else:
                (credit,) = db.execute("SELECT credit FROM attempt WHERE id = ?", (row.accepted,)).fetchone()
            earned += [(task, credit) for task in valid]
    if not earned:
        return
    details = {step.verdict.accept: "its result was accepted" for step in steps}
    compared = {step.job for step in steps if step.row.quorum > 1}

    def praised(before: Standing, task: Task) -> Standing:
        return replace(before, quota=before.quota.after_success(), streak=before.streak + (task.job in compared))

    db.executemany(
        "UPDATE attempt SET stage = 'valid', detail = ?, credit = ? WHERE id = ?",
        [(details.get(task.id, "its result is valid too"), credit, task.id) for task, credit in earned],
    )
    grant_credit(db, now, earned)
    change_standings(db, paid := [task for task, _ in earned], praised)
    learn_speeds(db, paid)


def _why_failed(db: Database, job: int, verdict: Verdict) -> str:
    if verdict.disagreed:
        return f"{verdict.disagreed} results came back, and too few of them agree"
    query = (
        "SELECT place, detail FROM attempt WHERE job = ? AND outcome = 'failed' ORDER BY ended_at DESC, id DESC LIMIT 1"
    )
    place, detail = db.execute(query, (job,)).fetchone() or ("a host", "the cause is not known")
    times = "once" if verdict.failures == 1 else f"{verdict.failures} times, last"
    return f"it failed {times} on {place}: {detail}"
