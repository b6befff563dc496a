"""A host's reports of tasks. Each is stored once, and acknowledged as often as it comes.

A report that does not say how the task ended is refused and changes nothing. A claim of success that its uploads do not
bear out fails the task, since no client uploads after it has reported.
"""

from typing import NamedTuple

from msgspec.structs import replace

from stoker._model.release import Blob
from stoker._model.tasks import Stage
from stoker._server.engine.editions import Editions
from stoker._server.engine.names import split_output
from stoker._store import Database
from stoker._store.served.chores import add_chores
from stoker._store.served.life import advance_jobs, fail_task
from stoker._store.served.standings import Standing, change_standings
from stoker._store.served.tasks import Report, Task, record_reports, uploads_of
from stoker._wire.records import ResultState, Status
from stoker._wire.request import Claim
from stoker._wording.text import printable

_NOT_THE_JOBS_FAULT: dict[int, str] = {
    Status.NOT_STARTED: "its host did not start it before its deadline",
    Status.GPU_MISSING: "its host's GPU has gone",
    Status.ABORTED_BY_USER: "its host's owner aborted it",
}
_CLIENTS_VERDICTS: dict[int, str] = {
    **_NOT_THE_JOBS_FAULT,
    Status.ABORTED_BY_PROJECT: "it was aborted",
    Status.OVER_DISK: "it used more disk space than it may",
    Status.OVER_TIME: "it ran past its time limit",
    Status.OVER_RAM: "it used more memory than it may",
    Status.COULD_NOT_START: "it could not be started",
    Status.DOWNLOAD_FAILED: "its files could not be downloaded",
    Status.UPLOAD_FAILED: "its outputs could not be uploaded",
}
_LONGEST_QUOTE = 300


class Answer(NamedTuple):
    name: str
    acknowledged: bool
    refusal: str | None = None


class Taken(NamedTuple):
    answers: list[Answer]
    succeeded: int  # of those that were new
    failed: int


def take_reports(db: Database, now: float, editions: Editions, account: int, claims: list[Claim]) -> Taken:
    named = editions.tasks_named(db, [claim.name for claim in claims], lock=True)
    arrived = uploads_of(db, [task.id for task in named.values()])
    answers: list[Answer] = []
    reports: dict[int, Report] = {}
    failures: dict[int, str] = {}
    for claim in claims:
        if (task := named.get(claim.name)) is None or task.account != account:
            answers.append(Answer(claim.name, bool(claim.name), "no task of that name was sent to this account"))
        elif claim.exit_status is None or claim.state is None:
            missing = "exit_status" if claim.exit_status is None else "state"
            answers.append(Answer(claim.name, False, f"it has no {missing}"))
        elif task.due_at is None or task.id in reports:
            answers.append(Answer(claim.name, True))
        else:
            elapsed_s = min(max(claim.final_elapsed_time, 0.0), max(now - task.started_at, 0.0))
            reports[task.id] = Report(task, claim.exit_status, elapsed_s, claim.stderr)
            succeeded = claim.exit_status == 0 and claim.state == ResultState.UPLOADED
            refusal = _upload_problem(task, claim, arrived[task.id]) if succeeded else None
            if refusal or not succeeded:
                failures[task.id] = refusal or _failure(claim)
            answers.append(Answer(claim.name, True, refusal))
    if reports:
        _store(db, now, editions, list(reports.values()), failures)
    return Taken(answers, len(reports) - len(failures), len(failures))


def _store(db: Database, now: float, editions: Editions, reports: list[Report], failures: dict[int, str]) -> None:
    """Jobs are advanced last, since that may change their other tasks."""
    record_reports(db, now, reports)
    for each in reports:
        if why := failures.get(each.task.id):
            fail_task(db, now, each.task, why, job=each.exit_status not in _NOT_THE_JOBS_FAULT)
    timed = [each.task._replace(elapsed_s=each.elapsed_s) for each in reports if each.task.id not in failures]
    change_standings(db, timed, _timed)
    # What is on offer changes with these, also for this very call.
    moved = {each.task.job: each.task for each in reports if each.task.id in failures or each.task.stage is Stage.LATE}
    for job, task in moved.items():
        advance_jobs(db, now, [job], editions.policy(db, task))
    add_chores(db, now, sorted({each.task.job for each in reports}))


def _timed(standing: Standing, task: Task) -> Standing:
    return replace(standing, speed=standing.speed.learn(task.elapsed_s, task.terms.usage.flops))


def _upload_problem(task: Task, claim: Claim, arrived: dict[int, Blob]) -> str | None:
    reported = {split_output(file.name): file for file in claim.outputs}
    for number, logical in enumerate(task.terms.outputs):
        if (blob := arrived.get(number)) is None:
            return f"it was reported as a success, but its output {logical} has not been uploaded"
        if (file := reported.get((claim.name, number))) is None:
            continue
        if file.nbytes != blob.size:
            return f"its output {logical} was reported with a size of {file.nbytes:g} bytes, and has {blob.size}"
        if file.md5_cksum and file.md5_cksum.lower() != blob.md5:
            return f"its output {logical} was reported with another MD5 than that of the upload"
    return None


def _failure(claim: Claim) -> str:
    status = claim.exit_status or 0
    words = _CLIENTS_VERDICTS.get(status) or (
        f"it exited with status {status}" if status else "its outputs did not all arrive"
    )
    said = "" if claim.client_message.startswith("process exited with code") else claim.client_message
    return f"{words} ({printable(said[:_LONGEST_QUOTE])})" if said else words
