"""Gets and sets the user's files. A new file with an error is refused, and a good one waits to be read again.

Tools edit what they get and send it back. So they get what the file says, and not the settings in force, which include
the command line's.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from stoker._abi.markup import Element, parse
from stoker._client.rpc.reports import venue
from stoker._client.rpc.saving import save
from stoker._client.rpc.session import Session
from stoker._client.rpc.text import SUCCESS, rewritten
from stoker._model.errors import InputError
from stoker._settings import (
    Reading,
    card_uses_markup,
    options_markup,
    prefs_markup,
    read_app_config,
    read_cc_config,
    read_prefs,
    with_own_options,
)
from stoker._settings.shapes import APP_CONFIG, CC_CONFIG, OVERRIDE, PREFS
from stoker._system.files import write_whole

T = TypeVar("T")


def get_config(session: Session, _: Element) -> str:
    return options_markup(read_cc_config(session.context.folder.root / CC_CONFIG).best)


def set_config(session: Session, request: Element) -> str:
    path, text = session.context.folder.root / CC_CONFIG, request.raw.strip()
    with _changing(session, path):
        edited = _sound(read_cc_config(path, text))
        _keep_if_unsound(session, path, old := read_cc_config(path))
        whole = with_own_options(edited, old.best) if text else edited
        _store(path, text if whole == edited else options_markup(whole))
    return SUCCESS


def get_app_config(session: Session, request: Element) -> str:
    return _get(session.project(request.get("url")).folder / APP_CONFIG, "app_config")


def set_app_config(session: Session, request: Element) -> str:
    path = session.project(request.get("url")).folder / APP_CONFIG
    if (root := request.find("app_config")) is None or not root.closed:
        raise InputError("The request has no whole <app_config>")
    text = f"<app_config>{root.raw}</app_config>"
    with _changing(session, path), _alone(APP_CONFIG, text.encode()) as folder:
        edited = _sound(read_app_config(folder / APP_CONFIG))
        _keep_if_unsound(session, path, old := read_app_config(path))
        named = {rule.name for rule in edited.apps}
        lost = [] if any(rule.cards for rule in edited.apps) else [rule for rule in old.best.apps if rule.name in named]
        _store(path, f"<app_config>{root.raw}{''.join(map(card_uses_markup, lost))}</app_config>")
    return SUCCESS


def get_override(session: Session, _: Element) -> str:
    return _get(session.context.folder.root / OVERRIDE, "global_preferences")


def set_override(session: Session, request: Element) -> str:
    path, text = session.context.folder.root / OVERRIDE, request.raw.strip()
    with _changing(session, path), _alone(OVERRIDE, text.encode()) as folder:
        _sound(read_prefs(folder, ""))
        _keep_if_unsound(session, path, read_prefs(path.parent, ""))
        _store(path, text)
    return SUCCESS


def get_web_prefs(session: Session, _: Element) -> str:
    """For this host's venue, without the override."""
    with _alone(PREFS, _contents(session.context.folder.root / PREFS)) as folder:
        return prefs_markup(read_prefs(folder, venue(session)).best)


def _get(path: Path, tag: str) -> str:
    if (root := parse(_contents(path), any_case=True).find(tag)) is None or not root.closed:
        raise InputError(f"{path.name} has no whole <{tag}>")
    return rewritten(root)


def _contents(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"There is no {path.name}") from None


def _store(path: Path, text: str) -> None:
    if text:
        save(path, f"{text.rstrip()}\n".encode())
    else:
        path.unlink(missing_ok=True)


def _keep_if_unsound(session: Session, path: Path, old: Reading[T]) -> None:
    """A tool does not send back what it could not read."""
    if any(problem.error and problem.path == path for problem in old.problems):
        write_whole(kept := path.with_name(f"{path.name}.damaged"), path.read_bytes(), 0o600)
        session.context.log.alert(f"{path.name} had an error, and a tool has replaced it. The old one is now {kept}")


def _sound(reading: Reading[T]) -> T:
    if problem := next((problem for problem in reading.problems if problem.error), None):
        raise InputError(f"line {problem.line}: {problem.text}")
    return reading.best


@contextlib.contextmanager
def _alone(name: str, data: bytes) -> Iterator[Path]:
    """A folder that holds only that file."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(data)
        yield Path(folder)


@contextlib.contextmanager
def _changing(session: Session, path: Path) -> Iterator[None]:
    """A refusal is a notice too, since the Manager does not show the reply."""
    try:
        yield
    except (InputError, OSError) as problem:
        refusal = f"{path.name} was not changed: {problem.strerror if isinstance(problem, OSError) else problem}"
        session.context.log.alert(refusal, topic=f"set {path}")
        raise InputError(refusal) from None
    session.context.log.settle(f"set {path}")
