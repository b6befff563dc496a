PRAGMA application_id = 1937009520;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE attempt (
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
        );
INSERT INTO "attempt" VALUES(1,1,'cpu','[]','the CPU',1.79820619638591599467e+09,1.79820619639404034612e+09,'succeeded',0,'exit status 0');
INSERT INTO "attempt" VALUES(2,2,'cpu','[]','the CPU',1.79820619638603162765e+09,1.79820619639412021635e+09,'failed',3,'exit status 3');
INSERT INTO "attempt" VALUES(3,3,'cpu','[]','the CPU',1.79820619639484071726e+09,1.79820619639819860458e+09,'stopped',-15,'the run was interrupted');
CREATE TABLE batch (
            id INTEGER PRIMARY KEY,
            name TEXT NOT NULL UNIQUE,
            spec TEXT NOT NULL,          -- a Batch, as JSON
            submitted_at DOUBLE PRECISION NOT NULL
        );
INSERT INTO "batch" VALUES(1,'stdin','{"name":"stdin","programs":[{"variant":{"id":"cpu","demand":{"cpus":10000,"ram_bytes":0,"cards":0,"share":0,"vram_bytes":0,"min_capability":null,"kind":null,"api":null},"time_limit_s":null},"command":[]}],"cwd":"/home/user/work","files":[],"outputs":null,"retries":0}',1.79820619637738275523e+09);
CREATE TABLE digest (         -- spares reading a large file again
            path TEXT PRIMARY KEY,
            stamp TEXT NOT NULL,
            digest TEXT NOT NULL
        );
CREATE TABLE job (
            id INTEGER PRIMARY KEY,
            batch INTEGER NOT NULL REFERENCES batch,
            key BLOB NOT NULL,           -- unique in the batch; an index on it would triple the time to submit
            number INTEGER,              -- its place in the batch; NULL if the batch has been changed to leave it out
            name TEXT NOT NULL,
            work TEXT NOT NULL,          -- a Work, as JSON
            state TEXT NOT NULL DEFAULT 'waiting',
            failures INTEGER NOT NULL DEFAULT 0,  -- that count against its retries
            verdict TEXT                 -- why it failed, in words
        );
INSERT INTO "job" VALUES(1,1,X'17B724F4FCC7BDFB7835A721361AEE2B',1,'line-1','{"line":"true"}','done',0,NULL);
INSERT INTO "job" VALUES(2,1,X'779509254EF8686C53148F2AE446D28A',2,'line-2','{"line":"exit 3"}','failed',1,'exit status 3');
INSERT INTO "job" VALUES(3,1,X'9423320665FF7A8B9E9BDFF1322942AC',3,'line-3','{"line":"test -e .stoker"}','waiting',0,NULL);
CREATE INDEX job_by_state ON job (batch, state, number);
CREATE INDEX attempt_by_job ON attempt (job);
CREATE INDEX attempt_running ON attempt (job) WHERE outcome IS NULL;
COMMIT;
