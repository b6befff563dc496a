"""The project store: batches, jobs and attempts in SQLite, with their files beside it."""

from stoker._store.layout import Layout
from stoker._store.project import Project
from stoker._store.records import Attempt, Counts, Job, StoredBatch

__all__ = ["Attempt", "Counts", "Job", "Layout", "Project", "StoredBatch"]
