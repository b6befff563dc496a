"""Where things lie in a state directory."""

import os
from pathlib import Path

from stoker._model.errors import InputError, StateError

_PER_FOLDER = 1000


class Layout:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.database = self.root / "project.db"
        self.site = self.root / "site.json"
        self.blobs = self.root / "blobs"
        self.client_database = self.root / "client.db"
        self.lock = self.root / "project.lock"
        self.server_lock = self.root / "server.lock"
        self.socket = self.root / "control.sock"
        self.guests = self.root / "guests.json"
        self.unfinished_run = self.root / "unfinished-run"
        self.orders = self.root / "cards.json"

    def create(self) -> None:
        if not self.root.is_dir():
            self.root.mkdir(parents=True, exist_ok=True)
            (self.root / ".gitignore").write_text("*\n")

    def has_project(self) -> bool:
        return os.path.isfile(self.database) or os.path.isfile(self.site)

    def check_free(self) -> None:
        """Refuses a client's folder, and one where a new project would write over something of the user's."""
        if self.client_database.exists():
            raise InputError(f"{self.root} is the data directory of `stoker client`. Choose another --dir.")
        if not self.has_project() and (path := self.trace_of_work()):
            raise InputError(f"stoker would write over {path}, which it did not make. Choose another --dir.")

    def trace_of_work(self) -> Path | None:
        patterns = ("outputs/[0-9]*", "logs/[0-9]*", "work/attempt-[0-9]*")
        return next((path for pattern in patterns for path in self.root.glob(pattern) if path.is_dir()), None)

    def check_present(self) -> None:
        if not self.has_project():
            raise StateError(f"{self.root} was moved or deleted while the batch ran, so its jobs cannot be recorded.")

    def logs(self, attempt: int) -> tuple[Path, Path]:
        """Its stdout and stderr. One that is empty does not exist."""
        stem = f"logs/{attempt // _PER_FOLDER}/{attempt}"
        return self.root / f"{stem}.out", self.root / f"{stem}.err"

    def slot(self, attempt: int) -> Path:
        return self.root / f"work/attempt-{attempt}"

    def outputs(self, job: int) -> Path:
        return self.root / f"outputs/{job // _PER_FOLDER}/{job}"

    def remains(self, job: int) -> Path:
        """The folder that the job last failed in."""
        return self.outputs(job).with_suffix(".failed")

    def results(self, batch: str) -> Path:
        return self.root / "results" / batch
