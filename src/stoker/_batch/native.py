"""Variants that are native BOINC apps: a client starts the program itself, on the platform that it was built for."""

import os
import re
from pathlib import Path, PurePath

from stoker._batch import quantities
from stoker._batch.files import Files
from stoker._batch.plan import Native
from stoker._batch.toml import Table
from stoker._input.hints import closest, no_such_file

KEYS = ("platform", "api_version", "device_argument")

_PLATFORMS = (
    *("x86_64-pc-linux-gnu", "i686-pc-linux-gnu", "aarch64-unknown-linux-gnu", "arm-unknown-linux-gnueabihf"),
    *("x86_64-pc-linux-musl", "powerpc64le-unknown-linux-gnu", "riscv64-unknown-linux-gnu", "x86_64-pc-freebsd"),
    *("windows_x86_64", "windows_intelx86", "windows_arm64", "x86_64-apple-darwin", "arm64-apple-darwin"),
    *("aarch64-android-linux-gnu", "arm-android-linux-gnu", "x86_64-android-linux-gnu", "x86-android-linux-gnu"),
)


def read_native(variant: Table, command: tuple[str, ...], files: Files, must_exist: bool) -> Native | None:
    """`files` is empty, and takes the variant's own. Those in the program's folder go into the top of the task's."""
    if "platform" not in variant.values:
        for key in filter(variant.values.__contains__, ("files", *KEYS)):
            mend = "move it to the top of the file" if key == "files" else "leave it out"
            variant.error(key, f"only a native BOINC app has it here. Give the variant a platform, or {mend}")
        return None
    program, own = next(iter(command), ""), {}
    path = files.base / os.path.expanduser(program)
    if os.path.isfile(path):
        with variant.blaming("command"):
            files.add(program)
    elif program:
        words = f"with a platform, the program is sent to hosts, but {no_such_file(program, files.base)}"
        (variant.error if must_exist else variant.warn)("command", words)
    for pattern in variant.texts("files"):
        with variant.blaming("files"):
            files.add(pattern)
    with variant.blaming("files"):
        own = _beside(path, files.sources)
    return Native(
        _platforms(variant),
        path.name,
        own,
        variant.get("api_version", _api_version),
        variant.get("device_argument", quantities.flag) or False,
    )


def _beside(program: Path, sources: dict[str, Path]) -> dict[str, Path]:
    folder, own = os.path.normpath(program.parent), dict[str, Path]()
    for name, source in sources.items():
        if (path := PurePath(os.path.normpath(source))).is_relative_to(folder):
            name = str(path.relative_to(folder))
        if not own.setdefault(name, source).samefile(source):
            raise ValueError(f"{own[name]} and {source} would both be `{name}` in the job's folder. Rename one")
    return own


def _platforms(variant: Table) -> tuple[str, ...]:
    platforms = tuple(dict.fromkeys(text.strip().lower() for text in variant.texts("platform")))
    for platform in platforms or ("",):
        if not re.fullmatch(r"[\w.+-]{1,63}", platform, re.ASCII) or platform == "anonymous":
            variant.error("platform", f"`{platform}` will not do; write one such as {_PLATFORMS[0]}")
        elif platform not in _PLATFORMS:
            near = closest(platform, _PLATFORMS) or next((each for each in _PLATFORMS if platform in each), None)
            words = f"only clients that call themselves `{platform}` will get it, and the usual ones do not"
            variant.warn("platform", words + (f"; did you mean `{near}`?" if near else ". Check its spelling"))
    return platforms


def _api_version(text: str) -> str:
    if not (match := re.fullmatch(r"[0-9]{1,3}\.[0-9]{1,3}(\.[0-9]{1,4})?", text := text.strip())):
        raise ValueError('write the version of the BOINC library that it was built with, such as "7.20.5"')
    return text if match[1] else f"{text}.0"
