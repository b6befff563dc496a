"""What results have taught the scheduler about a variant. A client stores these, so they are part of its format."""

from msgspec import Struct

from stoker._model.work import ProjectId, VariantId


class Lesson(Struct, frozen=True, kw_only=True):
    """A later one with the same key replaces it."""

    project: ProjectId
    variant: VariantId
    model: str | None  # None is the CPU
    share: int = 0  # of the card, since tasks that share one run slower
    successes: int = 0
    seconds_per_flop: float | None = None  # for each operation of the project's estimate
    spread: float = 0.0  # how far run times have strayed from that, as a part of it
    peak_flops: float | None = None  # of the model, by which the lesson is carried over to others
    peak_ram_bytes: int | None = None  # over a whole task
    ram_bound_bytes: int = 0  # what the project declared for the task with that peak
    cpus: int | None = None  # the share of a core that it was seen to use

    @property
    def key(self) -> str:
        return f"{self.variant}|{self.model or ''}|{self.share}"
