"""BATCH.toml."""

import glob
import os
import shlex
from pathlib import Path, PurePath

from stoker._batch import needs, quantities, sweep
from stoker._batch.hints import no_such_file
from stoker._batch.names import batch_name, check_name
from stoker._batch.needs import Needs
from stoker._batch.plan import Draft, Plan
from stoker._batch.programs import why_unrunnable
from stoker._batch.scripts import Scripts
from stoker._batch.table import read_table
from stoker._batch.toml import Table
from stoker._model.batch import Program
from stoker._model.errors import InputError
from stoker._model.template import placeholders

_TOP = ("name", "files", "outputs", "retries", "timeout", "variant", "jobs")
_VARIANT = ("name", "command", *needs.READERS)
_JOBS = ("grid", "table", "each_file")
_BELONGS = {
    **dict.fromkeys(_VARIANT, "into a [[variant]]"),
    **dict.fromkeys(_JOBS, "under [jobs]"),
    **dict.fromkeys(_TOP, "to the top of the file, above the first [[variant]] or [jobs]"),
}


def from_file(path: Path, flags: Needs) -> Plan:
    top = Table.read(path)
    top.expect(_TOP, _BELONGS)
    base = path.absolute().parent
    variants = top.tables("variant")
    if not variants:
        raise InputError(f'{path}: there is no way to run a job. Add [[variant]], and below it command = ["..."]')
    for variant in variants:
        variant.expect(_VARIANT, _BELONGS)
    commands = [_command(variant) for variant in variants]
    outputs = _outputs(top)
    jobs = next(iter(top.tables("jobs")), None)
    wanted = {name for words in (*commands, outputs or ()) for word in words for name in placeholders(word)}
    axes = _axes(jobs, base, wanted) if jobs else []
    for table, key, words in (
        *zip(variants, ["command"] * len(variants), commands, strict=True),
        (top, "outputs", outputs),
    ):
        try:
            sweep.check_placeholders(words or (), sweep.names_of(axes))
        except ValueError as error:
            raise table.error(key, error) from None
    try:
        drafts = sweep.combine(axes)
    except ValueError as error:
        raise top.error("jobs", error) from None
    files = _Files(top, base)
    for name in top.texts("files"):
        files.add(name)
    warnings = _check_programs(variants, commands, base)
    commands = [files.carry_scripts(command) for command in commands]
    return Plan(
        name=_name(top),
        programs=_programs(top, variants, commands, flags),
        drafts=drafts,
        base=base,
        in_place=False,
        files=files.sources,
        scripts=tuple(files.left_in_place),
        outputs=outputs,
        retries=top.get("retries", quantities.whole) or 0,
        warnings=warnings,
    )


def name_in_file(path: Path) -> str:
    top = Table.read(path)
    top.expect(_TOP, _BELONGS)
    return _name(top)


def _name(top: Table) -> str:
    return top.get("name", check_name) or batch_name(top.path.stem)


def _command(variant: Table) -> tuple[str, ...]:
    words = variant.texts("command")
    if isinstance(variant.values.get("command"), str):
        try:
            words = shlex.split(words[0])
        except ValueError as error:
            raise variant.error("command", f"{error}. Write it as a list of words") from None
        if operator := next((word for word in words if word in ("|", "||", "&&", ";", ">", ">>", "<", "2>&1")), None):
            raise variant.error("command", f'no shell reads it, so `{operator}` has no effect. Use ["sh", "-c", "..."]')
    if not words or not words[0]:
        raise variant.error("command", 'each variant needs one, such as command = ["python3", "train.py"]')
    return tuple(words)


def _check_programs(variants: list[Table], commands: list[tuple[str, ...]], base: Path) -> tuple[str, ...]:
    """A variant may be meant for other machines, so it is an error only if none can start here."""
    problems = [
        variant.error("command", problem)
        for variant, command in zip(variants, commands, strict=True)
        if (problem := why_unrunnable(command, base))
    ]
    if len(problems) == len(variants):
        raise problems[0]
    return tuple(map(str, problems))


def _programs(top: Table, variants: list[Table], commands: list[tuple[str, ...]], flags: Needs) -> tuple[Program, ...]:
    """Flags win over the file. Those about GPUs leave CPU variants alone, unless there are no others."""
    timeout = top.get("timeout", needs.READERS["timeout"])
    stated = [
        {"timeout": timeout}
        | {key: variant.get(key, read) for key, read in needs.READERS.items() if key in variant.values}
        for variant in variants
    ]
    kinds = ["gpu" if needs.wants_gpu(own) else "cpu" for own in stated]
    programs: dict[str, Program] = {}
    for number, (variant, command, own, kind) in enumerate(zip(variants, commands, stated, kinds, strict=True), 1):
        spared = needs.GPU_KEYS if kind == "cpu" and "gpu" in kinds else ()
        merged = own | {key: value for key, value in flags.items() if key not in spared}
        usual = "gpu" if needs.wants_gpu(merged) else "cpu"
        name = variant.get("name", check_name) or (usual if kinds.count(kind) == 1 else f"{usual}-{number}")
        if name in programs:
            raise variant.error("name", f"another variant is called `{name}`. Give each its own name")
        try:
            programs[name] = Program(needs.variant(name, merged), command)
        except ValueError as error:
            raise variant.error("gpus", error) from None
    return tuple(programs.values())


