"""A project's scheduler, and the life of its jobs. It speaks no HTTP and keeps no state that matters."""

from stoker._server.engine.engine import LARGEST_REQUEST_BYTES, Engine
from stoker._server.engine.uploads import Refusal, UploadSlot

__all__ = ["LARGEST_REQUEST_BYTES", "Engine", "Refusal", "UploadSlot"]
