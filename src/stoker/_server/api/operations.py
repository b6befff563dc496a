"""Every call of the API, once. The routes and the OpenAPI description are both made from this list."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from stoker._model.batch import JobState
from stoker._server.api.bodies import read_batch
from stoker._server.desk import Desk
from stoker._server.desk import records as r

PREFIX = "/api/v1"
PARAMETERS = {  # of paths
    "batch": "[^/]+",
    "job": "[0-9]{1,18}",
    "name": r"[\s\S]+",
    "stream": "stdout|stderr",
    "kind": "in|code",
    "sha256": "[0-9a-f]{64}",
}


class Stream(NamedTuple):
    """A body that is not JSON, and is never in memory as a whole. A request's reaches its call as a file."""

    media_type: str
    description: str
    most_bytes: int = 0


class Operation(NamedTuple):
    id: str
    method: str
    path: str
    summary: str
    call: Callable[..., Any]  # gets the desk, the path's parameters, and the body or the query
    answer: object  # a type or a Stream; None for no content
    body: object = None
    query: type[Struct] | None = None


class Paging(Struct, frozen=True, forbid_unknown_fields=True):
    state: JobState | None = None
    after: Annotated[int, Meta(ge=0, lt=1 << 31, description="A job's number.")] = 0
    limit: Annotated[int, Meta(ge=1, le=r.PAGE)] = r.PAGE


def _jobs(desk: Desk, batch: str, paging: Paging) -> r.JobPage:
    return desk.jobs(batch, paging.state, paging.after, paging.limit)


def _upload(desk: Desk, kind: str, sha256: str, body: Path) -> None:
    desk.upload(f"{kind}/{sha256}", body)


def _publish(desk: Desk, body: Path) -> r.Receipt:
    return desk.publish(*read_batch(body))


_BYTES = Stream("application/octet-stream", "The content.", 1 << 40)
_BATCH = Stream(
    "application/x-ndjson",
    "A signed batch, and then a line for each job. It is opaque, and made by `stoker submit` and `stoker.api`.",
    8 << 30,
)

OPERATIONS = (
    Operation("getProject", "GET", "/project", "Describe the project.", Desk.about, r.About),
    Operation("listBatches", "GET", "/batches", "List the batches, the latest first.", Desk.batches, list[r.Status]),
    Operation("getBatch", "GET", "/batches/{batch}", "Count a batch's jobs by state.", Desk.status, r.Status),
    Operation("listJobs", "GET", "/batches/{batch}/jobs", "List jobs, with outputs.", _jobs, r.JobPage, query=Paging),
    Operation("cancel", "POST", "/batches/{batch}/cancel", "Cancel jobs.", Desk.cancel, r.Count, r.Cancellation),
    Operation(
        "setPriority", "PUT", "/batches/{batch}/priority", "Set priority.", Desk.set_priority, r.Status, r.NewPriority
    ),
    Operation("getOutput", "GET", "/jobs/{job}/outputs/{name}", "Download an accepted output.", Desk.output, _BYTES),
    Operation("getLog", "GET", "/jobs/{job}/logs/{stream}", "Download what a job printed.", Desk.log, _BYTES),
    Operation("listTrickles", "GET", "/jobs/{job}/trickles", "List a job's messages.", Desk.trickles, list[r.Trickle]),
    Operation(
        "sendTrickle",
        "POST",
        "/jobs/{job}/trickles",
        "Send a message to each copy of a job that is with a host, and count them.",
        Desk.send_trickle,
        r.Count,
        r.Message,
    ),
    Operation("announce", "POST", "/announcements", "Begin a submission.", Desk.announce, r.Finished, r.Announcement),
    Operation(
        "findMissing", "POST", "/files/missing", "Ask which files to upload.", Desk.missing, r.FileKeys, r.FileKeys
    ),
    Operation(
        "uploadFile",
        "PUT",
        "/files/{kind}/{sha256}",
        "Upload a file for hosts (in), or one that only the server runs (code).",
        _upload,
        None,
        _BYTES,
    ),
    Operation(
        "publishBatch", "POST", "/batches", "Add or change a batch, all or nothing.", _publish, r.Receipt, _BATCH
    ),
    Operation(
        "listSignatures", "GET", "/key/signatures", "List what the key has signed.", Desk.signatures, r.Signatures
    ),
    Operation("rotateKey", "PUT", "/key", "Replace the code-signing key.", Desk.rotate, r.About, r.Rotation),
)
