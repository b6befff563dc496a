"""`stoker plan`"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stoker._cli.common import dir_option, json_option, say, say_json, say_table
from stoker._cli.examples import Group
from stoker._model.errors import InputError

if TYPE_CHECKING:
    from stoker._dispatch import Hook
    from stoker._dispatch.trial import Answer
    from stoker._model.blobs import Blob, Function
    from stoker._model.hosts import WorkRequest
    from stoker._model.plans import PlanClass, Usage
    from stoker._model.refusals import Reason
    from stoker._model.release import Release

    Found = tuple[str, Release, Callable[[Blob], bytes]]  # with the batch's name, and the reader of its code


@click.group(cls=Group, epilog="stoker plan match sched_request.xml BATCH.toml")
def plan() -> None:
    """See which hosts get which versions of a batch."""


@plan.command(
    epilog="stoker plan match sched_request.xml BATCH.toml\nstoker plan match request.http sweep --dir project"
)
@click.argument("request", type=click.Path(path_type=Path, exists=True, dir_okay=False))
@click.argument("batch")
@dir_option
@json_option
def match(request: Path, batch: str, folder: Path, as_json: bool) -> None:
    """Say whether a host would get each version, and why not.

    REQUEST is a saved scheduler request. BATCH is a batch file, or the name of a batch that has been submitted. The
    exit status is 1 if the host would get none.
    """
    from stoker._dispatch import Offer
    from stoker._dispatch.trial import try_versions

    asked = _read_request(request)
    is_file = batch.lower().endswith(".toml") or Path(batch).is_file()
    name, release, code = _from_file(Path(batch)) if is_file else _from_project(batch, folder)
    offers = [
        Offer(id=number, version=version, hook=_loaded(version.plan_class.hook, code))
        for number, version in enumerate(release.versions)
    ]
    answers = list(try_versions(name, release.policy, offers, asked))
    if as_json:
        say_json([_as_json(answer) for answer in answers])
    else:
        say_table([("VARIANT", "PLAN CLASS", "PLATFORM", "GETS IT"), *map(_as_row, answers)])
    sys.exit(0 if any(answer.usage for answer in answers) else 1)


@plan.command("import", epilog="stoker plan import plan_class_spec.xml")
@click.argument("spec", type=click.Path(path_type=Path))
@json_option
def import_(spec: Path, as_json: bool) -> None:
    """Print the classes of a plan_class_spec.xml as tables for a batch file."""
    from stoker._batch.plan_classes_xml import read_spec
    from stoker._dispatch import misreading

    classes, warnings = read_spec(spec)
    for warning in (*warnings, *filter(None, map(misreading, classes.values()))):
        say(f"Warning: {warning}", err=True)
    _say_classes(classes.values(), as_json)


@plan.command("list", epilog="stoker plan list")
@json_option
def list_(as_json: bool) -> None:
    """Print the built-in classes, which a variant names in `plan_class`."""
    from stoker._batch.plan_classes_stock import BUILT_IN

    _say_classes(BUILT_IN.values(), as_json)


def _say_classes(classes: Iterable[PlanClass], as_json: bool) -> None:
    from stoker._batch.plan_classes import as_toml

    if as_json:
        say_json(list(classes))
    else:
        say("\n".join(map(as_toml, classes)).rstrip())


def _read_request(path: Path) -> WorkRequest:
    from stoker._abi.markup import MarkupError
    from stoker._input.text import LARGEST_BYTES
    from stoker._wire.blocks import read_root
    from stoker._wire.facts import work_request

    with path.open("rb") as file:
        body = file.read(LARGEST_BYTES)
    try:
        return work_request(read_root(body, "scheduler_request"))
    except MarkupError as error:
        raise InputError(f"{path}:{error.line}: {error.problem}. Name a whole sched_request file") from None


def _from_file(path: Path) -> Found:
    from stoker._batch.batch_file import from_file
    from stoker._release.building import build

    read = from_file(path, {}, served=True)
    built = build(read)
    for warning in built.warnings:
        say(f"Warning: {warning}", err=True)
    return built.batch.name, built.release, lambda blob: read.code[blob].read_bytes()


def _from_project(name: str, folder: Path) -> Found:
    from stoker._local.history import find_batch
    from stoker._store import Layout, Project, Site, served

    with Project.open(layout := Layout(folder)) as project:
        batch = find_batch(project, name)
    site = Site.open(layout)
    with site.connect() as db:
        if (newest := served.newest_release(db, batch.id)) is None:
            raise InputError(f"Batch {name} has been run, but not submitted. Name its batch file instead.")
    return name, newest[1], lambda blob: b"".join(site.blobs.read(f"code/{blob.sha256}"))


def _loaded(function: Function | None, code: Callable[[Blob], bytes]) -> Hook | None:
    """It is loaded when it is called, so that an error in its module is a refusal, as on the server."""
    from stoker._server.judging.code import load

    if function is None:
        return None
    return lambda host, usage: load(function.name, code(function.source))(host, usage)


def _why(reason: Reason) -> str:
    from stoker._model.refusals import HookFailed
    from stoker._wording.refusals import explain

    return f"{reason.hook} failed: {reason.error}" if isinstance(reason, HookFailed) else explain(reason)


def _takes(usage: Usage) -> str:
    from stoker._wording import refusals, text

    parts = [
        usage.gpus and f"{usage.gpus:g} {refusals.resource(usage.resource)}",
        f"{usage.cpus:g} CPU",
        usage.vram_bytes and f"{text.size(usage.vram_bytes)} of GPU memory",
        usage.ram_bytes and f"{text.size(usage.ram_bytes)} of memory",
    ]
    return f"{text.listing([part for part in parts if part])}, rated at {refusals.flops(usage.flops)}"


def _as_row(answer: Answer) -> tuple[str, ...]:
    why = "; ".join(map(_why, answer.reasons))
    said = (
        f"yes: {_takes(answer.usage)}" + (f". Not on every card: {why}" if why else "")
        if answer.usage
        else f"no: {why}"
    )
    return answer.variant or "-", answer.plan_class or "-", answer.platform or "-", said


def _as_json(answer: Answer) -> dict[str, Any]:
    from msgspec.structs import asdict

    usage = answer.usage and asdict(answer.usage)
    return asdict(answer) | {"usage": usage, "reasons": list(map(_why, answer.reasons))}
