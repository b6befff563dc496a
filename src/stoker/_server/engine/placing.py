"""Puts accepted outputs where they are kept, and on the disk. It blocks, and may be repeated.

A round that has stalled may come here after another has finished its jobs, and has cleared its scratch folder. It must
then leave their outputs alone. So that folder goes all at once, and what is replaced is first moved into it.
"""

import contextlib
import os
import secrets
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from stoker._server.judging.comparing import files_in
from stoker._store import Site
from stoker._store.links import link_result
from stoker._store.served import Output
from stoker._store.served.tasks import Parcel
from stoker._system.files import remove_tree, sync, unlock_tree


class Winner(NamedTuple):
    job: Parcel
    task: int
    folder: Path  # in the round's scratch folder


def place(
    site: Site, batch: str, winners: Iterable[Winner], note: Callable[[int, Exception], None]
) -> dict[int, list[Output]]:
    """Returns the jobs that are in place, each with those outputs that became blobs. `note` hears of the others."""
    placed: dict[int, list[Output]] = {}
    parents: dict[Path, list[int]] = {}
    for winner in winners:
        try:
            if site.files_url is None:
                parents.setdefault(_move(site, batch, winner), []).append(winner.job.id)
            else:
                placed[winner.job.id] = _put(site, winner)
        except Exception as error:
            note(winner.job.id, error)
    for parent, jobs in parents.items():
        try:
            sync(parent)
            placed |= {job: [] for job in jobs}
        except OSError as error:
            for job in jobs:
                note(job, error)
    return placed


def scratch_name() -> str:
    return secrets.token_hex(8)


def scratch_folders(parent: Path) -> list[Path]:
    return list(parent.glob("[0-9a-f]" * 16))


def clear(scratch: Path) -> None:
    with contextlib.suppress(OSError):  # it was never made, or there is no room for another name
        scratch = scratch.rename(scratch.with_name(scratch_name()))
    remove_tree(scratch)


def _put(site: Site, winner: Winner) -> list[Output]:
    names = enumerate(files_in(winner.folder))
    outputs = [Output(name, (winner.folder / name).stat().st_size, key=f"out/{winner.task}/{n}") for n, name in names]
    for output in outputs:
        site.blobs.put(str(output.key), winner.folder / output.name)
    return outputs


def _move(site: Site, batch: str, winner: Winner) -> Path:
    """Returns the folder that it is now in, which has yet to be synced."""
    layout, job = site.layout, winner.job
    _sync_tree(winner.folder)
    parent = (target := layout.outputs(job.id)).parent
    if not parent.is_dir():
        parent.mkdir(parents=True, exist_ok=True)
        for path in (parent.parent, layout.root):
            sync(path)
    if os.path.lexists(target):
        unlock_tree(target)
        target.rename(winner.folder.with_suffix(".replaced"))
    winner.folder.rename(target)
    link_result(layout, batch, job.name, job.id)
    return parent


def _sync_tree(folder: Path) -> None:
    for entry in list(os.scandir(folder)):
        (_sync_tree if entry.is_dir(follow_symlinks=False) else sync)(folder / entry.name)
    sync(folder)
