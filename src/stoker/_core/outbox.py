"""What one step has decided so far."""

from dataclasses import dataclass, field

from stoker._model.commands import Change, Command


@dataclass(slots=True)
class Outbox:
    cause: int = 0  # the number of the step
    changes: list[Change] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)

    def begin(self) -> None:
        self.cause += 1
        self.changes, self.commands = [], []
