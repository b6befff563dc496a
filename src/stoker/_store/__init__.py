"""The project store: batches, jobs and attempts in SQLite or PostgreSQL, with their files in a folder or on S3."""

from typing import TYPE_CHECKING

from stoker._store.blobs import Blobs, MissingBlobError, UploadError
from stoker._store.database import ConstraintError, Database
from stoker._store.layout import Layout
from stoker._store.project import Project
from stoker._store.records import Attempt, Counts, Job, StoredBatch
from stoker._store.settings import ensure_setting, get_setting, set_setting
from stoker._store.site import Site

if TYPE_CHECKING:
    from stoker._store.store import Store

__all__ = [
    "Attempt",
    "Blobs",
    "ConstraintError",
    "Counts",
    "Database",
    "Job",
    "Layout",
    "MissingBlobError",
    "Project",
    "Site",
    "Store",
    "StoredBatch",
    "UploadError",
    "ensure_setting",
    "get_setting",
    "set_setting",
]

if not TYPE_CHECKING:  # or else any name would pass the type check

    def __getattr__(name: str) -> "type[Store]":
        """Store brings asyncio, which takes longer to load than `stoker status` takes to run."""
        if name != "Store":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from stoker._store.store import Store

        return Store