def _outputs(top: Table) -> tuple[str, ...] | None:
    outputs = top.texts("outputs")
    for name in outputs:
        if not name or _is_outside(name):
            raise top.error("outputs", f"`{name}` is not inside the job's folder. Write a path such as result.json")
    return tuple(outputs) if "outputs" in top.values else None


def _axes(jobs: Table, base: Path, wanted: set[str]) -> list[sweep.Axis]:
    jobs.expect(_JOBS, _BELONGS)
    axes: list[sweep.Axis] = []
    if pattern := jobs.get("each_file", str):
        axes.append(_each_file(jobs, pattern, base))
    for grid in jobs.tables("grid"):
        for name, value in grid.values.items():
            try:
                choices = sweep.values(value) if isinstance(value, str) else grid.texts(name)
                axes.append(sweep.parameter(name, choices))
            except ValueError as error:
                raise grid.error(name, error) from None
    if table := jobs.get("table", str):
        if not os.path.isfile(base / table):
            raise jobs.error("table", no_such_file(table, base))
        axes.insert(0, read_table(jobs.path.parent / table, wanted - set(sweep.names_of(axes))))
    if not axes:
        raise jobs.error("jobs", "it names no jobs. Give a grid, a table or each_file, or remove it for a single job")
    return axes


def _each_file(jobs: Table, pattern: str, base: Path) -> sweep.Axis:
    paths = [name for name in _matches(pattern, base) if os.path.isfile(base / name)]
    if not paths:
        raise jobs.error("each_file", f"no file matches `{pattern}` (looked in {base}). Correct the pattern")
    names = [_name_in_slot(path) for path in paths]
    return [
        Draft(PurePath(name).name, {"file": name, "stem": PurePath(name).stem}, file=(name, base / path))
        for name, path in zip(names, paths, strict=True)
    ]


class _Files:
    """The files that go with every job, by their names in its folder."""

    def __init__(self, top: Table, base: Path) -> None:
        self.sources: dict[str, Path] = {}
        self.left_in_place: list[str] = []
        self._top = top
        self._base = base
        self._moved: dict[str, str] = {}

    def add(self, pattern: str) -> None:
        matches = _matches(pattern, self._base) if pattern else []
        if not matches:
            raise self._top.error("files", no_such_file(pattern, self._base))
        for match in matches:
            name, source = _name_in_slot(match), self._base / match
            if _is_outside(match) and not os.path.isabs(match):
                self._moved[match] = f"./{name}"
            for path in _files_under(source):
                inner = os.path.normpath(name / path.relative_to(source))
                if not self.sources.setdefault(inner, path).samefile(path):
                    raise self._top.error("files", f"two files would be `{inner}` in the job's folder. Rename one")

    def carry_scripts(self, command: tuple[str, ...]) -> tuple[str, ...]:
        """Add the scripts that the command names, and point it at where its files will be."""
        for script in Scripts(self._base).in_command(command):
            if os.path.isabs(script):
                self.left_in_place.append(script)
            else:
                self.add(script)
        return tuple(self._moved.get(word, word) for word in command)


def _matches(pattern: str, base: Path) -> list[str]:
    pattern = os.path.expanduser(pattern)
    if os.path.exists(base / pattern):
        return [pattern]
    return sorted(name for name in glob.glob(pattern, root_dir=base, recursive=True) if os.path.exists(base / name))


def _files_under(source: Path) -> list[Path]:
    """A folder's hidden entries, caches and stoker state are left out: they change, and would make every job new."""
    if not source.is_dir():
        return [source]
    found = []
    for root, folders, files in os.walk(source):
        is_state = "project.lock" in files
        folders[:] = [name for name in folders if not (is_state or name.startswith(".") or name == "__pycache__")]
        found += [Path(root, name) for name in files if not (is_state or name.startswith("."))]
    return [path for path in found if path.is_file()]


def _is_outside(name: str) -> bool:
    return os.path.isabs(name) or ".." in PurePath(name).parts


def _name_in_slot(path: str) -> str:
    name = PurePath(os.path.normpath(path)).name if _is_outside(path) else os.path.normpath(path)
    return "." if name in ("", "..") else name
