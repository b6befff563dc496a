"""A batch that has been read and checked, and how its jobs get their identity."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from stoker._batch.names import safe_name
from stoker._model.batch import Batch, File, NewJob, Program, Work
from stoker._model.errors import InputError
from stoker._model.plans import PlanClass
from stoker._model.release import Blob, Policy
from stoker._model.work import VariantId

Digest = Callable[[Path, os.stat_result], str]

_SMALL_BYTES = 32 << 10
_JSON = msgspec.json.Encoder(order="deterministic")  # sorts the parameters by name


class Draft(msgspec.Struct, frozen=True, gc=False):
    """A job before its files have been read."""

    label: str
    parameters: dict[str, str]
    line: str | None = None
    scripts: tuple[str, ...] = ()  # which it runs where they lie


@dataclass(frozen=True)
class Native:
    """A BOINC app, which a client starts itself."""

    platforms: tuple[str, ...]
    program: str  # one of the files
    files: dict[str, Path]  # by name in the task's folder
    api_version: str | None  # as stated
    device_argument: bool


@dataclass(frozen=True)
class Extras:
    """What only a project needs to know of a variant."""

    where: str = ""  # the start of a message about it
    plan_class: PlanClass | None = None
    native: Native | None = None
    line: int = 0  # of its plan class, or else of itself


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    programs: tuple[Program, ...]
    commands: tuple[tuple[str, ...], ...]  # of every variant, as written: no flag or path of this machine is in them
    drafts: Iterable[Draft]  # read once
    base: Path  # what relative paths start from
    in_place: bool  # jobs run in `base`, not in folders of their own
    files: dict[str, Path] = field(default_factory=dict)  # of every job, by their names in its folder
    inputs: dict[str, str] = field(default_factory=dict)  # likewise; a job gets the one in its parameter `file`
    scripts: tuple[str, ...] = ()  # which every job runs where they lie, and the files of native apps
    outputs: tuple[str, ...] | None = None
    retries: int | None = None  # a run and a project differ in their default
    warnings: tuple[str, ...] = ()
    policy: Policy = field(default_factory=Policy)
    extras: dict[VariantId, Extras] = field(default_factory=dict)
    code: dict[Blob, Path] = field(default_factory=dict)  # of the functions in its policy and plan classes

    def resolve(self, digest: Digest, state_dir: Path, *, spare_small: bool = False) -> tuple[Batch, Iterator[NewJob]]:
        """With `spare_small`, a job's own small file is hashed here: asking `digest` costs more than reading it."""
        files = tuple(_file(name, str(path.absolute()), digest) for name, path in sorted(self.files.items()))
        batch = Batch(
            name=self.name,
            programs=self.programs,
            cwd=str(self.base) if self.in_place else None,
            files=files,
            outputs=self.outputs,
            retries=self.retries or 0,
        )
        _encode(batch)  # refuses text that the store could not keep
        # Relative to the state, so that moving the two together changes nothing.
        folder = os.path.relpath(self.base.resolve(), state_dir.resolve()) if self.in_place else None
        commands = sorted(set(self.commands))
        shared: list[object] = [commands, folder, [(file.name, file.digest) for file in files]]
        return batch, self._jobs(digest, shared, spare_small)

    def _jobs(self, digest: Digest, shared: list[object], spare_small: bool) -> Iterator[NewJob]:
        """What goes into a key is part of the stored format: to change it would make every finished job new."""

        @functools.cache
        def script(name: str) -> tuple[str, str]:
            return name, _file(name, str((self.base / name).absolute()), digest).digest

        @functools.cache
        def scripts(names: tuple[str, ...]) -> list[tuple[str, str]]:
            return [script(name) for name in sorted(set(names))]

        @functools.cache
        def input_file(name: str) -> File:
            return _file(name, self.inputs[name], digest)

        # In a loop of their own, since the same calls take longer between those of the database.
        small = {name: _small_file(name, source) for name, source in self.inputs.items()} if spare_small else {}
        prefix = hashlib.sha256(_encode([*shared, scripts(self.scripts)])).digest()
        keys: dict[bytes, int] = {}
        names: dict[str, int] = {}
        for draft in self.drafts:
            file = (small.get(given := draft.parameters["file"]) or input_file(given)) if self.inputs else None
            own = (draft.parameters, draft.line, file and file.digest, scripts(draft.scripts))
            key = hashlib.sha256(prefix + _encode(own)).digest()[:16]
            repeat = keys[key] = keys.get(key, 0) + 1
            name = safe_name(draft.label)
            twin = names[name] = names.get(name, 0) + 1
            yield NewJob(
                key if repeat == 1 else b"%s%d" % (key, repeat),
                name if twin == 1 else f"{name}~{twin}",
                Work(draft.parameters, draft.line, file),
            )


def _file(name: str, source: str, digest: Digest) -> File:
    _encode(source)
    try:
        stat = os.stat(source)
        return File(name, source, digest(Path(source), stat), stat.st_size)
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from None


def _small_file(name: str, source: str) -> File | None:
    """None for one that is large or in any way odd, which `_file` then reads or refuses."""
    try:
        source.encode()
        descriptor = os.open(source, os.O_RDONLY)
        try:
            size = os.lseek(descriptor, 0, os.SEEK_END)
            if size > _SMALL_BYTES or len(content := os.pread(descriptor, size + 1, 0)) != size:
                return None
        finally:
            os.close(descriptor)
    except (OSError, UnicodeEncodeError):
        return None
    return File(name, source, hashlib.sha256(content).hexdigest(), size)


def _encode(value: object) -> bytes:
    try:
        return _JSON.encode(value)
    except UnicodeEncodeError as error:
        raise InputError(f"{error.object!a} is not valid UTF-8. Rename it, or run stoker in a UTF-8 locale") from None
