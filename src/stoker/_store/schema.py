"""The tables of the two stores. A released step never changes: a new format is one more step."""

from typing import NamedTuple


class Schema(NamedTuple):
    noun: str
    application_id: int
    steps: tuple[tuple[str, ...], ...]


_PROJECT_STEPS = (
    (
        """CREATE TABLE batch (
            id INTEGER PRIMARY KEY,
            name TEXT NOT NULL UNIQUE,
            spec TEXT NOT NULL,          -- a Batch, as JSON
            submitted_at DOUBLE PRECISION NOT NULL
        )""",
        """CREATE TABLE job (
            id INTEGER PRIMARY KEY,
            batch INTEGER NOT NULL REFERENCES batch,
            key BLOB NOT NULL,           -- unique in the batch; an index on it would triple the time to submit
            number INTEGER,              -- its place in the batch; NULL if the batch has been changed to leave it out
            name TEXT NOT NULL,
            work TEXT NOT NULL,          -- a Work, as JSON
            state TEXT NOT NULL DEFAULT 'waiting',
            failures INTEGER NOT NULL DEFAULT 0,  -- that count against its retries
            verdict TEXT                 -- why it failed, in words
        )""",
        "CREATE INDEX job_by_state ON job (batch, state, number)",
        """CREATE TABLE attempt (
            id INTEGER PRIMARY KEY,
            job INTEGER NOT NULL REFERENCES job,
            variant TEXT NOT NULL,
            cards TEXT NOT NULL,         -- device ids, as JSON
            place TEXT NOT NULL,         -- the same in words
            started_at DOUBLE PRECISION NOT NULL,
            ended_at DOUBLE PRECISION,
            outcome TEXT,                -- NULL while it runs
            exit_status INTEGER,
            detail TEXT
        )""",
        "CREATE INDEX attempt_by_job ON attempt (job)",
        "CREATE INDEX attempt_running ON attempt (job) WHERE outcome IS NULL",
        """CREATE TABLE digest (         -- spares reading a large file again
            path TEXT PRIMARY KEY,
            stamp TEXT NOT NULL,
            digest TEXT NOT NULL
        )""",
    ),
    (
        """CREATE TABLE setting (
            name TEXT PRIMARY KEY,
            value TEXT NOT NULL
        )""",
    ),
)

_CLIENT_STEPS = (
    (
        """CREATE TABLE record (
            owner TEXT NOT NULL,         -- a project's key; empty for the host
            kind TEXT NOT NULL,
            key TEXT NOT NULL,
            body TEXT NOT NULL,          -- JSON
            UNIQUE (owner, kind, key)
        )""",
    ),
)

PROJECT = Schema("project", int.from_bytes(b"stkp"), _PROJECT_STEPS)
CLIENT = Schema("client's store", int.from_bytes(b"stkc"), _CLIENT_STEPS)
