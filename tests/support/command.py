"""Runs the real `stoker` command, on two cores, in a folder of its own."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stoker._system import processes
from tests.support.driver import GPU_JOB

REPOSITORY = Path(__file__).parents[2]


def eventually(condition, what="", seconds=45):
    """The first true value of `condition()`. The time only bounds a test that has failed."""
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, f"still waiting: {what}"
        time.sleep(0.03)
    return value


def alive(pid):
    process = processes.read(int(pid))
    return process is not None and not process.dead


def two_cores():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


class Background:
    def __init__(self, process, log):
        self.process = process
        self._log = log

    @property
    def output(self):
        return self._log.read_text()

    def says(self, text):
        eventually(lambda: text in self.output or self.process.poll() is not None, text)
        assert text in self.output

    def ends(self, status=0):
        assert self.process.wait(timeout=120) == status, self.output
        return self.output


class Stoker:
    def __init__(self, folder):
        self.folder = folder
        self.env = {}
        self.started = []
        self._wrapper = []

    def obey_permissions(self):
        """From now on, even if the tests run as root."""
        if os.geteuid() == 0:
            if not shutil.which("setpriv"):
                pytest.skip("needs setpriv, from util-linux")
            dropped = "-dac_override,-dac_read_search"
            self._wrapper = ["setpriv", f"--bounding-set={dropped}", f"--inh-caps={dropped}"]

    def __call__(self, *words, status=0, stdin=None):
        """Returns stdout and stderr together."""
        result = self.run(*words, status=status, stdin=stdin)
        return result.stdout + result.stderr

    def run(self, *words, status=0, stdin=None):
        result = subprocess.run(**self.launch(words), input=stdin or "", capture_output=True, text=True, timeout=150)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def json(self, command, *words, status=0):
        return json.loads(self.run(command, "--json", *words, status=status).stdout)

    def start(self, *words):
        log = self.folder / f"run{len(self.started)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                **self.launch(words), stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        self.started.append(process)
        return Background(process, log)

    def launch(self, words):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        return {
            "args": [*self._wrapper, sys.executable, "-P", "-m", "stoker", *map(str, words)],
            "cwd": self.folder,
            "env": os.environ | {"PATH": path} | self.env,
            "preexec_fn": two_cores,
        }

    def write(self, name, text=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return name

    def commands(self, *lines):
        return "--from", self.write("jobs.txt", "\n".join(lines))

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def pid(self, name):
        return int(eventually(lambda: self.lines(name), name)[0])

    def gpu_job(self, *options, name="{n}"):
        return [*GPU_JOB, "--log", str(self.folder / "gpu.log"), "--name", name, *map(str, options)]

    def gpu_line(self, name, *options):
        return shlex.join(self.gpu_job(*options, name=name))

    def gpu_events(self, event=None):
        entries = [json.loads(line) for line in self.lines("gpu.log") if line.endswith("}")]
        return [entry for entry in entries if event in (None, entry["event"])]

    def ready(self, count):
        """Wait until that many GPU jobs have opened their contexts."""
        eventually(lambda: len(self.gpu_events("ready")) >= count, f"{count} jobs on their cards")
        return self.gpu_events("ready")

    def peak_per_card(self):
        """The most jobs that each card had at once, by the jobs' own account."""
        now, peak = {}, {}
        for entry in sorted(self.gpu_events(), key=lambda entry: entry["time"]):
            for uuid in entry["uuids"]:
                pids = now.setdefault(uuid, set())
                (pids.add if entry["event"] == "ready" else pids.discard)(entry["pid"])
                peak[uuid] = max(peak.get(uuid, 0), len(pids))
        return peak


def until(name):
    """A shell command that ends when the file exists."""
    return f"until [ -e {name} ]; do sleep 0.05; done"


@pytest.fixture
def stoker(tmp_path):
    command = Stoker(tmp_path)
    yield command
    for process in command.started:
        if process.poll() is None:
            process.send_signal(signal.SIGKILL)  # its guardian ends its jobs
            process.wait()
