"""The names that hosts are given. A task's holds its id, and a file's holds the hash of its bytes."""

import functools
import hmac
import re

_UNSAFE = re.compile(r"[^A-Za-z0-9.-]+|\.{2,}")
_NUMBERED = re.compile(r"(.+)_(0|[1-9][0-9]{0,17})")
_LONGEST_PART = 60


def task_name(batch: str, job: int, task: int) -> str:
    return f"{_plain(batch).lstrip('.-')}_{job}_{task}"


def output_name(secret: str, task: str, number: int) -> str:
    """It cannot be guessed, since whoever knows it may ask for the file's size."""
    return f"{task}_r{_seal(secret, task)[:16]}_{number}"


def split_output(name: str) -> tuple[str, int]:
    """The task's name and the output's number, if it is an output's name."""
    stem, number = split_number(name) or ("", 0)
    return stem.rpartition("_")[0], number


def split_number(name: str) -> tuple[str, int] | None:
    """The number at the end of a name, such as a task's id."""
    match = _NUMBERED.fullmatch(name)
    return (match[1], int(match[2])) if match else None


def file_name(role: str, sha256: str, name: str) -> str:
    """A host keeps one set of flags for a name, so the same bytes have another in each role. The suffix is kept."""
    return f"{role}_{sha256[:24]}_{_plain(name.rpartition('/')[2]).rstrip('.')}"


def upload_token(secret: str, name: str, max_bytes: int) -> str:
    """Laid out as a signature is. A client echoes it with other white space."""
    return _seal(secret, f"{name} {max_bytes}") + "\n."


def is_token(secret: str, name: str, max_bytes: int, shown: str) -> bool:
    ours, theirs = ("".join(each.split()).rstrip(".") for each in (upload_token(secret, name, max_bytes), shown))
    return hmac.compare_digest(ours.encode(), theirs.encode(errors="replace"))


def _seal(secret: str, text: str) -> str:
    seal = _keyed(secret).copy()
    seal.update(text.encode())
    return seal.hexdigest()


@functools.lru_cache(maxsize=1)
def _keyed(secret: str) -> hmac.HMAC:
    return hmac.new(secret.encode(), digestmod="sha256")


@functools.lru_cache(maxsize=1024)
def _plain(text: str) -> str:
    return _UNSAFE.sub("_", text)[-_LONGEST_PART:]
