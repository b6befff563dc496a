"""What the web side calls."""

from collections.abc import Callable

from stoker._model.release import Blob
from stoker._server.engine.uploads import Refusal, UploadSlot
from stoker._store.site import Site
from stoker._store.store import Store

LARGEST_REQUEST_BYTES = 16 << 20


class Engine:
    def __init__(self, store: Store, site: Site, public_url: str) -> None:
        self.accepted: list[Callable[[int, int], None]] = []  # called with a batch's and a job's id, after the commit

    async def schedule(self, body: bytes, address: str) -> bytes:
        """Always a reply in the protocol. Of an oversized body, pass LARGEST_REQUEST_BYTES and one byte more."""
        raise NotImplementedError

    async def upload_slot(self, name: str, token: str | None) -> UploadSlot | Refusal:
        """A size query has no token: pass None, and store nothing in that slot. Raises StateError."""
        raise NotImplementedError

    async def uploaded(self, slot: UploadSlot, blob: Blob) -> Refusal | None:
        """Call it after `Blobs.finish`, and answer the host only then. Raises StateError."""
        raise NotImplementedError

    async def run(self) -> None:
        """Time-outs, validation, hooks and the removal of files, until it is cancelled."""
        raise NotImplementedError
