"""What one step has decided so far."""

from dataclasses import dataclass, field

from stoker._model.commands import Change, Command


@dataclass(slots=True)
class Outbox:
    changes: list[Change] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)

    def begin(self) -> None:
        self.changes, self.commands = [], []
