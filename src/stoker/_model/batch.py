"""Batches and their jobs, as the project store keeps them. Changing a field changes the stored format."""

from enum import StrEnum

from msgspec import Struct

from stoker._model.work import Variant


class File(Struct, frozen=True):
    name: str  # relative to the folder that the job runs in
    source: str  # absolute
    digest: str  # SHA-256
    size: int


class Program(Struct, frozen=True):
    """A variant, and the command that runs it."""

    variant: Variant
    command: tuple[str, ...]  # with placeholders; empty if each job brings a shell line


class Batch(Struct, frozen=True, kw_only=True):
    name: str
    programs: tuple[Program, ...]
    cwd: str | None = None  # None gives each job a folder of its own, holding `files`
    files: tuple[File, ...] = ()
    outputs: tuple[str, ...] | None = None  # None keeps all that a job writes in its folder
    retries: int = 0

    @property
    def variants(self) -> tuple[Variant, ...]:
        return tuple(program.variant for program in self.programs)


class Work(Struct, frozen=True, omit_defaults=True):
    """What sets one job apart from the others in its batch."""

    parameters: dict[str, str] = {}
    line: str | None = None
    file: File | None = None


class NewJob(Struct, frozen=True):
    key: bytes  # equal for two jobs exactly when doing one has done the other
    name: str  # unique in the batch, and safe as a file name
    work: Work


class JobState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
