"""Other machines join a run."""

import re

from stoker._store import Layout, Project
from tests.support.command import eventually
from tests.support.hosts import LINUX, Host, Http

JOB = """
import os, pathlib, sys, time
where, folder = os.environ["WHERE"], pathlib.Path(os.environ["SIGNALS"])
(folder / f"started-{where}-{sys.argv[1]}").touch()
if where == "broken":
    sys.exit(3)
while not (folder / f"go-{where}").exists():
    time.sleep(0.05)
pathlib.Path("out.txt").write_text(where)
"""
BATCH = """
name = "{name}"
outputs = ["out.txt"]
retries = 0
[[variant]]
command = ["python3", "job.py", "{{n}}"]
{needs}
[jobs]
grid = {{ n = "1..{jobs}" }}
"""


def listen(stoker, jobs, needs="", name="sweep", top=""):
    stoker.write("job.py", JOB)
    batch = stoker.write("batch.toml", top + BATCH.format(name=name, jobs=jobs, needs=needs))
    stoker.env |= {"WHERE": "home", "SIGNALS": str(stoker.folder)}
    run = stoker.start("run", batch, "--listen", "--host", "127.0.0.1", "--max-cpus", "1")
    run.says("Or, where BOINC is running")
    return run, re.search(r"type on another machine: stoker (.*)", run.output)[1].split()


def join(stoker, line, where):
    stoker.env["WHERE"] = where
    return stoker.start(*line, "--skip_cpu_benchmarks")


def started(stoker, where):
    return list(stoker.folder.glob(f"started-{where}-*"))


def served(stoker):
    with Project.open(Layout(stoker.folder / ".stoker")) as project:
        return [batch.spec.name for batch in project.batches() if batch.id in project.published()]


def outputs(stoker):
    return sorted(path.read_text() for path in stoker.folder.glob(".stoker/results/sweep/*/out.txt"))


def test_a_guest_joins_with_the_printed_line_and_each_job_runs_once(stoker):
    run, line = listen(stoker, 6, top="quorum = 2")
    stoker.write("go-guest")
    guest = join(stoker, line, "guest")
    guest.ends()
    stoker.write("go-home")
    assert "6 succeeded, 0 failed" in run.ends()
    assert outputs(stoker) == ["guest"] * 5 + ["home"]
    assert len(started(stoker, "*")) == 6
    assert not served(stoker), "a server must not offer it without its quorum"


def test_a_job_that_fails_only_on_a_broken_guest_is_done_here(stoker):
    run, line = listen(stoker, 2)
    join(stoker, line, "broken")
    eventually(lambda: stoker.json("status")["jobs"]["failed"])
    stoker.write("go-home")
    run.ends()
    assert outputs(stoker) == ["home"] * 2


def test_the_jobs_of_a_guest_that_vanishes_are_taken_back(stoker):
    run, line = listen(stoker, 2)
    guest = join(stoker, line, "guest")
    eventually(lambda: started(stoker, "guest"))
    guest.process.kill()
    stoker.write("go-home")
    assert "the run took its job back" in run.ends()
    assert outputs(stoker) == ["home"] * 2


def test_resumed_without_listening_a_run_does_the_jobs_that_guests_had(stoker):
    run, line = listen(stoker, 2)
    guest = join(stoker, line, "guest")
    eventually(lambda: started(stoker, "guest"))
    guest.process.terminate(), run.process.terminate()
    assert "2 left" in run.ends(130)
    assert "No `stoker run --listen` or `stoker server` is running" in stoker("status")
    stoker.write("go-home")
    stoker.env["WHERE"] = "home"
    assert "Took back 1 job that other machines had" in stoker("run", "batch.toml")
    assert outputs(stoker) == ["home"] * 2


def test_guests_get_the_native_variant_of_a_batch_that_has_both_kinds(stoker):
    stoker.write("app", "API_VERSION_7.20.5")
    _, line = listen(stoker, 2, f'[[variant]]\nplatform = "{LINUX}"\ncommand = ["./app", "{{n}}"]')
    eventually(lambda: started(stoker, "home"))
    assert [task.line for task in Host(Http(line[4]), line[5]).fetch()] == ["2"]


def test_a_run_that_fits_only_other_machines_serves_and_keeps_its_key_until_the_batch_changes(stoker):
    lines = []
    for name in ("sweep", "sweep", "other"):
        run, line = listen(stoker, 1, "gpus = 1", name)
        run.says("Variant gpu is not used")
        lines.append(line)
        if name == "other":
            assert served(stoker) == [name]
            url, old_key = line[4], lines[0][5]
            join(stoker, [*line[:4], url, old_key, *line[6:]], "guest").says("turned the request down")
        run.process.terminate()
        run.ends(130)
    assert lines[0] == lines[1] and lines[0][5] != lines[2][5]


def test_listening_needs_a_batch_file(stoker):
    assert "needs a batch file" in stoker("run", "--listen", "--", "true", status=2)
    assert "--port goes with --listen" in stoker("run", "--port", "1", "--", "true", status=2)
