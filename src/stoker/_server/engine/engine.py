"""What the web side calls. Nothing is answered before its commit."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable

from stoker._abi.markup import MarkupError
from stoker._model.errors import StateError
from stoker._model.hosts import WorkRequest
from stoker._model.release import Blob
from stoker._server.engine.call import Call, Shared
from stoker._server.engine.editions import Editions
from stoker._server.engine.keeper import Keeper
from stoker._server.engine.traffic import Traffic
from stoker._server.engine.uploads import Refusal, UploadSlot, find_slot, take_upload
from stoker._store import Site, Store, ensure_setting
from stoker._wire.facts import work_request
from stoker._wire.reply import Message, Reply, write_reply
from stoker._wire.request import Request, read_request

LARGEST_REQUEST_BYTES = 16 << 20

_QUICK_BYTES = 64 << 10  # a request that is read in less time than a thread is worth
_ERROR_DELAY_S, _DOWN_DELAY_S = 7.0, 30.0

log = logging.getLogger("stoker.server")


class Engine:
    def __init__(self, store: Store, site: Site, public_url: str, clock: Callable[[], float] = time.time) -> None:
        self.accepted: list[Callable[[int, int], None]] = []  # called with a batch's and a job's id, after the commit
        self.calls = Counter[str]()  # by how they ended
        self.tasks = Counter[str]()  # sent, and reported as succeeded or failed
        self.refusals = Counter[str]()  # calls that met each kind
        self._store, self._public_url, self._clock = store, public_url, clock
        self._editions = Editions(site.blobs)
        self._shared: Shared | None = None
        self.keeper = Keeper(store, site, self._editions, clock, self.accepted)

    async def schedule(self, body: bytes, address: str) -> bytes:
        """Always a reply in the protocol. Of an oversized body, pass LARGEST_REQUEST_BYTES and one byte more."""
        try:
            request, work = _read(body) if len(body) <= _QUICK_BYTES else await asyncio.to_thread(_read, body)
        except MarkupError as error:
            self.calls["malformed"] += 1
            return self._refusal(f"Error in request message: {error.problem}", _ERROR_DELAY_S)
        try:
            shared = await self._share()
            call = await self._store.write(
                lambda db: Call(db, self._clock(), shared, request, work).serve(address), is_small=True
            )
        except StateError as error:
            log.error("Cannot serve a scheduler call: %s", error)
            self.calls["down"] += 1
            return self._refusal("The project cannot use its database now.", _DOWN_DELAY_S, is_down=True)
        self._count(call)
        if call.made_chores:
            self.keeper.wake()
        return write_reply(call.reply, self._clock())

    async def upload_slot(self, name: str, token: str | None) -> UploadSlot | Refusal:
        """A size query has no token: pass None, and store nothing in that slot. Raises StateError."""
        secret = (await self._share()).secret
        return await self._store.read(lambda db: find_slot(db, self._editions, secret, name, token))

    async def uploaded(self, slot: UploadSlot, blob: Blob) -> Refusal | None:
        """Call it after `Blobs.finish`, and answer the host only then. Raises StateError."""
        return await self._store.write(lambda db: take_upload(db, slot, blob), is_small=True)

    async def run(self) -> None:
        """Time-outs, validation, hooks and the removal of files, until it is cancelled."""
        await self.keeper.run()

    async def _share(self) -> Shared:
        if self._shared is None:
            secret = await self._store.write(lambda db: ensure_setting(db, "upload_secret", secrets.token_hex(32)))
            self._shared = self._shared or Shared(self._public_url, secret, self._editions, Traffic())
        return self._shared

    def _count(self, call: Call) -> None:
        self.calls["served" if call.is_known else "bad_key"] += 1
        self.tasks["sent"] += len(call.reply.results)
        self.tasks["succeeded"] += call.succeeded
        self.tasks["failed"] += call.failed
        for kind in {each.kind for each in call.refusals or ()}:
            self.refusals[kind] += 1

    def _refusal(self, words: str, delay_s: float, *, is_down: bool = False) -> bytes:
        """It has no other field, so a client keeps all that it knows."""
        reply = Reply(request_delay=delay_s, project_is_down=is_down, messages=[Message(words, is_notice=False)])
        return write_reply(reply, self._clock())


def _read(body: bytes) -> tuple[Request, WorkRequest]:
    if len(body) > LARGEST_REQUEST_BYTES:
        raise MarkupError(1, f"it is too large: the limit is {LARGEST_REQUEST_BYTES >> 20} MiB")
    request = read_request(body)
    return request, work_request(request.root)
