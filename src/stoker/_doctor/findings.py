"""What a check came to. `--json` prints these records as they are, so their fields are public."""

from enum import StrEnum

from msgspec import Struct


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


class Finding(Struct, frozen=True):
    check: str
    status: Verdict
    text: str
    mend: str = ""


def ok(check: str, text: str) -> Finding:
    return Finding(check, Verdict.OK, text)


def warning(check: str, text: str, mend: str) -> Finding:
    return Finding(check, Verdict.WARNING, text, mend)


def failed(check: str, text: str, mend: str) -> Finding:
    return Finding(check, Verdict.FAILED, text, mend)
