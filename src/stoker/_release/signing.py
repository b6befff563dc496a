"""Signatures on the files of a release."""

import hashlib
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from stoker._model.release import Release, Shipped


def files_of(release: Release) -> Iterator[Shipped]:
    return (file for version in release.versions for file in version.files)


def with_signatures(release: Release, by_md5: Mapping[str, str]) -> Release:
    versions = tuple(
        replace(version, files=tuple(replace(file, signature=by_md5[file.blob.md5]) for file in version.files))
        for version in release.versions
    )
    return replace(release, versions=versions)


def fingerprint(public_key: str) -> str:
    """A key's name, for people and for its file."""
    return hashlib.sha256("".join(public_key.split()).encode()).hexdigest()[:16]
