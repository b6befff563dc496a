"""What a submitter and a project tell each other. These are the HTTP API's JSON, so their fields are public."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from stoker._model.batch import Batch, JobState
from stoker._model.errors import InputError
from stoker._model.release import Blob, Release
from stoker._store.records import Counts

PAGE = 1000

Priority = Annotated[int, Meta(gt=-(10**9), lt=10**9, description="Higher goes first.")]
FileKey = Annotated[str, Meta(pattern=r"^(in|code)/[0-9a-f]{64}(?![\s\S])")]  # $ would let a newline pass
Stream = Literal["stdout", "stderr"]
LOGS: dict[str, Stream] = {"stdout.txt": "stdout", "stderr.txt": "stderr"}


class NotFoundError(InputError):
    pass


class About(Struct, frozen=True):
    """A project."""

    url: str | None  # None until it has been served
    public: bool
    key: str | None  # the public half of its code-signing key


class Status(Struct, frozen=True):
    """A batch. Its version is null if it has only been run on the project's own machine."""

    batch: str
    version: int | None
    priority: int
    jobs: Counts

    @property
    def finished(self) -> bool:
        return not (self.jobs.waiting or self.jobs.running)


class Output(Struct, frozen=True):
    """An accepted file of a job. Its name is relative, with / between folders."""

    name: str
    size: int


class Job(Struct, frozen=True):
    """Its id never changes. Its number is its place in the batch as last submitted.

    Its outputs are null if someone has deleted them from the project's folder.
    """

    id: int
    number: int
    name: str
    state: JobState
    parameters: dict[str, str]
    failure: str | None
    outputs: list[Output] | None


class JobPage(Struct, frozen=True):
    """Unless `next` is null, give it as `after` for more."""

    jobs: list[Job]
    next: int | None


class Trickle(Struct, frozen=True):
    """A message from a running copy of a job, as a volunteer's host sent it. `at` is Unix time."""

    host: int
    variety: str
    text: str
    at: float


class Message(Struct, frozen=True, forbid_unknown_fields=True):
    text: str


class Cancellation(Struct, frozen=True, forbid_unknown_fields=True):
    """Jobs by name or number. Without `jobs`, the whole batch."""

    jobs: list[str] | None = None


class NewPriority(Struct, frozen=True, forbid_unknown_fields=True):
    priority: Priority


class Count(Struct, frozen=True):
    count: int


class Announcement(Struct, frozen=True, forbid_unknown_fields=True):
    """A batch is about to be submitted, so the project removes no file until it has been."""

    batch: str


class Finished(Struct, frozen=True):
    """The keys of the batch's jobs that are done and had a file of their own, which need not be sent again."""

    keys: list[bytes]


class FileKeys(Struct, frozen=True, forbid_unknown_fields=True):
    """Stored files, each as its kind and its SHA-256."""

    keys: Annotated[list[FileKey], Meta(max_length=PAGE)]


class Submission(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All of a batch but its jobs. It holds stored records, so the API describes it as opaque."""

    batch: Batch
    release: Release
    key: str  # the public one, under which the release is signed
    jobs: int  # how many follow
    inputs: tuple[Blob, ...] = ()
    priority: Priority | None = None
    restart: bool = False
    retry_failed: bool = False


class Receipt(Struct, frozen=True):
    """Of a submitted batch. `new` of its jobs were unknown, and `withdrawn` unfinished ones are now left out."""

    batch: str
    version: int
    new_version: bool
    jobs: Counts
    new: int
    withdrawn: int


class Signatures(Struct, frozen=True, forbid_unknown_fields=True):
    """Of the files of every batch's newest version, by MD5."""

    files: dict[str, str]


class Rotation(Struct, frozen=True, forbid_unknown_fields=True):
    """A new public key, the old key's signature on it, and its own signatures on the files that are served."""

    key: str
    signature: str
    files: dict[str, str]


class Problem(Struct, frozen=True):
    error: str
