"""BATCH.toml."""

import itertools
import os
from pathlib import Path

from stoker._batch import native, needs, placeholders, plan_classes, policy, quantities, sweep
from stoker._batch.files import Files, is_outside
from stoker._batch.jobs import Jobs, read_jobs
from stoker._batch.names import batch_name, check_name
from stoker._batch.needs import Needs
from stoker._batch.plan import Plan
from stoker._batch.serving import Serving
from stoker._batch.toml import Table
from stoker._batch.variants import Command, programs, read_command, why_not_here
from stoker._model.errors import InputError

_TOP = ("name", "files", "outputs", "retries", "timeout", "variant", "jobs", *policy.KEYS, *plan_classes.TOP_KEYS)
_VARIANT = ("name", "command", *needs.READERS, "files", *native.KEYS, *plan_classes.VARIANT_KEYS)
_JOBS = ("grid", "table", "each_file")
_BELONGS = {
    **dict.fromkeys(_VARIANT, "into a [[variant]]"),
    **dict.fromkeys(_JOBS, "under [jobs]"),
    **dict.fromkeys(_TOP, "to the top of the file, above the first [[variant]] or [jobs]"),
}


def from_file(path: Path, flags: Needs, *, served: bool = False) -> Plan:
    """Its jobs have the same keys whether it is served or not."""
    top, base = _top(path), path.absolute().parent
    variants, outputs = _variants(top), _outputs(top)
    commands = dict(zip(variants, map(read_command, variants), strict=True))
    jobs = _jobs(top, base, placeholders.names_in(itertools.chain(*commands.values(), outputs or ())))
    with top.blaming("jobs"):
        drafts = sweep.combine(jobs.axes)
    with top.blaming("outputs"):
        placeholders.check_names(outputs or (), jobs.axes)
    own = [path.absolute(), *jobs.tables]
    serving, files = Serving(top, commands, base, own, served), Files(base, own)
    with top.blaming("files"):
        for pattern in top.texts("files"):
            files.add(pattern)
    warnings, in_slot = list(jobs.warnings), {}
    for variant, command in commands.items():
        with variant.blaming("command"):
            placeholders.check_command(command, jobs.axes)
            in_slot[variant] = command if serving.extras[variant].native else files.carry_scripts(command)
        warnings += _left_behind(variant, in_slot[variant], files, {*(outputs or ()), *jobs.inputs}, serving)
    with top.blaming("files"):
        files.check_beside(jobs.inputs)
    used = serving.variants(files)
    if not served:
        warnings += why_not_here({variant: commands[variant] for variant in used}, base)
    chosen = programs(top, {variant: in_slot[variant] for variant in used}, flags, serving.on_gpus)
    return Plan(
        name=_name(top),
        programs=tuple(chosen.values()),
        commands=tuple(commands.values()),
        drafts=drafts,
        base=base,
        in_place=False,
        files=files.sources,
        inputs=jobs.inputs,
        scripts=(*files.left_in_place, *(os.path.relpath(path, base) for path in serving.native_files)),
        outputs=outputs,
        retries=top.get("retries", quantities.whole),
        warnings=(*warnings, *serving.warnings),
        policy=serving.policy,
        extras={program.variant.id: serving.extras[variant] for variant, program in chosen.items()},
        code=serving.functions.sources,
    )


def _left_behind(variant: Table, command: Command, files: Files, expected: set[str], serving: Serving) -> list[str]:
    app = serving.extras[variant].native
    names = set(files.left_behind(command[1:])).difference(expected, app.files if app else ())
    return [str(variant.error("command", f"if the job reads `{name}`, list it in files")) for name in sorted(names)]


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
