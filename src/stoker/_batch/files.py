"""The files that a batch file names, and what they are called in a job's folder."""

import contextlib
import fnmatch
import functools
import glob
import itertools
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePath

from stoker._batch.scripts import Scripts, is_interpreter
from stoker._input.hints import no_such_file
from stoker._model.template import placeholders


class Files:
    """The files that go with every job. Methods raise ValueError."""

    def __init__(self, base: Path, own: Collection[Path]) -> None:
        """A folder or a pattern does not bring the batch's `own` files: any edit of them would make every job new."""
        self.sources: dict[str, Path] = {}  # by name in the job's folder
        self.left_in_place: list[str] = []
        self.base = base
        self._own = {os.path.normpath(path) for path in own}
        self._moved: dict[str, str] = {}

    def add(self, pattern: str) -> None:
        found = _matches(pattern, self.base, folders=True) if pattern else []
        if not found and placeholders(pattern):
            raise ValueError(f"`{pattern}` holds a placeholder, but these files go with every job. Use each_file")
        if not found:
            raise ValueError(no_such_file(pattern, self.base))
        for match in found:
            name, source = _name_in_slot(match), self.base / match
            if is_outside(match) and not os.path.isabs(match):
                self._moved[match] = f"./{name}"
            for path in _files_under(source):
                if path == self.base / pattern or os.path.normpath(path) not in self._own:
                    inner = os.path.normpath(name / path.relative_to(source))
                    self._check_free(inner, path)
                    self.sources[inner] = path

    def carry_scripts(self, command: tuple[str, ...]) -> tuple[str, ...]:
        """Add the scripts that the command names, and point it at where its files will be."""
        for script in Scripts(self.base).in_command(command):
            if os.path.isabs(script):
                self.left_in_place.append(script)
            elif is_outside(script) and script not in command:
                name = PurePath(script).name
                raise ValueError(f"a job cannot reach `{script}` from its folder. List it in files, and write {name}")
            else:
                self.add(script)
        return tuple(map(self._in_slot, command))

    def _in_slot(self, word: str) -> str:
        if "/" in word and is_interpreter(word) and os.path.normpath(word) not in self.sources:
            path = self.base / word  # as in .venv/bin/python, which works only where it lies
            return str(path) if os.path.isfile(path) else word
        return self._moved.get(word, word)

    def left_behind(self, command: Collection[str]) -> Iterator[str]:
        """The words that name a file here, which the job will not find in its folder."""
        for word in command:
            is_here = not os.path.isabs(word) and os.path.isfile(self.base / word)
            if is_here and os.path.normpath(word) not in self.sources:
                yield word

    def check_beside(self, inputs: Mapping[str, str | Path]) -> None:
        for name in filter(self.sources.__contains__, inputs):
            self._check_free(name, Path(inputs[name]))

    def _check_free(self, name: str, path: Path) -> None:
        if (other := self.sources.get(name)) and not other.samefile(path):
            raise ValueError(f"{other} and {path} would both be `{name}` in the job's folder. Rename one")


def each_file(pattern: str, base: Path) -> Iterator[tuple[str, str, str]]:
    """For each file: its path below the pattern's fixed part, its name in the job's folder, and its whole path.

    There may be a million, so they are kept as text: a Path costs more than reading a small file does.
    """
    fixed = itertools.takewhile(lambda part: part == glob.escape(part), PurePath(pattern).parent.parts)
    start = os.path.join(os.path.normpath(os.path.expanduser(PurePath(*fixed))), "")
    outside, inside = is_outside(os.path.expanduser(pattern)), os.path.join(base, "")
    for match in _matches(pattern, base, folders=False):
        name = os.path.normpath(match)
        below = name.removeprefix(start)
        if is_outside(below):
            raise ValueError(f"`{pattern}` has .. after a wildcard. Write it without")
        source = str(base / match) if name != match.removeprefix("./") else name if name[0] == "/" else inside + name
        yield below, below if outside else name, source


def is_outside(name: str) -> bool:
    return name[:1] == "/" or (".." in name and ".." in name.split("/"))


def _matches(pattern: str, base: Path, folders: bool) -> list[str]:
    pattern = os.path.expanduser(pattern)
    if os.path.exists(base / pattern):
        return [pattern] if folders or os.path.isfile(base / pattern) else []

    @functools.cache
    def is_generated(folder: str) -> bool:
        parent = os.path.dirname(folder)
        return parent != folder and (_is_generated(base / folder) or is_generated(parent))

    def will_do(name: str) -> bool:
        if os.path.isfile(path := os.path.join(base, name)):
            return not is_generated(os.path.dirname(name))
        return folders and os.path.isdir(path) and not is_generated(name)

    above, last = os.path.split(pattern)
    if folders or last == glob.escape(last):
        return sorted(filter(will_do, set(glob.glob(pattern, root_dir=base, recursive=True))))
    # One listing tells a folder's names and which are files. With `.` at its end, a pattern finds the folders.
    inside = os.path.join(above, "**" if last == "**" else "", ".")
    places = {found[:-1] for found in glob.glob(inside, root_dir=base, recursive=True)}
    listed = (place for place in places if not is_generated(os.path.dirname(place)))
    return sorted([place + name for place in listed for name in _files_in(base / place, last)])


def _files_in(folder: Path, pattern: str) -> list[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        names = [entry.name for entry in entries if (entry.name[0] != "." or pattern[0] == ".") and _is_file(entry)]
        return names if pattern == "*" else fnmatch.filter(names, pattern)
    return []


def _is_file(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file()
    except OSError:  # a link that leads in a circle, or into a closed folder
        return False


def _files_under(source: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links to folders are followed. Hidden entries are left out."""
    if os.path.isfile(source):
        yield source
    elif os.path.isdir(source) and (real := source.resolve()) not in above and not (above and _is_generated(source)):
        try:
            names = sorted(os.listdir(source))
        except OSError as error:
            raise ValueError(f"{source}: {error.strerror}") from None
        for name in names:
            if not name.startswith("."):
                yield from _files_under(source / name, (*above, real))


def _is_generated(folder: Path) -> bool:
    """Caches and stoker's state change with every run, and would make every job new."""
    return folder.name == "__pycache__" or os.path.exists(folder / "project.lock")


def _name_in_slot(path: str) -> str:
    name = PurePath(os.path.normpath(path)).name if is_outside(path) else os.path.normpath(path)
    return "." if name in ("", "..") else name
