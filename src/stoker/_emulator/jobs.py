"""A job on the simulated machine: how far it has really got, and what it tells the client."""

from dataclasses import dataclass

from stoker._emulator.scenario import Card
from stoker._model.work import WHOLE, Assignment, Progress, Task


@dataclass(slots=True, eq=False)
class Work:
    task: Task
    project: str  # its name
    flop: float
    checkpoint_s: float
    received_at: float
    cpus: float = 0.0
    cards: tuple[Card, ...] = ()  # where it runs, or last ran
    share: float = 0.0  # of each
    flops: float = 0.0  # there, when it has all the CPU that it wants
    card_weight: float = 0.0  # what its part of them counts for
    since: float = 0.0  # when it last began to run
    since_flop: float = 0.0  # how far it had got then
    done_flop: float = 0.0
    elapsed_s: float = 0.0
    saved_flop: float = 0.0
    saved_s: float = 0.0
    charged: float = 0.0
    given_up: bool = False

    def __post_init__(self) -> None:
        self.cpus = self.task.variants[0].demand.cpus / WHOLE

    @property
    def assignment(self) -> Assignment:
        assert self.task.assignment
        return self.task.assignment

    def run(self, seconds: float, pace: float) -> None:
        self.done_flop += self.flops * pace * seconds
        self.elapsed_s += seconds
        if self.elapsed_s - self.saved_s >= self.checkpoint_s:
            self.saved_flop, self.saved_s = self.done_flop, self.elapsed_s

    def go_back(self, *, to_start: bool = False) -> None:
        if to_start:
            self.saved_flop = self.saved_s = 0.0
        self.done_flop, self.elapsed_s = self.saved_flop, self.saved_s

    def progress(self) -> Progress:
        return Progress(
            fraction=min(1.0, self.done_flop / self.flop),
            elapsed_s=self.elapsed_s,
            cpu_s=self.elapsed_s * self.cpus,
            saved_s=self.saved_s,
            saved_fraction=min(1.0, self.saved_flop / self.flop),
        )
