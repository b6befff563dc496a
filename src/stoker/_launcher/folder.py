"""The folder that the job runs in, made of nothing but what was signed and the job's own data file.

The server chooses what stands under each logical name. So a signed file is known by its hash, and no link is followed
that leads out of the project's folder.
"""

from __future__ import annotations

import contextlib
import os
import pickle
from pathlib import Path

from stoker._launcher import archive
from stoker._launcher.manifest import DATA, OUTPUTS, SMALL_FILES, Manifest, Order
from stoker._model.template import fill
from stoker._runner.slot import Slot
from stoker._system.files import digest_of, remove_tree, sync, unlock_tree, write_whole
from stoker.app._slot import CHECKPOINT, resolve


class Folder:
    """Methods raise ValueError and OSError."""

    def __init__(self, state: Path, project: Path, manifest: Manifest, order: Order) -> None:
        self.path = state / "job"
        self._state, self._project, self._manifest, self._order = state, project, manifest, order
        self._kept = state / "outputs"
        self._record = state / "folder"  # of the files as they were laid out
        resumed = self._from_earlier_start()
        self.resumed = resumed is not None
        self._slot = resumed or self._lay_out()

    @property
    def done(self) -> bool:
        """An earlier start was stopped while it packed the outputs."""
        return self._kept.exists()

    def keep_outputs(self) -> None:
        patterns = self._manifest.outputs
        outputs = None if patterns is None else [fill(pattern, self._order.parameters) for pattern in patterns]
        unlock_tree(self.path)
        if changed := self._slot.changed_originals():
            raise ValueError(f"the command ended with status 0, but changed {', '.join(changed)}, which all jobs share")
        if missing := self._slot.missing(outputs or ()):
            raise ValueError(f"the command ended with status 0, but did not write {', '.join(missing)}")
        moving = self._state / "moving"
        moving.mkdir()
        self._slot.keep(outputs, moving)
        moving.rename(self._kept)

    def pack_outputs(self) -> None:
        """Into the slot, from where the client takes it."""
        paths = [Path(root, name) for root, _, names in os.walk(self._kept) for name in names]
        packed = self._state / OUTPUTS
        with packed.open("wb") as file:
            archive.pack({str(path.relative_to(self._kept)): path for path in paths}, file)
        sync(packed)
        packed.replace(self._state.parent / OUTPUTS)

    def _from_earlier_start(self) -> Slot | None:
        with contextlib.suppress(FileNotFoundError):
            slot: Slot = pickle.loads(self._record.read_bytes())
            if slot.path == self.path and not slot.changed_originals() and not (self._state / "moving").exists():
                return slot
        return None

    def _lay_out(self) -> Slot:
        for name in (CHECKPOINT, self._record.name):
            (self._state / name).unlink(missing_ok=True)
        for name in (self.path.name, self._kept.name, "files", "moving"):
            remove_tree(self._state / name)
        shared, own = self._signed_files(), {}
        if (data := self._order.file) is not None and data not in shared:
            own[data] = self._find(DATA)
        slot = Slot(self.path, shared, own)
        slot.fill()
        for name in own:
            (self.path / name).chmod(0o644)
        write_whole(self._record, pickle.dumps(slot), durable=False)
        return slot

    def _signed_files(self) -> dict[str, Path]:
        found = {name: self._find(name) for name in self._manifest.digests}
        for name, path in found.items():
            if digest_of(path) != self._manifest.digests[name]:
                raise ValueError(f"the file {name} is not the one that was signed")
        small = self._state / "files"
        if SMALL_FILES in found:
            archive.unpack(found[SMALL_FILES], small)
        for name in self._manifest.executables:
            (small / name).chmod(0o755)
        return {name: small / name if at == SMALL_FILES else found[at] for name, at in self._manifest.files.items()}

    def _find(self, name: str) -> Path:
        entry = self._state.parent / name
        path = entry if entry.is_symlink() else self._state.parent / resolve(entry)
        path = Path(os.path.realpath(path))
        if path.parent != self._project or not path.is_file():
            raise ValueError(f"the file {name} is not in the project's folder")
        return path
