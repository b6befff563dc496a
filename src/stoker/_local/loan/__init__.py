"""Lends `stoker.app` to the jobs of a run that import it, as the launcher does on other machines.

This folder goes on such a job's PYTHONPATH, so it holds nothing but `stoker.py`. Other jobs get no change.
"""

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from stoker._batch.scripts import Scripts, imports_app, is_python_with_app
from stoker._model.batch import Batch


class Lender:
    def __init__(self, batch: Batch, inherited: Mapping[str, str]) -> None:
        self._changes = {"PYTHONPATH": ":".join(filter(None, (inherited.get("PYTHONPATH"), os.path.dirname(__file__))))}
        self._in_script = functools.cache(lambda name: _imports_app(Path(batch.cwd or "/", name)))
        self._in_files = any(_imports_app(Path(file.source)) for file in batch.files)
        self._scripts = Scripts(Path(batch.cwd or "/"))

    def changes(self, argv: Sequence[str], line: str | None) -> dict[str, str]:
        scripts = self._scripts.in_command(argv) if line is None else self._scripts.in_line(line)
        needed = self._in_files or imports_app(os.fsencode("\n".join(argv))) or any(map(self._in_script, scripts))
        return self._changes if needed else {}


def _imports_app(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return is_python_with_app(path)
    return False
