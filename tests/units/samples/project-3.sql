PRAGMA application_id = 1937009520;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE account (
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
        );
INSERT INTO "account" VALUES(1,'one','one@example.org','scrypt:16384:2ff57be4866b75fba9845fb519329ba8:0ea6f43f4b02f0e6e39f57e691db61c23b31efe5ca9f195d2a61a2db39bcfee5:f1a61a599ce28dbaf276c4ac910024b3','c47398e60852936d91a13cc2dc9f325d09bd31c113ec2d3146111cc1eae8666c','9618aff4abd3f1c00151764c39e6c1c83137b5e1f2aadaaa726b3323718439ad','e253db00f57583caf84d26330742a475',1.79822332555567979813e+09,0,'','',0.0);
INSERT INTO "account" VALUES(2,'two','two@example.org','scrypt:16384:5beadf00dfd33977f7136f30a2eb71df:0cd4e7e59562f2bb0031f5f4f7b7029b99021f8cd27692f072897576d85dc96c:c17ff40ed18c35a3a82fdaf75f4c7ba2','a3c935bfc41ac0103f61c893f414faa3678ccb41417df01f061d171987bca145','ff2a376a3201b10c8730f3fb6abd7ea820e87864908fcc1d7993c35cce492376','ddf973fb252b339c45e632407a4ca41a',1.79822332562722134586e+09,0,'','',0.0);
CREATE TABLE account_credit (
            account INTEGER NOT NULL UNIQUE REFERENCES account,
            credit DOUBLE PRECISION NOT NULL DEFAULT 0,
            recent_credit DOUBLE PRECISION NOT NULL DEFAULT 0,
            credit_at DOUBLE PRECISION NOT NULL DEFAULT 0
        );
INSERT INTO "account_credit" VALUES(1,1.15740740740740734315e-02,1.14607668743377179472e-03,1.79822332584204912188e+09);
INSERT INTO "account_credit" VALUES(2,1.15740740740740734315e-02,1.14607668743377179472e-03,1.79822332584204912188e+09);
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
        , host INTEGER REFERENCES host, account INTEGER, release INTEGER REFERENCES release, terms TEXT, stage TEXT, due_at DOUBLE PRECISION, resends INTEGER, elapsed_s DOUBLE PRECISION, agrees TEXT, credit DOUBLE PRECISION);
