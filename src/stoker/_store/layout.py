"""Where things lie in a state directory."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from stoker._model.batch import File
from stoker._model.errors import InputError, StateError
from stoker._system.files import DRAFT, LARGE_FILE_BYTES, remove_tree, replacing

_PER_FOLDER = 1000
_LEAST_ROOM_BYTES = 64 << 10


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

    def check_room(self, *, suspect: bool) -> None:
        """Raises OSError if the disk is full. A quota shows only in a write, so on a suspicion one is tried."""
        self.check_present()
        disk = os.statvfs(self.root)
        if suspect or disk.f_bavail * disk.f_frsize < _LEAST_ROOM_BYTES:
            probe = self.root / f"{DRAFT}room"
            try:
                probe.write_bytes(bytes(_LEAST_ROOM_BYTES))
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(self.root)) from None
            finally:
                probe.unlink(missing_ok=True)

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

    def clear_slots(self) -> None:
        for path in self.root.glob("work/attempt-*"):
            if re.fullmatch(r"attempt-\d+", path.name):
                remove_tree(path)

    def snapshot(self, files: Iterable[File]) -> dict[str, Path]:
        """Where to take each file from, so that editing one does not change the batch that is running."""
        sources = {}
        for file in files:
            sources[file.name] = source = Path(file.source)
            if file.size >= LARGE_FILE_BYTES:
                continue
            runnable = "x" if os.access(source, os.X_OK) else ""
            sources[file.name] = kept = self.root / f"files/{file.digest}{runnable}"
            if not kept.exists():
                kept.parent.mkdir(exist_ok=True)
                if hashlib.sha256(content := source.read_bytes()).hexdigest() != file.digest:
                    raise InputError(f"{source} changed while the batch was being read. Run the same command again.")
                with replacing(kept) as copy:
                    copy.write(content)
                    os.fchmod(copy.fileno(), source.stat().st_mode & 0o777 | 0o600)
        return sources

    def link_result(self, batch: str, name: str, job: int) -> None:
        link = self.results(batch) / name
        link.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(link):
            link.symlink_to(self._link_target(job))

    def link_results(self, batch: str, done: Mapping[str, int]) -> None:
        """Make the batch's results folder show these jobs and no others."""
        missing = dict(done)
        folder = self.results(batch)
        for link in folder.iterdir() if folder.is_dir() else ():
            target = os.readlink(link) if link.is_symlink() else ""
            if link.name in done and target == self._link_target(done[link.name]):
                del missing[link.name]
            elif target.startswith("../../outputs/"):
                link.unlink()
        for name, job in missing.items():
            self.link_result(batch, name, job)

    def _link_target(self, job: int) -> str:
        return f"../../{self.outputs(job).relative_to(self.root)}"
