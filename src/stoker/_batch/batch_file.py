"""BATCH.toml."""

import itertools
import os
from dataclasses import replace
from pathlib import Path

from stoker._batch import native, needs, placeholders, plan_classes, policy, quantities
from stoker._batch.files import Files, is_outside
from stoker._batch.jobs import Jobs, read_jobs
from stoker._batch.names import batch_name, check_name
from stoker._batch.needs import Needs
from stoker._batch.plan import Plan
from stoker._batch.serving import Purpose, Serving
from stoker._batch.toml import Table
from stoker._batch.variants import Command, check_programs, programs, read_command
from stoker._input.problems import Problems

_TOP = ("name", "files", "outputs", "retries", "timeout", "variant", "jobs", *policy.KEYS, *plan_classes.TOP_KEYS)
_VARIANT = ("name", "command", *needs.READERS, "files", *native.KEYS, *plan_classes.VARIANT_KEYS)
_JOBS = ("grid", "table", "each_file")
_BELONGS = {
    **dict.fromkeys(plan_classes.PLAN_KEYS, "under [variant.plan]"),
    **dict.fromkeys(_VARIANT, "into a [[variant]]"),
    **dict.fromkeys(_JOBS, "under [jobs]"),
    **dict.fromkeys(_TOP, "to the top of the file, above the first [[variant]] or [jobs]"),
}


def from_file(path: Path, flags: Needs, *, served: bool = False) -> Plan:
    """Its jobs have the same keys whether it is served or not. Raises InputError."""
    problems = Problems()
    with problems.noting():
        plan = read_batch(Table.read(path, problems), flags, Purpose.SERVE if served else Purpose.RUN)
    problems.refuse()
    return replace(plan, warnings=tuple(map(str, problems.warnings)))


def read_batch(top: Table, flags: Needs, purpose: Purpose) -> Plan:
    """As much of it as can be read. It is fit to run only if no error has been noted."""
    top.expect(_TOP, _BELONGS)
    base, outputs = top.path.absolute().parent, _outputs(top)
    commands = {variant: read_command(variant) for variant in _variants(top)}
    used = placeholders.names_in(itertools.chain(*commands.values(), outputs or ()))
    jobs = _jobs(top, base, used, knows_all=all(commands.values()) and bool(commands))
    own = [top.path.absolute(), *jobs.tables]
    serving, files = Serving(top, commands, base, own, purpose), Files(base, own)
    for pattern in top.texts("files"):
        with top.blaming("files"):
            files.add(pattern)
    if jobs.whole:
        _check_placeholders(top, outputs or (), commands, jobs)
    in_slot = dict(commands)
    for variant, command in commands.items():
        if command and not serving.extras[variant].native:
            with variant.blaming("command"):
                in_slot[variant] = files.carry_scripts(command)
        _warn_left_behind(variant, in_slot[variant], files, {*(outputs or ()), *jobs.inputs}, serving)
    with top.blaming("files"):
        files.check_beside(jobs.inputs)
    wanted = serving.variants(files)
    if purpose is not Purpose.SERVE:
        plain = {variant: commands[variant] for variant in wanted if not serving.extras[variant].native}
        check_programs(plain, base, must_start=purpose is Purpose.RUN)
    chosen = programs(top, {variant: in_slot[variant] for variant in wanted}, flags, serving.on_gpus)
    return Plan(
        name=_name(top),
        programs=tuple(chosen.values()),
        commands=tuple(commands.values()),
        drafts=jobs.drafts,
        base=base,
        in_place=False,
        files=files.sources,
        inputs=jobs.inputs,
        scripts=(*files.left_in_place, *(os.path.relpath(path, base) for path in serving.native_files)),
        outputs=outputs,
        retries=top.get("retries", quantities.whole),
        policy=serving.policy,
        extras={program.variant.id: serving.extras[variant] for variant, program in chosen.items()},
        code=serving.functions.sources,
    )


def _check_placeholders(top: Table, outputs: tuple[str, ...], commands: dict[Table, Command], jobs: Jobs) -> None:
    for problem in placeholders.unknown_names(outputs, jobs.axes):
        top.error("outputs", problem)
    for variant, command in commands.items():
        for problem in placeholders.command_problems(command, jobs.axes):
            variant.error("command", problem)


def _warn_left_behind(variant: Table, command: Command, files: Files, expected: set[str], serving: Serving) -> None:
    app = serving.extras[variant].native
    for name in sorted(set(files.left_behind(command[1:])).difference(expected, app.files if app else ())):
        variant.warn("command", f"`{name}` is not in files, so no job will find it. If a job reads it, list it there")


def name_in_file(path: Path) -> str:
    top = Table.read(path, problems := Problems())
    top.expect(_TOP, _BELONGS)
    name = _name(top)
    problems.refuse()
    return name


def _name(top: Table) -> str:
    return top.get("name", check_name) or batch_name(top.path.stem)


def _variants(top: Table) -> list[Table]:
    variants = top.tables("variant")
    if not variants and top.whole:
        top.problems.error(top.path, 0, 'there is no way to run a job. Add [[variant]], and below it command = ["..."]')
    for variant in variants:
        variant.expect(_VARIANT, _BELONGS)
        top.whole &= variant.whole
    return variants


def _outputs(top: Table) -> tuple[str, ...] | None:
    outputs = top.texts("outputs")
    for name in outputs:
        if not name or is_outside(name):
            top.error("outputs", f"`{name}` is not inside the job's folder. Write a path such as result.json")
        elif ", " in name:
            top.warn("outputs", f"`{name}` is one name, so a job fails without such a file. For several, write a list")
    return tuple(outputs) if "outputs" in top.values else None


def _jobs(top: Table, base: Path, used: set[str], knows_all: bool) -> Jobs:
    section = top.table("jobs")
    if section is None:
        return Jobs(whole=top.whole)
    section.expect(_JOBS, _BELONGS)
    return read_jobs(section, base, used, knows_all)
