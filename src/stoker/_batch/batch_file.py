"""BATCH.toml."""

import itertools
from pathlib import Path

from stoker._batch import needs, placeholders, quantities, sweep
from stoker._batch.files import Files, is_outside
from stoker._batch.jobs import Jobs, read_jobs
from stoker._batch.names import batch_name, check_name
from stoker._batch.needs import Needs
from stoker._batch.plan import Plan
from stoker._batch.toml import Table
from stoker._batch.variants import check_runnable, programs, read_command
from stoker._model.errors import InputError

_TOP = ("name", "files", "outputs", "retries", "timeout", "variant", "jobs")
_VARIANT = ("name", "command", *needs.READERS)
_JOBS = ("grid", "table", "each_file")
_BELONGS = {
    **dict.fromkeys(_VARIANT, "into a [[variant]]"),
    **dict.fromkeys(_JOBS, "under [jobs]"),
    **dict.fromkeys(_TOP, "to the top of the file, above the first [[variant]] or [jobs]"),
}


def from_file(path: Path, flags: Needs) -> Plan:
    top, base = _top(path), path.absolute().parent
    variants, outputs = _variants(top), _outputs(top)
    commands = tuple(map(read_command, variants))
    jobs = _jobs(top, base, placeholders.names_in(itertools.chain(*commands, outputs or ())))
    with top.blaming("jobs"):
        drafts = sweep.combine(jobs.axes)
    with top.blaming("outputs"):
        placeholders.check_names(outputs or (), jobs.axes)
    files = Files(base, own=[path.absolute(), *jobs.tables])
    with top.blaming("files"):
        for pattern in top.texts("files"):
            files.add(pattern)
    warnings, in_slot = list(jobs.warnings), []
    for variant, command in zip(variants, commands, strict=True):
        with variant.blaming("command"):
            placeholders.check_command(command, jobs.axes)
            in_slot.append(files.carry_scripts(command))
        for name in sorted(set(files.left_behind(in_slot[-1][1:])).difference(outputs or (), jobs.inputs)):
            warnings.append(str(variant.error("command", f"if the job reads `{name}`, list it in files")))
    with top.blaming("files"):
        files.check_beside(jobs.inputs)
    warnings += check_runnable(variants, commands, base)
    return Plan(
        name=_name(top),
        programs=programs(top, variants, in_slot, flags),
        commands=commands,
        drafts=drafts,
        base=base,
        in_place=False,
        files=files.sources,
        inputs=jobs.inputs,
        scripts=tuple(files.left_in_place),
        outputs=outputs,
        retries=top.get("retries", quantities.whole) or 0,
        warnings=tuple(warnings),
    )


def name_in_file(path: Path) -> str:
    return _name(_top(path))


def _top(path: Path) -> Table:
    top = Table.read(path)
    top.expect(_TOP, _BELONGS)
    return top


def _name(top: Table) -> str:
    return top.get("name", check_name) or batch_name(top.path.stem)


def _variants(top: Table) -> list[Table]:
    variants = top.tables("variant")
    if not variants:
        raise InputError(f'{top.path}: there is no way to run a job. Add [[variant]], and below it command = ["..."]')
    for variant in variants:
        variant.expect(_VARIANT, _BELONGS)
    return variants


def _outputs(top: Table) -> tuple[str, ...] | None:
    outputs = top.texts("outputs")
    for name in outputs:
        if not name or is_outside(name):
            raise top.error("outputs", f"`{name}` is not inside the job's folder. Write a path such as result.json")
    return tuple(outputs) if "outputs" in top.values else None


def _jobs(top: Table, base: Path, used: set[str]) -> Jobs:
    section = top.table("jobs")
    if section is None:
        return Jobs()
    section.expect(_JOBS, _BELONGS)
    return read_jobs(section, base, used)
