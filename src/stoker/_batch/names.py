"""Names of batches and jobs. They become folder names, so they hold nothing that a path or a shell would act on."""

import hashlib
import re

_UNSAFE = re.compile(r"[^\w=,+.@-]+")
_SAFE = re.compile(r"(?![.-])[\w=,+.@-]+")
_LONGEST_BYTES = 120


def safe_name(text: str) -> str:
    """The text itself if it will do. Otherwise a likeness of it, with a hash that keeps it apart from others."""
    if _SAFE.fullmatch(text) and len(text.encode()) <= _LONGEST_BYTES:
        return text
    short = _UNSAFE.sub("_", text).lstrip(".-").encode()[: _LONGEST_BYTES - 7].decode(errors="ignore")
    return f"{short}_{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}"


def is_job_name(name: str) -> bool:
    """Whether it is a safe name, or a repeat of one."""
    first = re.sub(r"~[0-9]{1,9}\Z", "", name)
    return safe_name(first) == first


def batch_name(text: str) -> str:
    """A name for a batch whose user chose none."""
    return safe_name(_UNSAFE.sub("-", text).strip(".-") or "batch")


def check_name(name: str) -> str:
    """Raises ValueError unless the user's own choice of name will do."""
    if not re.fullmatch(r"(?!\.)[^/\x00-\x1f\x7f\ud800-\udfff]+", name) or len(name.encode()) > _LONGEST_BYTES:
        raise ValueError(f"it becomes the name of a folder, so write one such as `{batch_name(name)}`")
    return name
