"""Serves a run's batch to the machines that have its key."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from stoker._abi.markup import leaves
from stoker._batch.plan import Plan
from stoker._model.errors import StateError
from stoker._model.release import Policy
from stoker._server.joining import attach_lines
from stoker._server.main import serving
from stoker._server.settings import Admission, Settings
from stoker._store import Database, Layout, Site, accounts, get_setting
from stoker._submit.place import Place
from stoker._submit.sending import Voice, Wishes, submit
from stoker._system.files import write_whole
from stoker._wording.text import listing

_ALSO_SERVED = (
    "SELECT name FROM batch WHERE name != ? AND served_spec = spec AND EXISTS"
    " (SELECT 1 FROM job WHERE batch = batch.id AND state = 'waiting' AND number IS NOT NULL)"
)
# For a machine that has no preferences of its own: any others are newer.
_PREFERENCES = leaves(
    mod_time=1,
    run_gpu_if_user_active=1,
    suspend_cpu_usage=0,
    ram_max_used_busy_pct=90,
    work_buf_min_days=0,
    work_buf_additional_days=0,
)


class Door(NamedTuple):
    plan: Plan  # the batch, read as one that is served
    host: str
    port: int | None  # None is that of the last run, or else any
    url: str

    @property
    def skips_checks(self) -> bool:
        return self.plan.policy != _trusting(self.plan.policy)


class _Invitation(msgspec.Struct):
    """It is kept, so that guests find their way back to a run that is resumed."""

    batch: str
    key: str
    port: int = 0


def publish(door: Door, layout: Layout, restart: bool, retry_failed: bool, say: Callable[[str], None]) -> None:
    voice = Voice(note=lambda _: None, warn=lambda words: say(f"Warning: {words}"))
    plan = dataclasses.replace(door.plan, policy=_trusting(door.plan.policy), warnings=())
    submit(Place(layout.root, held=True), plan, Wishes(restart=restart, retry_failed=retry_failed), voice)


def _trusting(policy: Policy) -> Policy:
    """A run judges no result. With a quorum, a guest's would wait for ever, since all guests share one account."""
    return replace(policy, quorum=1, adaptive=False, compare=None, check=None, on_accept=None)


def _withdraw(db: Database, batch: str) -> None:
    db.execute("UPDATE batch SET served_spec = NULL WHERE name = ?", (batch,))


@contextlib.asynccontextmanager
async def opened(door: Door, layout: Layout, say: Callable[[str], None]) -> AsyncIterator[Callable[[], None]]:
    """Gives a function that raises the server's error, if it has failed."""
    site, path = Site.open(layout), layout.guests
    with site.connect() as db, db.transaction():
        invitation = _invite(db, path, door.plan.name)
        # The run has stored the batch again, with the variants that are for this machine.
        db.execute("UPDATE batch SET served_spec = spec WHERE name = ?", (door.plan.name,))
        others = [name for (name,) in db.execute(_ALSO_SERVED, (door.plan.name,))]
    if others:
        say(f"Warning: those who join also get the jobs of {listing(others)}, which `stoker cancel` stops.")
    port = invitation.port if door.port is None else door.port
    settings = Settings(host=door.host, port=port, url=door.url, name=door.plan.name, accounts=Admission.CLOSED)
    async with serving(site, settings) as server:
        invitation.port = server.port
        write_whole(path, msgspec.json.encode(invitation), 0o600)
        to_running, to_new = attach_lines(server.url, invitation.key)
        say(f"To join, type on another machine: {to_new} --no_gui_rpc --exit_when_idle")
        say(f"Or, where BOINC is running: {to_running}")
        yield lambda: server.work.result() if server.work.done() else None


def _invite(db: Database, path: Path, batch: str) -> _Invitation:
    """The key to an earlier batch in this directory stops working. Only a server's project goes on offering it."""
    try:
        earlier = msgspec.json.decode(path.read_bytes(), type=_Invitation) if path.exists() else None
    except msgspec.DecodeError as error:
        raise StateError(f"{path} is damaged ({error}). Delete it, and let the other machines join again.") from None
    if earlier and (account := accounts.authenticate(db, earlier.key)):
        if earlier.batch == batch:
            return earlier
        accounts.set_blocked(db, account.id, True)
        if not get_setting(db, "public_url"):
            _withdraw(db, earlier.batch)
    account = accounts.authenticate(db, key := accounts.create_guest(db, "guest"))
    assert account
    accounts.set_global_preferences(db, account.id, _PREFERENCES, 1)
    return _Invitation(batch, key)
