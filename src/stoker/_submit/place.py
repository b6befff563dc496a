"""Where a project is: a folder, or a URL. Either answers the same calls."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from stoker._model.errors import InputError, StateError
from stoker._server.desk import Desk
from stoker._store import Layout
from stoker._system.files import is_locked

if TYPE_CHECKING:
    from stoker._submit.remote import Remote

Counter: TypeAlias = "Desk | Remote"


class UnreachableError(StateError):
    """It may well answer later."""


class Place(NamedTuple):
    where: Path | str  # a text is a URL
    token: str | None = None
    held: bool = False  # by a run in this very process

    @contextlib.contextmanager
    def open(self, *, create: bool = False) -> Iterator[Counter]:
        if isinstance(self.where, str):
            from stoker._submit.remote import Remote

            yield Remote(self.where, self.token or os.environ.get("STOKER_TOKEN", ""))
            return
        layout = Layout(self.where)
        if create and not self.held:
            layout.check_free()
            if is_locked(layout.lock):
                raise InputError(f"A `stoker run` is running in {layout.root}. Wait for it, or use another --dir.")
        with Desk.open(layout, create=create) as desk:
            yield desk
