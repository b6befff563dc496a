"""Puts the same work on Debian's BOINC client and on `stoker client`.

Usage: python benchmarks/client.py [rate] [gap] [bytes] [idle]

Each client starts on its own copy of one data directory, whose client_state.xml holds the tasks. A task is a signed
BOINC app that opens a context on a simulated GPU and writes a line, which is uploaded to a project on loopback. It
skips the pause in boinc_finish. No new tasks are asked for. CPU, memory and writes include a client's helpers.
"""

import contextlib
import itertools
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil
from table import Row, show, unmeasured

sys.path.append(str(Path(__file__).parents[1]))

from tests.doubles.build import build
from tests.doubles.project import PLATFORM, Project
from tests.doubles.project.markup import element, fields
from tests.support.boinc import Volunteer
from tests.support.command import Stoker, eventually
from tests.support.driver import Driver, card
from tests.support.probe import build_probe

PEER = "Debian's client"
QUEUED = 5000
EMPTY = "--seconds 0"
SETTLE_S, IDLE_S = 35, 300  # the longest round of an idle client: it looks for new cards that often
PATIENCE_S = 300


class Machine(NamedTuple):
    volunteer: Volunteer
    project: Project
    client: psutil.Process

    def exits(self, count: int) -> list[float]:
        """Waits for that many. The log is parsed only then, to leave the cores to the client."""
        log = self.volunteer.probe.path
        give_up_at = time.monotonic() + PATIENCE_S
        while not (log.exists() and log.read_bytes().count(b" exit\n") >= count):
            if time.monotonic() > give_up_at:
                sys.exit(f"Fewer than {count} tasks have ended:\n{self.volunteer.clients[-1].output[-2000:]}")
            time.sleep(0.2)
        assert not self.volunteer.probe.events("error")
        return sorted(event.time for event in self.volunteer.probe.events("exit"))

    def uploads(self, count: int) -> list[float]:
        """Waits until the project has that many outputs, and gives their times."""
        eventually(lambda: len(self.project.uploads) >= count, "the uploads", PATIENCE_S)
        assert not self.project.failures
        return [call.time for call in self.project.calls_to("upload")[:count]]

    def helpers(self) -> list[psutil.Process]:
        found = []
        for child in self.client.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if "/slots/" not in child.cwd() and child.cmdline() != self.client.cmdline():  # or it is being started
                    found.append(child)
        return found

    def cpu_s(self) -> float:
        """By the processes' own clocks, which are finer than /proc's ticks, and with helpers that have ended."""
        times = self.client.cpu_times()
        living = sum(time.clock_gettime(~each.pid << 3 | 2) for each in (self.client, *self.helpers()))
        return living + times.children_user + times.children_system

    def memory_mb(self) -> float:
        """All that the client has resident, and what its helpers do not share with it."""
        mapped = {each.path for each in self.client.memory_maps() if each.path.startswith("/")}
        theirs = [part for helper in self.helpers() for part in helper.memory_maps()]
        own = sum(part.private_clean + part.private_dirty if part.path in mapped else part.rss for part in theirs)
        return (self.client.memory_info().rss + own) / 1e6

    def written_bytes(self) -> int:
        """Whole pages, as the kernel counts them, with those of the apps that have ended."""
        return sum(each.io_counters().write_bytes for each in (self.client, *self.helpers()))


class Bench:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._libraries, self._app = build(folder / "driver", basic=False), build_probe(folder / "app")

    @contextlib.contextmanager
    def machine(self, stock: bool, cards: int, jobs: Sequence[str]) -> Iterator[Machine]:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        volunteer = Volunteer(Stoker(folder), Driver(self._libraries, folder), self._app)
        with contextlib.closing(Project("bench", self._app.read_bytes())) as project:
            volunteer.driver.install(*[card()] * cards)
            volunteer.cc_config(report_results_immediately=0, use_all_gpus=1)
            _fill(volunteer, project, jobs)
            client = (volunteer.start_stock if stock else volunteer.start)(project)
            try:
                yield Machine(volunteer, project, psutil.Process(client.process.pid))
            finally:
                volunteer.stop(client)


def _fill(volunteer: Volunteer, project: Project, jobs: Sequence[str]) -> None:
    """As if the project had sent the jobs, and their program had been downloaded."""
    version, key = project.add_version(gpus=1, cpus=0.01), project.signing_keys[-1]
    (program,) = version.files
    path = volunteer.write(volunteer.project_dir(project) / program.name, "")
    path.write_bytes(program.content)
    path.chmod(0o755)
    names = {"platform": PLATFORM, "version_num": version.number, "plan_class": version.plan_class}
    head = fields(
        project={"master_url": project.url, "scheduler_url": f"{project.url}cgi", "code_sign_key": f"\n{key.public}"}
        | {"dont_request_more_work": True},
        app={"name": version.app},
        file={"name": program.name, "nbytes": len(program.content), "status": 1, "executable": True}
        | {"signature_required": True, "file_signature": f"\n{key.sign(program.content)}"},
        app_version={"app_name": version.app, **names, "avg_ncpus": version.cpus, "flops": version.flops}
        | {"api_version": version.api_version, "coproc": {"type": "NVIDIA", "count": 1}}
        | {"file_ref": {"file_name": program.name, "main_program": True}},
    )
    tasks = "".join(_task(project, project.add_job(options), names) for options in jobs)
    project.sent = {job.name: (job, version) for job in project.jobs}
    volunteer.write("client_state.xml", element("client_state", f"\n{head}{tasks}{fields(platform_name=PLATFORM)}"))


