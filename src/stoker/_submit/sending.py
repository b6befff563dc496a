"""Submits a batch: builds it, signs it, sends the files that the project lacks, and publishes it in one step."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from stoker._batch.plan import Plan
from stoker._model.errors import InputError
from stoker._model.release import Blob
from stoker._release.building import Built, Content, build
from stoker._release.signing import files_of, with_signatures
from stoker._release.soundness import functions_of
from stoker._server.desk import Desk, keys
from stoker._server.desk import records as r
from stoker._submit import keyring
from stoker._submit.place import Counter, Place
from stoker._wire.signatures import sign
from stoker._wording.text import count, size

_MUCH_BYTES = 64 << 20


class Wishes(NamedTuple):
    key: Path | None = None
    priority: int | None = None
    restart: bool = False
    retry_failed: bool = False


class Voice(NamedTuple):
    note: Callable[[str], None]
    warn: Callable[[str], None]


def submit(place: Place, plan: Plan, wishes: Wishes, voice: Voice) -> r.Receipt:
    built = build(plan)
    if wishes.key and wishes.key.exists():
        keyring.read(wishes.key)  # before a project is made for nothing
    for warning in built.warnings:
        voice.warn(warning)
    with place.open(create=True) as desk:
        about = desk.about()
        _warn_of_dangers(desk, about, voice)
        if about.key:
            return _publish(desk, plan, built, keyring.existing(desk, about.key, wishes.key), wishes, voice)
        key = keyring.fresh(desk, about, wishes.key)
        voice.note(f"The project's signing key is {key.path}. Keep a copy: hosts accept no app without it.")
        try:
            return _publish(desk, plan, built, key, wishes, voice)
        except InputError:
            if wishes.key or not (theirs := desk.about().key) or theirs == key.public:
                raise
        key.path.unlink()
        key = keyring.existing(desk, theirs, None)
        voice.note(f"Another submission came first, so the signing key is {key.path} instead.")
        return _publish(desk, plan, built, key, wishes, voice)


def _publish(desk: Counter, plan: Plan, built: Built, key: keyring.Key, wishes: Wishes, voice: Voice) -> r.Receipt:
    md5s = {file.blob.md5 for file in files_of(built.release)}
    release = with_signatures(built.release, {md5: sign(key.private, md5) for md5 in md5s})
    by_digest = {blob.sha256: blob for blob in built.files}
    inputs = {job.key: by_digest[job.work.file.digest] for job in built.jobs if job.work.file}
    finished = set(desk.announce(r.Announcement(plan.name)).keys)
    needed = {blob for job, blob in inputs.items() if wishes.restart or job not in finished}
    _send(desk, _contents(built, plan, needed), voice)
    submission = r.Submission(
        batch=built.batch,
        release=release,
        key=key.public,
        jobs=len(built.jobs),
        inputs=tuple(dict.fromkeys(inputs.values())),
        priority=wishes.priority,
        restart=wishes.restart,
        retry_failed=wishes.retry_failed,
    )
    return desk.publish(submission, built.jobs)


def _warn_of_dangers(desk: Counter, about: r.About, voice: Voice) -> None:
    if isinstance(desk, Desk):
        if warning := keys.exposed_key(desk.layout, about.url):
            voice.warn(warning)
    elif desk.is_open_to_eavesdroppers:
        voice.warn(f"{desk.url} is not https, so whoever is on the way can read the token, and run code on the server")


def _contents(built: Built, plan: Plan, inputs: set[Blob]) -> dict[str, tuple[int, Content]]:
    """The size and content of each file, by its key."""
    for_hosts = inputs | {file.blob for file in files_of(built.release)}
    code = {function.source for function in functions_of(built.release)}
    contents = {f"in/{blob.sha256}": (blob.size, built.files[blob]) for blob in for_hosts}
    return contents | {f"code/{blob.sha256}": (blob.size, plan.code[blob]) for blob in code}


def _send(desk: Counter, contents: Mapping[str, tuple[int, Content]], voice: Voice) -> None:
    wanted = sorted(contents)
    pages = (r.FileKeys(wanted[start : start + r.PAGE]) for start in range(0, len(wanted), r.PAGE))
    lacking = {key for page in pages for key in desk.missing(page).keys}
    missing = {key: contents[key] for key in wanted if key in lacking}
    if (total := sum(size_bytes for size_bytes, _ in missing.values())) >= _MUCH_BYTES or len(missing) >= r.PAGE:
        voice.note(f"Sending {count(len(missing), 'file')}, {size(total)}.")
    for key, (_, content) in missing.items():
        if isinstance(content, Path):
            desk.upload(key, content)
            continue
        with tempfile.NamedTemporaryFile() as file:
            file.write(content)
            file.flush()
            desk.upload(key, Path(file.name))
