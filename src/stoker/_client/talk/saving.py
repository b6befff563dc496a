"""Replaces a file so that a crash or a full disk leaves the old one or the new one, never a part."""

import contextlib
import os
from pathlib import Path

from stoker._system.files import sync


def write_whole(path: Path, data: bytes, mode: int = 0o644, *, durable: bool = True) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            if os.geteuid() == 0:  # or else a client that runs as the folder's owner could not read it
                with contextlib.suppress(PermissionError):
                    os.fchown(file.fileno(), (folder := path.parent.stat()).st_uid, folder.st_gid)
        if durable:
            sync(partial)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    if durable:
        sync(path.parent)
