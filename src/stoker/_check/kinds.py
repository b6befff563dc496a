"""What kind of file it is: by the name that BOINC gives it, or else by what it holds."""

import enum
import os
import re
import shutil
import stat
from pathlib import Path

from stoker._abi import markup
from stoker._input import text
from stoker._input.hints import closest
from stoker._input.problems import refusal

_HEAD_BYTES = 64 << 10


class Kind(enum.StrEnum):
    BATCH = enum.auto()
    PLAN_TABLES = enum.auto()
    TABLE = enum.auto()
    COMMANDS = enum.auto()
    CC_CONFIG = enum.auto()
    APP_CONFIG = enum.auto()
    APP_INFO = enum.auto()
    GLOBAL_PREFS = enum.auto()
    GLOBAL_PREFS_OVERRIDE = enum.auto()
    PLAN_CLASS_SPEC = enum.auto()
    INPUT_TEMPLATE = enum.auto()
    OUTPUT_TEMPLATE = enum.auto()
    JOB = enum.auto()
    ACCOUNT = enum.auto()
    CLIENT_STATE = enum.auto()
    COPROC_INFO = enum.auto()
    INIT_DATA = enum.auto()
    SCHED_REQUEST = enum.auto()
    SCHED_REPLY = enum.auto()


ROOTS = {
    "cc_config": Kind.CC_CONFIG,
    "app_config": Kind.APP_CONFIG,
    "app_info": Kind.APP_INFO,
    "global_preferences": Kind.GLOBAL_PREFS_OVERRIDE,
    "plan_classes": Kind.PLAN_CLASS_SPEC,
    "input_template": Kind.INPUT_TEMPLATE,
    "output_template": Kind.OUTPUT_TEMPLATE,
    "job_desc": Kind.JOB,
    "account": Kind.ACCOUNT,
    "client_state": Kind.CLIENT_STATE,
    "coprocs": Kind.COPROC_INFO,
    "app_init_data": Kind.INIT_DATA,
    "scheduler_request": Kind.SCHED_REQUEST,
    "scheduler_reply": Kind.SCHED_REPLY,
}
# For a file that has no root. The first that it holds decides.
_TELLING_TAGS = {
    "outfile_0": Kind.OUTPUT_TEMPLATE,
    "result": Kind.OUTPUT_TEMPLATE,
    "workunit": Kind.INPUT_TEMPLATE,
    "main_program": Kind.APP_INFO,
    "file_info": Kind.INPUT_TEMPLATE,
    "app": Kind.APP_CONFIG,
    "app_version": Kind.APP_CONFIG,
    "plan_class": Kind.PLAN_CLASS_SPEC,
    "options": Kind.CC_CONFIG,
    "log_flags": Kind.CC_CONFIG,
}
# Projects call other files job.xml too.
NAMES: dict[str, Kind] = {f"{kind}.xml": kind for kind in (*ROOTS.values(), Kind.GLOBAL_PREFS) if kind is not Kind.JOB}
PLAN_HEADER = r"(?im)^[ \t]*\[[ \t]*variant\.plan[ \t]*\]"
_VARIANT = r"(?im)^[ \t]*(\[\[?[ \t]*vari[ae]nts?[ \t]*\]|variant[ \t]*=[ \t]*\[)"


def kind_of(path: Path) -> Kind:
    """Raises Refusal."""
    head, suffix = head_of(path), path.suffix.lower()
    if kind := NAMES.get(path.name.lower()):
        return kind
    if not head.strip() and suffix == ".xml":
        raise refusal(path, 1, "the file is empty. Fill it in again, or remove it")
    if suffix in (".csv", ".tsv"):
        return Kind.TABLE
    if suffix == ".xml" or re.match(r"\s*<[!?]|\s*<\w+[^<>\n]*>\s*<", head):
        if kind := markup_kind(path.name, head):
            return kind
        raise refusal(path, 1, "this is none of the BOINC files that stoker knows. Check the name of its first tag")
    if re.search(PLAN_HEADER, head) and not is_batch(head):
        return Kind.PLAN_TABLES
    if suffix == ".toml" or is_batch(head):
        return Kind.BATCH
    return Kind.TABLE if suffix != ".sh" and _is_table(head) else Kind.COMMANDS


def head_of(path: Path) -> str:
    """Raises Refusal."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise refusal(path, 1, "this is a pipe or a device, not a file. Name a file")
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise refusal(path, 1, f"it cannot be opened ({error.strerror}). Check its permissions") from None
    return (text.decode_markup(head) or markup.decode(head)).lstrip("\ufeff")


def is_batch(head: str) -> bool:
    return re.search(_VARIANT, head) is not None


def markup_kind(name: str, head: str, *, guess: bool = True) -> Kind | None:
    document = markup.parse(head, any_case=True)
    top = [element.tag for element in document.children]
    root = next((tag for tag in top if tag in ROOTS), None)
    if root is None and guess and top and top[0] not in _TELLING_TAGS:
        root = closest(top[0], ROOTS)
    if root == "global_preferences" and "override" not in name.lower() and re.search("<(venue|source_project)", head):
        return Kind.GLOBAL_PREFS
    is_template = "file_info" in top or "workunit" in top
    if root or not (guess or is_template):
        return ROOTS.get(root or "")
    tags = set(re.findall(r"<(\w+)", head.lower()))
    return next((kind for tag, kind in _TELLING_TAGS.items() if tag in tags), None)


def _is_table(head: str) -> bool:
    """Rows that are equally wide, and that do not start with a program."""
    rows = [line for line in head.split("\n")[:200] if line.strip() and line.lstrip()[0] != "#"]
    programs = [re.split(r"[\s;]", row.strip(), maxsplit=1)[0][:255].replace("\0", "") for row in rows]
    if len(rows) < 2 or 2 * sum(bool(shutil.which(word)) or os.path.isfile(word) for word in programs) >= len(rows):
        return False
    named = [(mark, row) for mark in ",;\t" for row in rows[:21] if re.fullmatch(rf'[\w" -]+({mark}[\w" -]*)+', row)]
    return any(2 * sum(row.count(mark) == header.count(mark) for row in rows) > len(rows) for mark, header in named)
