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
        "ALTER TABLE batch ADD COLUMN release INTEGER",  # the newest; NULL if it has never been published
        "ALTER TABLE batch ADD COLUMN served_spec TEXT",  # as published; it is served only while its spec is the same
        "ALTER TABLE batch ADD COLUMN priority INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE batch ADD COLUMN input_bytes INTEGER NOT NULL DEFAULT 0",  # of a job's own file, on average
        """CREATE TABLE release (        -- a row never changes
            id INTEGER PRIMARY KEY,
            batch INTEGER NOT NULL REFERENCES batch,
            number INTEGER NOT NULL,
            body TEXT NOT NULL,          -- a Release, as JSON
            UNIQUE (batch, number)
        )""",
        """CREATE TABLE release_file (   -- while the release is the newest, or has tasks out
            release INTEGER NOT NULL REFERENCES release,
            key TEXT NOT NULL,
            PRIMARY KEY (release, key)
        )""",
        "CREATE INDEX release_file_by_key ON release_file (key)",
        """CREATE TABLE input (          -- a job's own file, while the job may need it
            job INTEGER NOT NULL UNIQUE REFERENCES job,
            key TEXT NOT NULL,
            md5 TEXT NOT NULL
        )""",
        "CREATE INDEX input_by_key ON input (key)",
        """CREATE TABLE account (
            id INTEGER PRIMARY KEY,
            name TEXT NOT NULL,
            email TEXT UNIQUE,           -- NULL for a guest, who has only a key
            password TEXT,               -- its slow hash, and the key sealed under it
            key_digest TEXT NOT NULL UNIQUE,
            weak_key_digest TEXT UNIQUE,
            cross_project_id TEXT NOT NULL,
            created_at DOUBLE PRECISION NOT NULL,
            blocked INTEGER NOT NULL DEFAULT 0,
            global_preferences TEXT NOT NULL DEFAULT '',
            project_preferences TEXT NOT NULL DEFAULT '',
            preferences_at DOUBLE PRECISION NOT NULL DEFAULT 0
        )""",
        """CREATE TABLE invitation (     -- good for one account
            code_digest TEXT PRIMARY KEY
        )""",
        """CREATE TABLE host (
            id INTEGER PRIMARY KEY,
            account INTEGER NOT NULL REFERENCES account,
            cpid TEXT NOT NULL,          -- the random name that its client gave it
            seqno INTEGER NOT NULL,      -- of its last call; -1 until it has called with its id
            name TEXT NOT NULL,
            address TEXT NOT NULL,
            facts TEXT NOT NULL DEFAULT '{}',  -- a HostFacts, as JSON, for `stoker status`
            created_at DOUBLE PRECISION NOT NULL,
            called_at DOUBLE PRECISION NOT NULL,
            refusals TEXT NOT NULL DEFAULT '[]',  -- of its last request for work, as JSON: batches' ids, and words
            credit DOUBLE PRECISION NOT NULL DEFAULT 0,
            recent_credit DOUBLE PRECISION NOT NULL DEFAULT 0,  -- a day, as of credit_at
            credit_at DOUBLE PRECISION NOT NULL DEFAULT 0
        )""",
        "CREATE INDEX host_by_cpid ON host (account, cpid)",
        "CREATE INDEX host_by_call ON host (called_at)",
        """CREATE TABLE account_credit (
            account INTEGER NOT NULL UNIQUE REFERENCES account,
            credit DOUBLE PRECISION NOT NULL DEFAULT 0,
            recent_credit DOUBLE PRECISION NOT NULL DEFAULT 0,
            credit_at DOUBLE PRECISION NOT NULL DEFAULT 0
        )""",
        """CREATE TABLE standing (       -- how a host has done with one version
            host INTEGER NOT NULL REFERENCES host,
            release INTEGER NOT NULL REFERENCES release,
            version INTEGER NOT NULL,    -- its place in the release
            body TEXT NOT NULL,          -- a Standing, as JSON
            PRIMARY KEY (host, release, version)
        )""",
        """CREATE TABLE speed (          -- what all hosts' results have taught of a release
            release INTEGER NOT NULL UNIQUE REFERENCES release,
            body TEXT NOT NULL           -- a Speeds, as JSON
        )""",
        "ALTER TABLE job ADD COLUMN quorum INTEGER NOT NULL DEFAULT 1",  # settled when it leaves 'waiting'
        "ALTER TABLE job ADD COLUMN wanted INTEGER NOT NULL DEFAULT 0",  # more copies, of a job that is running
        "ALTER TABLE job ADD COLUMN holder INTEGER NOT NULL DEFAULT 0",  # an account that has a copy, and gets no other
        "ALTER TABLE job ADD COLUMN accepted INTEGER",  # the task whose outputs are the job's
        "CREATE INDEX job_wanted ON job (batch, holder, id) WHERE wanted > 0",
        "ALTER TABLE attempt ADD COLUMN host INTEGER REFERENCES host",  # NULL on this machine, like all that follow
        "ALTER TABLE attempt ADD COLUMN account INTEGER",
        "ALTER TABLE attempt ADD COLUMN release INTEGER REFERENCES release",
        "ALTER TABLE attempt ADD COLUMN terms TEXT",  # a Terms, as JSON; NULL once its uploads have been let go of
        "ALTER TABLE attempt ADD COLUMN stage TEXT",  # a Stage
        "ALTER TABLE attempt ADD COLUMN due_at DOUBLE PRECISION",  # NULL once no report is awaited
        "ALTER TABLE attempt ADD COLUMN resends INTEGER",
        "ALTER TABLE attempt ADD COLUMN elapsed_s DOUBLE PRECISION",
        "ALTER TABLE attempt ADD COLUMN agrees TEXT",  # once it is checked: the earlier tasks that it matches, as JSON
        "ALTER TABLE attempt ADD COLUMN credit DOUBLE PRECISION",
        "CREATE INDEX attempt_awaited ON attempt (host) WHERE due_at IS NOT NULL",
        "CREATE INDEX attempt_due ON attempt (due_at) WHERE due_at IS NOT NULL",
        "CREATE INDEX attempt_open ON attempt (release) WHERE stage IN ('out', 'late', 'returned', 'checked')",
        """CREATE TABLE upload (         -- a whole one
            task INTEGER NOT NULL REFERENCES attempt,
            number INTEGER NOT NULL,
            sha256 TEXT NOT NULL,
            md5 TEXT NOT NULL,
            size INTEGER NOT NULL,
            PRIMARY KEY (task, number)
        )""",
        """CREATE TABLE output (         -- of an accepted job, where files are not on this machine
            job INTEGER NOT NULL REFERENCES job,
            name TEXT NOT NULL,
            key TEXT NOT NULL,
            size INTEGER NOT NULL,
            PRIMARY KEY (job, name)
        )""",
        """CREATE TABLE stderr (
            task INTEGER NOT NULL UNIQUE REFERENCES attempt,
            text TEXT NOT NULL
        )""",
        """CREATE TABLE trickle (
            id INTEGER PRIMARY KEY,
            task INTEGER NOT NULL REFERENCES attempt,
            recipient INTEGER REFERENCES host,  -- NULL if it came from the task
            variety TEXT NOT NULL,
            text TEXT NOT NULL,
            at DOUBLE PRECISION NOT NULL,
            sent_at DOUBLE PRECISION NOT NULL   -- by the sender's clock, which tells a repeat from news
        )""",
        "CREATE INDEX trickle_by_task ON trickle (task)",
        "CREATE INDEX trickle_owed ON trickle (recipient) WHERE recipient IS NOT NULL",
        """CREATE TABLE chore (          -- a job that the server has to look at
            job INTEGER NOT NULL UNIQUE REFERENCES job,
            batch INTEGER NOT NULL REFERENCES batch,
            due_at DOUBLE PRECISION NOT NULL,   -- under a lease, when that ends
            lease TEXT,
            again INTEGER NOT NULL DEFAULT 0,   -- there has been news since the lease was taken
            hook INTEGER NOT NULL DEFAULT 0,    -- while on_accept is owed, the number of the next try
            problem TEXT                        -- why it was put off, in words
        )""",
        "CREATE INDEX chore_due ON chore (due_at)",
        "CREATE INDEX chore_by_batch ON chore (batch, due_at)",
        """CREATE TABLE litter (         -- files to remove, unless something refers to them by then
            key TEXT PRIMARY KEY
        )""",
        """CREATE TABLE token (          -- for the HTTP API
            name TEXT PRIMARY KEY,
            digest TEXT NOT NULL,
            created_at DOUBLE PRECISION NOT NULL
        )""",
        """CREATE TABLE submission (     -- one that is under way; no input is removed meanwhile
            id INTEGER PRIMARY KEY,
            batch TEXT NOT NULL,
            ends_at DOUBLE PRECISION NOT NULL
        )""",
    ),
    (
        "CREATE INDEX attempt_ended ON attempt (release, ended_at, outcome)"
        " WHERE release IS NOT NULL AND ended_at IS NOT NULL",
        "CREATE INDEX attempt_failed ON attempt (release, ended_at)"
        " WHERE release IS NOT NULL AND outcome IN ('failed', 'excused')",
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
    (
        "ALTER TABLE record RENAME TO indexed_record",
        """CREATE TABLE record (
            id INTEGER PRIMARY KEY,
            owner TEXT NOT NULL,         -- a project's key; empty for the host
            kind TEXT NOT NULL,
            key TEXT NOT NULL,
            body TEXT NOT NULL           -- JSON
        )""",
        "INSERT INTO record SELECT rowid, owner, kind, key, body FROM indexed_record",
        "DROP TABLE indexed_record",
    ),
)

PROJECT = Schema("project", int.from_bytes(b"stkp"), _PROJECT_STEPS)
CLIENT = Schema("client's store", int.from_bytes(b"stkc"), _CLIENT_STEPS)
