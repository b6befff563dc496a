"""Stored content, known by its hashes. These are stored as JSON, so they are part of the format."""

from msgspec import Struct


class Blob(Struct, frozen=True):
    sha256: str
    md5: str
    size: int


class Function(Struct, frozen=True, tag=True):
    """The submitter's Python code, which runs on the server and goes to no host."""

    name: str  # as module:function
    source: Blob