INSERT INTO "attempt" VALUES(1,1,'cpu','[]','host 1 (one)',1.79822332563413763047e+09,1.79822332565200901028e+09,'succeeded',0,'its result was accepted',1,1,1,NULL,'valid',NULL,0,1.7871379852294921875e-02,'[]',1.15740740740740734315e-02);
INSERT INTO "attempt" VALUES(2,1,'cpu','[]','host 2 (two)',1.79822332565673542021e+09,1.79822332569152259825e+09,'succeeded',0,'its result is valid too',2,2,1,NULL,'valid',NULL,0,3.478717803955078125e-02,'[1]',1.15740740740740734315e-02);
INSERT INTO "attempt" VALUES(3,2,'cpu','[]','host 1 (one)',1.7982233260680682659e+09,1.79822332607539534573e+09,'failed',7,'it exited with status 7',1,1,1,NULL,'failed',NULL,0,7.32707977294921875e-03,NULL,NULL);
INSERT INTO "attempt" VALUES(4,2,'cpu','[]','host 2 (two)',1.79822332608214759822e+09,NULL,NULL,NULL,NULL,2,2,1,'{"version":0,"usage":{"cpus":1.0,"flops":5000000000.0,"peak_flops":5000000000.0},"flops":3784336705.3211613,"fpops_est":131646394.72961426,"fpops_bound":1.5768e20,"outputs":["out"]}','out',1.7988281260821475983e+09,0,NULL,NULL,NULL);
INSERT INTO "attempt" VALUES(5,6,'cpu','[]','the CPU',1.79822332994262838365e+09,1.79822332997367453572e+09,'succeeded',0,'exit status 0',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "attempt" VALUES(6,7,'cpu','[]','the CPU',1.79822332994288372996e+09,1.79822332997353148461e+09,'failed',3,'exit status 3',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "attempt" VALUES(7,8,'cpu','[]','the CPU',1.79822333054889845847e+09,1.79822333058924341197e+09,'stopped',-15,'stoker was told to stop',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE batch (
            id INTEGER PRIMARY KEY,
            name TEXT NOT NULL UNIQUE,
            spec TEXT NOT NULL,          -- a Batch, as JSON
            submitted_at DOUBLE PRECISION NOT NULL
        , release INTEGER, served_spec TEXT, priority INTEGER NOT NULL DEFAULT 0, input_bytes INTEGER NOT NULL DEFAULT 0);
INSERT INTO "batch" VALUES(1,'study','{"name":"study","programs":[{"variant":{"id":"cpu","demand":{"cpus":10000,"ram_bytes":0,"cards":0,"share":0,"vram_bytes":0,"min_capability":null,"kind":null,"api":null,"only_cards":[]},"time_limit_s":null},"command":["./app","{file}"]}],"cwd":null,"files":[],"outputs":["out"],"retries":0}',1.79822332524097657207e+09,1,'{"name":"study","programs":[{"variant":{"id":"cpu","demand":{"cpus":10000,"ram_bytes":0,"cards":0,"share":0,"vram_bytes":0,"min_capability":null,"kind":null,"api":null,"only_cards":[]},"time_limit_s":null},"command":["./app","{file}"]}],"cwd":null,"files":[],"outputs":["out"],"retries":0}',0,1);
INSERT INTO "batch" VALUES(2,'stdin','{"name":"stdin","programs":[{"variant":{"id":"cpu","demand":{"cpus":10000,"ram_bytes":0,"cards":0,"share":0,"vram_bytes":0,"min_capability":null,"kind":null,"api":null,"only_cards":[]},"time_limit_s":null},"command":[]}],"cwd":"/home/user/work","files":[],"outputs":null,"retries":0}',1.79822333048871588713e+09,NULL,NULL,0,0);
CREATE TABLE chore (          -- a job that the server has to look at
            job INTEGER NOT NULL UNIQUE REFERENCES job,
            batch INTEGER NOT NULL REFERENCES batch,
            due_at DOUBLE PRECISION NOT NULL,   -- under a lease, when that ends
            lease TEXT,
            again INTEGER NOT NULL DEFAULT 0,   -- there has been news since the lease was taken
            hook INTEGER NOT NULL DEFAULT 0,    -- while on_accept is owed, the number of the next try
            problem TEXT                        -- why it was put off, in words
        );
CREATE TABLE digest (         -- spares reading a large file again
            path TEXT PRIMARY KEY,
            stamp TEXT NOT NULL,
            digest TEXT NOT NULL
        );
CREATE TABLE host (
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
        );
INSERT INTO "host" VALUES(1,1,'64c8bc36d702f793e419b486e8838312',3,'one','127.0.0.1','{"name":"one","client":[8,2,0],"platforms":["x86_64-pc-linux-gnu"],"os_name":"Linux","core_flops":5000000000.0,"ram_bytes":64000000000}',1.79822332563413763047e+09,1.79822332607539534573e+09,'[]',1.15740740740740734315e-02,1.14607668743377179472e-03,1.79822332584204912188e+09);
INSERT INTO "host" VALUES(2,2,'f75d80fa7ca2afbec0ea1ad3ae33ba86',2,'two','127.0.0.1','{"name":"two","client":[8,2,0],"platforms":["x86_64-pc-linux-gnu"],"os_name":"Linux","core_flops":5000000000.0,"ram_bytes":64000000000}',1.79822332565673542021e+09,1.79822332608214759822e+09,'[]',1.15740740740740734315e-02,1.14607668743377179472e-03,1.79822332584204912188e+09);
CREATE TABLE input (          -- a job's own file, while the job may need it
            job INTEGER NOT NULL UNIQUE REFERENCES job,
            key TEXT NOT NULL,
            md5 TEXT NOT NULL
        );
INSERT INTO "input" VALUES(2,'in/d4735e3a265e16eee03f59718b9b5d03019c07d8b6c51f90da3a666eec13ab35','c81e728d9d4c2f636f067f89cc14862c');
INSERT INTO "input" VALUES(3,'in/4e07408562bedb8b60ce05c1decfe3ad16b72230967de01f640b7e4729b49fce','eccbc87e4b5ce2fe28308fd9f2a7baf3');
INSERT INTO "input" VALUES(4,'in/4b227777d4dd1fc61c6f884f48641d02b4d121d3fd328cb08b5531fcacdabf8a','a87ff679a2f3e71d9181a67b7542122c');
INSERT INTO "input" VALUES(5,'in/ef2d127de37b942baad06145e54b0c619a1f22327b2ebbcfbec78f5564afe39d','e4da3b7fbbce2345d7772b0674a318d5');
CREATE TABLE invitation (     -- good for one account
            code_digest TEXT PRIMARY KEY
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
        , quorum INTEGER NOT NULL DEFAULT 1, wanted INTEGER NOT NULL DEFAULT 0, holder INTEGER NOT NULL DEFAULT 0, accepted INTEGER);
INSERT INTO "job" VALUES(1,1,X'E08D76A943EBD7E51540B09F214BBA6A',1,'1.txt','{"parameters":{"file":"data/1.txt","stem":"1"},"file":{"name":"data/1.txt","source":"/home/user/work/data/1.txt","digest":"6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b","size":1}}','done',0,NULL,2,0,2,1);
INSERT INTO "job" VALUES(2,1,X'937AC9E7CC47B479DC3EB01B327F2C7F',2,'2.txt','{"parameters":{"file":"data/2.txt","stem":"2"},"file":{"name":"data/2.txt","source":"/home/user/work/data/2.txt","digest":"d4735e3a265e16eee03f59718b9b5d03019c07d8b6c51f90da3a666eec13ab35","size":1}}','running',1,NULL,2,1,2,NULL);
INSERT INTO "job" VALUES(3,1,X'4477A59904233A4ED8BE5715F0E8F214',3,'3.txt','{"parameters":{"file":"data/3.txt","stem":"3"},"file":{"name":"data/3.txt","source":"/home/user/work/data/3.txt","digest":"4e07408562bedb8b60ce05c1decfe3ad16b72230967de01f640b7e4729b49fce","size":1}}','waiting',0,NULL,1,0,0,NULL);
INSERT INTO "job" VALUES(4,1,X'6B1F1DF8C9F70B184545D7DD82791B83',4,'4.txt','{"parameters":{"file":"data/4.txt","stem":"4"},"file":{"name":"data/4.txt","source":"/home/user/work/data/4.txt","digest":"4b227777d4dd1fc61c6f884f48641d02b4d121d3fd328cb08b5531fcacdabf8a","size":1}}','waiting',0,NULL,1,0,0,NULL);
INSERT INTO "job" VALUES(5,1,X'762204F52539D936EDBD87C3DE5D76BA',5,'5.txt','{"parameters":{"file":"data/5.txt","stem":"5"},"file":{"name":"data/5.txt","source":"/home/user/work/data/5.txt","digest":"ef2d127de37b942baad06145e54b0c619a1f22327b2ebbcfbec78f5564afe39d","size":1}}','waiting',0,NULL,1,0,0,NULL);
INSERT INTO "job" VALUES(6,2,X'17B724F4FCC7BDFB7835A721361AEE2B',1,'line-1','{"line":"true"}','done',0,NULL,1,0,0,NULL);
INSERT INTO "job" VALUES(7,2,X'779509254EF8686C53148F2AE446D28A',2,'line-2','{"line":"exit 3"}','failed',1,'exit status 3',1,0,0,NULL);
INSERT INTO "job" VALUES(8,2,X'9423320665FF7A8B9E9BDFF1322942AC',3,'line-3','{"line":"test -e .stoker"}','waiting',0,NULL,1,0,0,NULL);
CREATE TABLE litter (         -- files to remove, unless something refers to them by then
            key TEXT PRIMARY KEY
        );
CREATE TABLE output (         -- of an accepted job, where files are not on this machine
            job INTEGER NOT NULL REFERENCES job,
            name TEXT NOT NULL,
            key TEXT NOT NULL,
            size INTEGER NOT NULL,
            PRIMARY KEY (job, name)
        );
CREATE TABLE release (        -- a row never changes
            id INTEGER PRIMARY KEY,
            batch INTEGER NOT NULL REFERENCES batch,
            number INTEGER NOT NULL,
            body TEXT NOT NULL,          -- a Release, as JSON
            UNIQUE (batch, number)
        );
INSERT INTO "release" VALUES(1,1,1,'{"launched":false,"versions":[{"variant":"cpu","platform":"x86_64-pc-linux-gnu","plan_class":{},"files":[{"name":"app","blob":{"sha256":"68e918ec3659aa336e7381a28381d1eb44eaf7ab74703ebb56e86c85b6dc5f40","md5":"8dd3b6a18c294aa9c25669fdbca6a46d","size":19},"executable":true,"main":true,"signature":"af6a980f8f9c23fd0a28fb42f1666ad2402edfdb349543166f29e06ab5c77b68\n11cfbf55cac7f0d8b9e8f0edd16b04ed326ea46e585e29fe6003f5c50a6d3063\nce9868858ba564d8c1a7ca0793993f021c9374465d028c5aa9bb7e0c066a5075\nce8132d00ee1b5802ba00ce1f894fc67524bc88543a91d5f070d309a705c6e00\n.\n"}],"api_version":"7.20.5","arguments":["{file}"]}],"policy":{"quorum":2},"outputs":["out"]}');
CREATE TABLE release_file (   -- while the release is the newest, or has tasks out
            release INTEGER NOT NULL REFERENCES release,
            key TEXT NOT NULL,
            PRIMARY KEY (release, key)
        );
INSERT INTO "release_file" VALUES(1,'in/68e918ec3659aa336e7381a28381d1eb44eaf7ab74703ebb56e86c85b6dc5f40');
CREATE TABLE setting (
            name TEXT PRIMARY KEY,
            value TEXT NOT NULL
        );
INSERT INTO "setting" VALUES('url_secret','452e1e550dd26ef231a3570dc3fc77d5');
INSERT INTO "setting" VALUES('project_name','Sample');
INSERT INTO "setting" VALUES('public_url','http://127.0.0.1:39071/');
INSERT INTO "setting" VALUES('chosen_url','');
INSERT INTO "setting" VALUES('code_sign_key','1024
cf03aa756634a2098b75be2e9689683350d1967527882862572a08afcff2170f
85ad8c158735c237e7be91c080f79a441d33f12aed0c33d223439b06753a740d
e55fd8b497f1850de55c45d2ecbb2e9cfdb8551c3bde587fcca4bdb10ad9b273
9964f832a6a0c7a067fac5d2502cbb35cbabaead686f9500451b136ef4882225
0000000000000000000000000000000000000000000000000000000000000000
0000000000000000000000000000000000000000000000000000000000000000
0000000000000000000000000000000000000000000000000000000000000000
0000000000000000000000000000000000000000000000000000000000010001
.
');
INSERT INTO "setting" VALUES('upload_secret','47a99cfcef5946db45fa6676dcbea712b9669f402ea3638f8a44305cec82e08c');
CREATE TABLE speed (          -- what all hosts' results have taught of a release
            release INTEGER NOT NULL UNIQUE REFERENCES release,
            body TEXT NOT NULL           -- a Speeds, as JSON
        );
INSERT INTO "speed" VALUES(1,'{"size":{"samples":2,"cost":131646394.72961426},"versions":{"0":{"samples":2,"cost":131646394.72961426}}}');
CREATE TABLE standing (       -- how a host has done with one version
            host INTEGER NOT NULL REFERENCES host,
            release INTEGER NOT NULL REFERENCES release,
            version INTEGER NOT NULL,    -- its place in the release
            body TEXT NOT NULL,          -- a Standing, as JSON
            PRIMARY KEY (host, release, version)
        );
INSERT INTO "standing" VALUES(1,1,0,'{"speed":{"samples":1,"cost":89356899.26147461},"quota":{"per_device":31,"failures":1,"until":1798309726.0753953}}');
INSERT INTO "standing" VALUES(2,1,0,'{"speed":{"samples":1,"cost":173935890.1977539},"quota":{"per_device":32},"streak":1}');
CREATE TABLE stderr (
            task INTEGER NOT NULL UNIQUE REFERENCES attempt,
            text TEXT NOT NULL
        );
INSERT INTO "stderr" VALUES(3,'it broke');
CREATE TABLE submission (     -- one that is under way; no input is removed meanwhile
            id INTEGER PRIMARY KEY,
            batch TEXT NOT NULL,
            ends_at DOUBLE PRECISION NOT NULL
        );
CREATE TABLE token (          -- for the HTTP API
            name TEXT PRIMARY KEY,
            digest TEXT NOT NULL,
            created_at DOUBLE PRECISION NOT NULL
        );
CREATE TABLE trickle (
            id INTEGER PRIMARY KEY,
            task INTEGER NOT NULL REFERENCES attempt,
            recipient INTEGER REFERENCES host,  -- NULL if it came from the task
            variety TEXT NOT NULL,
            text TEXT NOT NULL,
            at DOUBLE PRECISION NOT NULL,
            sent_at DOUBLE PRECISION NOT NULL   -- by the sender's clock, which tells a repeat from news
        );
CREATE TABLE upload (         -- a whole one
            task INTEGER NOT NULL REFERENCES attempt,
            number INTEGER NOT NULL,
            sha256 TEXT NOT NULL,
            md5 TEXT NOT NULL,
            size INTEGER NOT NULL,
            PRIMARY KEY (task, number)
        );
CREATE INDEX job_by_state ON job (batch, state, number);
CREATE INDEX attempt_by_job ON attempt (job);
CREATE INDEX attempt_running ON attempt (job) WHERE outcome IS NULL;
CREATE INDEX release_file_by_key ON release_file (key);
CREATE INDEX input_by_key ON input (key);
CREATE INDEX host_by_cpid ON host (account, cpid);
CREATE INDEX host_by_call ON host (called_at);
CREATE INDEX job_wanted ON job (batch, holder, id) WHERE wanted > 0;
CREATE INDEX attempt_awaited ON attempt (host) WHERE due_at IS NOT NULL;
CREATE INDEX attempt_due ON attempt (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX attempt_open ON attempt (release) WHERE stage IN ('out', 'late', 'returned', 'checked');
CREATE INDEX trickle_by_task ON trickle (task);
CREATE INDEX trickle_owed ON trickle (recipient) WHERE recipient IS NOT NULL;
CREATE INDEX chore_due ON chore (due_at);
CREATE INDEX chore_by_batch ON chore (batch, due_at);
CREATE INDEX attempt_ended ON attempt (release, ended_at, outcome) WHERE release IS NOT NULL AND ended_at IS NOT NULL;
CREATE INDEX attempt_failed ON attempt (release, ended_at) WHERE release IS NOT NULL AND outcome IN ('failed', 'excused');
COMMIT;