def _task(project: Project, name: str, version: dict[str, object]) -> str:
    job, output, now = project.jobs[-1], f"{name}_out", int(time.time())
    return fields(
        file={"name": output, "max_nbytes": 1000, "upload_url": f"{project.url}file_upload_handler"}
        | {"xml_signature": f"\n{project.upload_certificate(output, 1000)}"},
        workunit={"name": name[:-2], "app_name": job.app, "version_num": version["version_num"]}
        | {"rsc_fpops_est": 1e10, "rsc_fpops_bound": 1e15, "rsc_memory_bound": 1e8, "rsc_disk_bound": 1e8}
        | {"command_line": f"\n{job.command_line}\n"},
        result={"name": name, "wu_name": name[:-2], "state": 2, **version, "received_time": now}
        | {"report_deadline": now + job.deadline, "file_ref": {"file_name": output, "open_name": "out"}},
    )


def _compared(work: str, unit: str, ours: float, theirs: float, target: str, met: bool) -> Row:
    return Row(work, unit, ours, PEER, theirs, target=target, met=met)


def rate(bench: Bench) -> Iterator[Row]:
    """From the first output that the project gets to the last, so that the shorter trial bears no more start-up."""

    def measure(stock: bool, count: int) -> float:
        with bench.machine(stock, 8, [EMPTY] * 1000) as machine:
            machine.exits(count)
            first, *rest = machine.uploads(count)
            return len(rest) / (rest[-1] - first)

    ours, theirs = measure(False, 1000), measure(True, 40)
    yield _compared("Empty tasks on 8 simulated GPUs", "a second", ours, theirs, "100 times", ours >= 100 * theirs)


def gap(bench: Bench) -> Iterator[Row]:
    """The lengths are spread over a second, so that the exits meet a client that polls at every phase."""

    def measure(stock: bool) -> float:
        jobs = [f"--seconds {step / 20}" for step in range(21)]
        with bench.machine(stock, 1, jobs) as machine:
            exits = machine.exits(len(jobs))
            machine.uploads(len(jobs))
            starts = [event.time for event in machine.volunteer.probe.events("start")]
            return 1000 * statistics.median(start - exit for exit, start in zip(exits[:-1], starts[1:], strict=True))

    ours, theirs = measure(False), measure(True)
    yield _compared("One task's exit to the next one's start", "ms", ours, theirs, "a fiftieth", ours <= theirs / 50)


def written(bench: Bench) -> Iterator[Row]:
    """On one card, with tasks so long that each upload is committed before the next task ends."""

    def measure(stock: bool, count: int) -> float:
        with bench.machine(stock, 1, ["--seconds 0.25"] * QUEUED) as machine:
            first, before = len(machine.exits(2)), machine.written_bytes()
            last, after = len(machine.exits(first + count)), machine.written_bytes()
            machine.uploads(last)
            return (after - before) / (last - first) / 1000

    ours, theirs = measure(False, 200), measure(True, 30)
    work = f"Written for each finished task, {QUEUED:,} queued"
    yield _compared(work, "kB", ours, theirs, "a hundredth", 0 < ours <= theirs / 100)


def idle(bench: Bench) -> Iterator[Row]:
    """The four clients idle side by side. Each has taken the directory over, and called the project."""
    with contextlib.ExitStack() as stack:
        machines = [
            stack.enter_context(bench.machine(stock, 1, ["--until never"] * count))
            for count, stock in itertools.product((1, QUEUED), (False, True))
        ]
        for machine in machines:
            machine.volunteer.probe.wait("start")
            machine.volunteer.update(machine.project)
        time.sleep(SETTLE_S)
        before = [machine.cpu_s() for machine in machines]
        time.sleep(IDLE_S)
        cpu = [100 * (machine.cpu_s() - cpu_s) / IDLE_S for machine, cpu_s in zip(machines, before, strict=True)]
        mb = [machine.memory_mb() for machine in machines]
        turns = [[_listing_ms(machine) for machine in machines[2:]] for _ in range(41)]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    queued = f"{QUEUED:,} queued"
    yield _compared(f"`boinccmd --get_tasks`, {queued}", "ms", ours, theirs, "no slower", ours <= theirs)
    yield _compared("Idle with one task: CPU", "% of a core", *cpu[:2], "under 0.3%", cpu[0] < 0.3)
    yield _compared("Idle with one task: memory", "MB", *mb[:2], "under 60 MB", mb[0] < 60)
    yield Row(f"Idle with {queued}: CPU", "% of a core", cpu[2], PEER, cpu[3])
    yield _compared(f"Idle with {queued}: memory", "MB", *mb[2:], "no more", mb[2] <= mb[3])


def _listing_ms(machine: Machine) -> float:
    began = time.monotonic()
    listing = machine.volunteer.boinccmd("--get_tasks")
    taken_s = time.monotonic() - began
    assert listing.count("WU name:") == QUEUED
    return 1000 * taken_s


PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {"rate": rate, "gap": gap, "bytes": written, "idle": idle}


def rows(parts: Sequence[str] = ()) -> Iterator[Row]:
    if not (shutil.which("boinc") and shutil.which("g++") and Path("/usr/include/boinc").is_dir()):
        yield unmeasured("The client", "Debian's boinc-client, libboinc-app-dev and g++")
        return
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for part in parts or PARTS:
            yield from PARTS[part](bench)


if __name__ == "__main__":
    sys.exit(not show(rows(sys.argv[1:])) if set(sys.argv[1:]) <= PARTS.keys() else __doc__)
