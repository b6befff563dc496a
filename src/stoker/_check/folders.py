"""The files to check in a client's data directory, a project's folder, or a folder of batches."""

import contextlib
import os
from pathlib import Path

from stoker._check import kinds
from stoker._check.kinds import Kind
from stoker._input.hints import closest
from stoker._input.problems import Refusal

_OF_A_PROJECT = (Kind.APP_CONFIG, Kind.APP_INFO)
_OF_A_CLIENT = (Kind.CC_CONFIG, Kind.GLOBAL_PREFS_OVERRIDE)
_MARKS_OF_A_CLIENT = ("client.db", "client_state.xml")


def files_in(folder: Path) -> list[Path]:
    """A table is checked with the batch that names it: by itself, it cannot be told from data."""
    own = [path for path in _listed(folder) if _is_known(path)]
    names = [f"{kind}.xml" for kind in (*_OF_A_PROJECT, *_OF_A_CLIENT)]
    of_projects = [
        path
        for project in _listed(folder / "projects")
        for path in _listed(project)
        if path.name[:2].lower() in ("ap", "cc", "gl") and closest(path.name, names) and _is_known(path)
    ]
    return own + of_projects + [path for path in _listed(folder / "templates") if _is_known(path, template=True)]


def why_not_read(path: Path, kind: Kind) -> str | None:
    """If it lies in a client's data directory, under a name or in a place where no client looks for it."""
    folder = path.absolute().parent
    in_client = _is_client(folder)
    in_project = folder.parent.name == "projects" and _is_client(folder.parent.parent)
    if kind in _OF_A_PROJECT and in_client:
        return "a client does not look for this file here, so it has no effect. Move it into its project's folder"
    if kind in _OF_A_CLIENT and in_project:
        return "a client does not look for this file here, so it has no effect. Move it up, beside `projects`"
    misnamed = kind in (*_OF_A_PROJECT, *_OF_A_CLIENT) and not (folder / f"{kind}.xml").exists()
    if misnamed and (in_client or in_project) and path.name != "global_prefs.xml":
        return f"a client does not look for a file of this name, so it has no effect. Rename it to {kind}.xml"
    return None


def _is_client(folder: Path) -> bool:
    return any((folder / name).exists() for name in _MARKS_OF_A_CLIENT)


def _listed(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(os.listdir(folder))] if os.path.isdir(folder) else []


def _is_known(path: Path, *, template: bool = False) -> bool:
    name = path.name.lower()
    if name in kinds.NAMES:
        return True
    with contextlib.suppress(Refusal):
        if name.endswith(".toml"):
            return kinds.is_batch(kinds.head_of(path))
        if template or name.endswith((".xml", ".xml.txt")):
            return kinds.markup_kind(name, kinds.head_of(path), guess=template) is not None
    return False
