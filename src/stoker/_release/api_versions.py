"""How a native app's program is served."""

from pathlib import Path


def detect_api_version(path: Path) -> str | None:
    raise NotImplementedError


def served_api_version(detected: str | None, device_argument: bool) -> str | None:
    raise NotImplementedError


def python_program(path: Path) -> bytes | None:
    """If `path` is a Python script that imports `stoker.app`: the main program to serve in its place."""
    raise NotImplementedError
