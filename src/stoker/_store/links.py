"""A batch's `results` folder: a link to the outputs of each finished job, under the job's name."""

import os
from collections.abc import Mapping

from stoker._store.layout import Layout


def link_result(layout: Layout, batch: str, name: str, job: int) -> None:
    link = layout.results(batch) / name
    link.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(link):
        link.symlink_to(_target(layout, job))


def link_results(layout: Layout, batch: str, done: Mapping[str, int]) -> None:
    """Makes the folder show these jobs and no others."""
    missing = dict(done)
    folder = layout.results(batch)
    for link in folder.iterdir() if folder.is_dir() else ():
        target = os.readlink(link) if link.is_symlink() else ""
        if link.name in done and target == _target(layout, done[link.name]):
            del missing[link.name]
        elif target.startswith("../../outputs/"):
            link.unlink()
    for name, job in missing.items():
        link_result(layout, batch, name, job)


def _target(layout: Layout, job: int) -> str:
    return f"../../{layout.outputs(job).relative_to(layout.root)}"
