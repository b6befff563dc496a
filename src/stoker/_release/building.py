"""Turns a batch as it was read into what a project serves. The same batch gives the same release, still unsigned."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from stoker._batch.plan import Extras, Native, Plan
from stoker._dispatch import misreading, plan_class_for
from stoker._model.batch import Batch, NewJob, Program
from stoker._model.errors import InputError
from stoker._model.plans import PlanClass
from stoker._model.release import Blob, Release, Shipped, Version
from stoker._release import launched
from stoker._release.api_versions import detect_api_version, python_program, served_api_version
from stoker._release.launched import Source
from stoker._release.sheets import check_job
from stoker._release.soundness import check_release
from stoker._store.blobs import CHUNK_BYTES, describe
from stoker._system.files import LARGE_FILE_BYTES

Content = Path | bytes


class Built(NamedTuple):
    batch: Batch
    release: Release
    jobs: list[NewJob]
    files: dict[Blob, Content]  # of its versions and its jobs
    warnings: list[str]


class _Files:
    """Reads each file once."""

    def __init__(self) -> None:
        self.blobs: dict[Content, Blob] = {}

    def blob(self, content: Content) -> Blob:
        if content not in self.blobs:
            self.blobs[content] = blob_of(content)
        return self.blobs[content]

    def shipped(self, source: Source) -> Shipped:
        runnable = source.main or (isinstance(source.content, Path) and os.access(source.content, os.X_OK))
        blob = self.blob(source.content)
        return Shipped(name=source.name, blob=blob, copy=source.copy, executable=runnable, main=source.main)


def blob_of(content: Content) -> Blob:
    if isinstance(content, bytes):
        return describe("", [content], None)
    try:
        with content.open("rb") as file:
            return describe("", iter(lambda: file.read(CHUNK_BYTES), b""), None)
    except OSError as error:
        raise InputError(f"{content}: {error.strerror}") from None


def build(plan: Plan) -> Built:
    """Raises InputError."""
    files, warnings = _Files(), list(plan.warnings)
    batch, drafts = plan.resolve(lambda path, _: files.blob(path.absolute()).sha256, plan.base)
    jobs = list(drafts)
    extras = {program: plan.extras.get(program.variant.id, Extras()) for program in batch.programs}
    is_launched = not any(each.native for each in extras.values())
    if is_launched:
        shape = launched.shape_of(job.work for job in jobs)
        warnings += launched.check_launchable(batch, shape)
        platforms = launched.platforms_of(batch)
    versions: list[Version] = []
    for program, own in extras.items():
        if own.native:
            forms = _native(batch, program, own.native, own.where, warnings)
        else:
            forms = _launched(batch, program, shape, platforms[program])
        classes = _classes(program, own, warnings)
        versions += _versions(program, forms, classes, files)
    release = Release(
        launched=is_launched,
        versions=tuple(versions),
        policy=plan.policy if plan.retries is None else replace(plan.policy, retries=plan.retries),
        outputs=() if is_launched else _literal_outputs(batch, next(iter(extras.values())).where),
    )
    check_release(batch, release)
    for job in jobs:
        check_job(release, job.work, job.name)
    return Built(batch, release, jobs, {blob: content for content, blob in files.blobs.items()}, warnings)


class _Form(NamedTuple):
    """A variant as one platform gets it."""

    platform: str
    sources: list[Source]
    api_version: str | None
    arguments: tuple[str, ...] = ()


def _launched(batch: Batch, program: Program, shape: launched.Shape, platforms: tuple[str, ...]) -> list[_Form]:
    return [
        _Form(platform, launched.launcher_files(batch, program, shape, platform), launched.API_VERSION)
        for platform in platforms
    ]


def _native(batch: Batch, program: Program, app: Native, where: str, warnings: list[str]) -> list[_Form]:
    path = app.files[app.program]
    api_version = app.api_version or detect_api_version(path)
    if api_version is None:
        warnings.append(
            f"{where}`{app.program}` does not say which BOINC library it was built with, so clients will take it for"
            ' one before 6.0, and on Unix it may then fail to attach to them. State it, as in api_version = "7.20.5"'
        )
    sources = {
        file.name: Source(file.name, Path(file.source), copy=file.size < LARGE_FILE_BYTES) for file in batch.files
    }
    sources |= {name: Source(name, source, copy=True) for name, source in sorted(app.files.items())}
    sources[app.program] = Source(app.program, python_program(path) or path, main=True)
    served_as = served_api_version(api_version, app.device_argument)
    return [_Form(platform, list(sources.values()), served_as, program.command[1:]) for platform in app.platforms]


def _classes(program: Program, extras: Extras, warnings: list[str]) -> tuple[PlanClass, ...]:
    try:
        classes = plan_class_for(program.variant, extras.plan_class)
    except ValueError as error:
        raise InputError(f"{extras.where}variant {program.variant.id}: {error}") from None
    warnings += [extras.where + words for words in map(misreading, classes) if words]
    return classes


def _versions(program: Program, forms: list[_Form], classes: tuple[PlanClass, ...], files: _Files) -> Iterator[Version]:
    for form in forms:
        shipped = tuple(map(files.shipped, form.sources))
        for plan_class in classes:
            yield Version(
                variant=program.variant.id,
                platform=form.platform,
                plan_class=plan_class,
                files=shipped,
                api_version=form.api_version,
                arguments=form.arguments,
                time_limit_s=program.variant.time_limit_s,
            )


def _literal_outputs(batch: Batch, where: str) -> tuple[str, ...]:
    if batch.outputs is None:
        raise InputError(f'{where}a native app must name its output files. Add outputs = ["..."] at the top')
    if pattern := next((name for name in batch.outputs if glob.has_magic(name) or name.endswith("/")), None):
        raise InputError(f"{where}a native app cannot have a pattern or a folder in outputs. Write out `{pattern}`")
    return batch.outputs
