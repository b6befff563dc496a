"""An output is taken while its task's report is awaited, from whoever has the token that went with the task."""

from typing import NamedTuple

from stoker._model.release import Blob
from stoker._server.engine.editions import Editions
from stoker._server.engine.names import is_token, output_name, split_output
from stoker._store import Database
from stoker._store.served.litter import add_litter
from stoker._store.served.tasks import find_task, record_upload, upload_key, uploads_of


class UploadSlot(NamedTuple):
    task: int
    number: int  # of the output
    key: str
    max_bytes: int
    complete: Blob | None  # what has arrived whole, and cannot be changed


class Refusal(NamedTuple):
    """Final: the host should give the upload up."""

    message: str


_UNKNOWN = Refusal("No task has an output of this name.")
_FORGED = Refusal("The upload's signature is missing, or is not the one for this name.")
_OVER = Refusal("This file's task has been reported or is no longer needed, so its outputs cannot be changed.")


def find_slot(db: Database, editions: Editions, secret: str, name: str, token: str | None) -> UploadSlot | Refusal:
    stem, number = split_output(name)
    if (task := editions.task_named(db, stem)) is None or name != output_name(secret, stem, number):
        return _UNKNOWN
    max_bytes = editions.get(db, task.release).release.policy.output_bytes
    if token is not None and not is_token(secret, name, max_bytes, token):
        return _FORGED
    if task.due_at is None:
        return _OVER
    if number >= len(task.terms.outputs):
        return _UNKNOWN
    complete = uploads_of(db, [task.id])[task.id].get(number)
    return UploadSlot(task.id, number, upload_key(task.id, number), max_bytes, complete)


def take_upload(db: Database, slot: UploadSlot, blob: Blob) -> Refusal | None:
    task = find_task(db, slot.task, lock=True)
    if task and task.due_at is not None:
        record_upload(db, slot.task, slot.number, blob)
        return None
    if task and task.stored_terms is None:  # its files were let go of while this one was arriving
        add_litter(db, [slot.key])
    return _OVER
