"""A host's report of a task. It is stored once, and acknowledged as often as it comes.

A report that does not say how the task ended is refused and changes nothing. A claim of success that its uploads do not
bear out fails the task, since no client uploads after it has reported.
"""

from typing import NamedTuple

from msgspec.structs import replace

from stoker._model.tasks import Stage
from stoker._model.work import Outcome
from stoker._server.engine.editions import Editions
from stoker._server.engine.names import split_output
from stoker._store import Database
from stoker._store.served.callers import change_standing
from stoker._store.served.chores import add_chore
from stoker._store.served.life import advance_job, fail_task
from stoker._store.served.tasks import Task, end_task, record_report, uploads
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
    acknowledged: bool
    refusal: str | None = None
    stored: bool = False


def take_report(db: Database, now: float, editions: Editions, account: int, claim: Claim) -> Answer:
    task = editions.task_named(db, claim.name, lock=True)
    if task is None or task.account != account:
        return Answer(bool(claim.name), "no task of that name was sent to this account")
    if claim.exit_status is None or claim.state is None:
        return Answer(False, f"it has no {'exit_status' if claim.exit_status is None else 'state'}")
    if task.due_at is None:
        return Answer(True)
    elapsed_s = min(max(claim.final_elapsed_time, 0.0), max(now - task.started_at, 0.0))
    record_report(db, now, task.id, claim.exit_status, elapsed_s, claim.stderr)
    succeeded = claim.exit_status == 0 and claim.state == ResultState.UPLOADED
    refusal = _upload_problem(db, task, claim) if succeeded else None
    if succeeded and not refusal:
        end_task(db, now, task.id, Stage.RETURNED, Outcome.SUCCEEDED, "its result is being checked")
        rated = task.terms.usage.flops
        change_standing(db, task, lambda before: replace(before, speed=before.speed.learn(elapsed_s, rated)))
    else:
        fail_task(db, now, task, refusal or _failure(claim), job=claim.exit_status not in _NOT_THE_JOBS_FAULT)
    if refusal or not succeeded or task.stage is Stage.LATE:  # what is on offer changes, also for this very call
        advance_job(db, now, task.job, editions.policy(db, task))
    add_chore(db, now, task.job)
    return Answer(True, refusal, stored=True)


def _upload_problem(db: Database, task: Task, claim: Claim) -> str | None:
    arrived, reported = uploads(db, task.id), {split_output(file.name): file for file in claim.outputs}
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
