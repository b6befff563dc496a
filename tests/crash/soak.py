"""A real server and three real clients work off a batch, while they are killed at random and their cards come and go.

    python -m tests.crash.soak --jobs 10000 --kills 200 --seed 1

Each kill falls at a seeded point of the first 60% of the jobs. The victim is started again at once, and may be killed
again while it starts. When the server is back, clients are told to call it, as they would otherwise wait for minutes.
The last 40% run undisturbed, and memory is judged over those.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import psutil

from tests.crash.scenes import Server, processes_in
from tests.doubles.build import build
from tests.support.boinc import Volunteer
from tests.support.command import Stoker, eventually
from tests.support.driver import Driver, card
from tests.support.hosts import LINUX
from tests.support.probe import build_probe

CLIENTS, CARDS = 3, 2
TROUBLED_PART = 0.6
MOST_GROWTH = 0.03  # of a process's resident memory, from the second quarter of the quiet stretch to its last
LONGEST_STALL_S = 150
BATCH = f"""
name = "soak"
outputs = ["out"]
jobs.grid.n = "1..{{jobs}}"
[[variant]]
platform = "{LINUX}"
command = ["./probe", "--seconds", "0.1", "--fast-exit", "--say", "{{{{n}}}}"]
gpus = 1
cpus = 0.1
[[variant]]
platform = "{LINUX}"
command = ["./probe", "--seconds", "0.1", "--fast-exit", "--say", "{{{{n}}}}"]
"""


class Soak:
    def __init__(self, server, volunteers, jobs, seed):
        self.server, self.volunteers, self.jobs = server, volunteers, jobs
        self.random = random.Random(seed)
        self.kills, self.card_changes = Counter(), 0
        self.memory = []  # over the quiet stretch: each process's resident bytes
        self._uninformed = set()  # of the server's return

    def run(self, kills):
        points = sorted((self.random.uniform(1, TROUBLED_PART * self.jobs) for _ in range(kills)), reverse=True)
        done, moved_at = 0, time.monotonic()
        while done < self.jobs:
            time.sleep(0.1)
            before, done = done, self.server.done()
            moved_at = time.monotonic() if done > before else moved_at
            states = "SELECT state, count(*), max(verdict) FROM job GROUP BY state"
            assert time.monotonic() < moved_at + LONGEST_STALL_S, f"stuck: {self.server.rows(states)}"
            assert all(life.process.poll() is None for life in self._lives()), "a process ended by itself"
            while points and self._apps_done() >= points[-1]:
                assert done < self.jobs, "the batch was over before the last kill"
                points.pop()
                self._kill_one()
                self._change_cards(for_good=not points)
            if done > before and not points and (self.memory or self._all_are_at_work(done)):
                self.memory.append([each.memory_info().rss for each in self._processes()])
            self._inform()

    def _lives(self):
        return [self.server.lives[-1], *(volunteer.clients[-1] for volunteer in self.volunteers)]

    def _apps_done(self):
        """Unlike the server's count, it does not move in bursts."""
        logs = [volunteer.probe.path for volunteer in self.volunteers]
        return sum(log.read_bytes().count(b" done\n") for log in logs if log.exists())

    def _processes(self):
        return [psutil.Process(life.process.pid) for life in self._lives()]

    def _all_are_at_work(self, done):
        """One that is still starting has not yet come to its size."""
        if done < TROUBLED_PART * self.jobs:
            return False
        logs = [volunteer.probe.path for volunteer in self.volunteers]
        ends = [log.stat().st_mtime if log.exists() else 0 for log in logs]
        return not self._uninformed and min(ends) > max(each.create_time() for each in self._processes()) + 2

    def _kill_one(self):
        victim = self.random.randrange(1 + CLIENTS)
        self.kills["client" if victim else "server"] += 1
        if victim:
            (volunteer := self.volunteers[victim - 1]).kill(volunteer.clients[-1])
            volunteer.start(wait=False)
        else:
            self.server.kill()
            self.server.start(wait=False)
            self._uninformed = set(self.volunteers)

    def _change_cards(self, for_good):
        every_card = [(each.driver, index) for each in self.volunteers for index in range(CARDS)]
        lost = self.random.sample(every_card, 0 if for_good else self.random.randrange(3))
        for driver, index in every_card:
            if driver.cards[index].health != (health := "lost" if (driver, index) in lost else "ok"):
                driver.change(index, health=health)
                self.card_changes += 1

    def _inform(self):
        for volunteer in list(self._uninformed) if self._uninformed and self.server.has_greeted else ():
            with contextlib.suppress(OSError):  # it is starting
                volunteer.rpc("network_available")
                volunteer.rpc("project_update", project_url=self.server.url)
                self._uninformed.remove(volunteer)

    def check(self):
        eventually(self.server.is_at_rest, "the server to tidy up")
        self.server.check_accepted_once(self.jobs)
        done = {event.task for each in self.volunteers for event in each.probe.events("done")}
        said = "SELECT name, job.id, accepted, text FROM job JOIN stderr ON task = accepted"
        for name, job, task, stderr in (rows := self.server.rows(said)):
            output = (self.server.site.layout.results("soak") / name / "out").read_text().split()[1]
            assert output in done and output.endswith(f"_{job}_{task}") and name.removeprefix("n=") in stderr.split()
        assert len(rows) == self.jobs
        struck = {event.task for each in self.volunteers for event in each.probe.events("error")}
        for job, task, detail in self.server.rows("SELECT job, id, detail FROM attempt WHERE stage = 'failed'"):
            assert f"soak_{job}_{task}" in struck, f"task {task} failed, though it never lost its card: {detail}"
        for volunteer in self.volunteers:
            _check_no_card_was_shared(volunteer.probe)
            eventually(lambda each=volunteer: not processes_in(each.dir / "slots"), "the last apps to end")

    def figures(self):
        events = Counter(event.kind for each in self.volunteers for event in each.probe.events())
        return {
            "kills": dict(self.kills),
            "card_changes": self.card_changes,
            "tasks": dict(self.server.rows("SELECT stage, count(*) FROM attempt GROUP BY stage")),
            "app_starts": events["start"],
            "app_starts_on_cards": events["context"],
            "memory_mib": self._memory_mib(),
        }

    def _memory_mib(self):
        """By process, the medians of the second and the last quarter of the samples."""
        quarter = max(1, len(self.memory) // 4)
        parts = self.memory[quarter : 2 * quarter] or self.memory, self.memory[-quarter:]
        names = ["server", *(f"client {n}" for n in range(1, CLIENTS + 1))] if self.memory else []
        return {
            name: [round(statistics.median(sizes[index] for sizes in part) / 2**20, 1) for part in parts]
            for index, name in enumerate(names)
        }


def _check_no_card_was_shared(probe):
    """An app that says anything after another has taken its card was an orphan."""
    holders, cards = {}, {}
    for event in probe.events():
        if event.kind == "start":
            cards.pop(event.pid, None)
        elif event.kind == "context":
            holders[cards.setdefault(event.pid, event["pci"])] = event.pid
        elif event.pid in cards:
            assert holders[cards[event.pid]] == event.pid, f"{event} came after its card had been handed on"


def _volunteer(folder, server, libraries, probe_app, reports_at_once):
    (folder / "driver").mkdir(parents=True)
    volunteer = Volunteer(Stoker(folder), Driver(libraries, folder / "driver"), probe_app)
    volunteer.driver.install(*[card()] * CARDS, opencl=False)
    volunteer.cc_config(ncpus=2, report_results_immediately=int(reports_at_once))
    volunteer.preferences(work_buf_min_days=0.01, work_buf_additional_days=0)
    key = server.host().key
    volunteer.start(SimpleNamespace(url=server.url, key=key, name="soak"), wait=False)
    return volunteer


def soak(folder, libraries, probe_app, jobs, kills, seed):
    """Returns its figures. An AssertionError says which guarantee was broken."""
    began, stoker = time.monotonic(), Stoker(folder)
    shutil.copy(probe_app, folder / "probe")
    stoker("submit", stoker.write("soak.toml", BATCH.format(jobs=jobs)))
    with Server(stoker) as server, contextlib.ExitStack() as stack:
        server.start()
        volunteers = []
        for n in range(CLIENTS):
            volunteer = _volunteer(folder / f"volunteer{n}", server, libraries, probe_app, reports_at_once=n == 0)
            volunteers.append(volunteer)
            stack.callback(lambda each=volunteer: each.kill(each.clients[-1]))
        trial = Soak(server, volunteers, jobs, seed)
        trial.run(kills)
        trial.check()
    eventually(lambda: not processes_in(folder), "every process to end")
    for client in (client for volunteer in volunteers for client in volunteer.clients):
        assert "Traceback" not in client.output, client.output
    return {"jobs": jobs, "seed": seed, "seconds": round(time.monotonic() - began), **trial.figures()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name == "CUDA_VISIBLE_DEVICES"]:
        del os.environ[name]
    folder = Path(tempfile.mkdtemp(prefix="stoker-soak-"))
    print(f"Working in {folder}, which is kept if the soak fails.", flush=True)
    figures = soak(folder, build(folder / "double", basic=False), build_probe(folder / "app"), **vars(options))
    print(json.dumps(figures))
    assert figures["memory_mib"], "the quiet stretch was too short to judge memory"
    for name, (earlier, later) in figures["memory_mib"].items():
        assert later <= earlier * (1 + MOST_GROWTH), f"the memory of the {name} is not level"
    shutil.rmtree(folder)
    print("Every job was accepted once, no orphan was left, and memory is level.")


if __name__ == "__main__":
    main()
