"""What attempts need of the state directory: no old slots, copies of the batch's files, and room to write."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from stoker._model.batch import File
from stoker._model.errors import InputError
from stoker._store import Layout
from stoker._system.files import DRAFT, LARGE_FILE_BYTES, remove_tree, replacing

_LEAST_ROOM_BYTES = 64 << 10


def clear_slots(layout: Layout) -> None:
    for path in layout.root.glob("work/attempt-*"):
        if re.fullmatch(r"attempt-\d+", path.name):
            remove_tree(path)


def keep_copies(layout: Layout, files: Iterable[File]) -> dict[str, Path]:
    """Where to take each file from, so that editing one does not change the batch that is running."""
    sources = {}
    for file in files:
        sources[file.name] = source = Path(file.source)
        if file.size >= LARGE_FILE_BYTES:
            continue
        runnable = "x" if os.access(source, os.X_OK) else ""
        sources[file.name] = kept = layout.root / f"files/{file.digest}{runnable}"
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            if hashlib.sha256(content := source.read_bytes()).hexdigest() != file.digest:
                raise InputError(f"{source} changed while the batch was being read. Run the same command again.")
            with replacing(kept) as copy:
                copy.write(content)
                os.fchmod(copy.fileno(), source.stat().st_mode & 0o777 | 0o600)
    return sources


def check_room(layout: Layout, *, suspect: bool) -> None:
    """Raises OSError if the disk is full. A quota shows only in a write, so on a suspicion one is tried."""
    layout.check_present()
    disk = os.statvfs(layout.root)
    if suspect or disk.f_bavail * disk.f_frsize < _LEAST_ROOM_BYTES:
        probe = layout.root / f"{DRAFT}room"
        try:
            probe.write_bytes(bytes(_LEAST_ROOM_BYTES))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(layout.root)) from None
        finally:
            probe.unlink(missing_ok=True)
