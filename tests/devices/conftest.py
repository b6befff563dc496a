import asyncio
import os
import subprocess
import time
from pathlib import Path

import pytest

from stoker._devices import Limits, Monitor
from tests.support.driver import GPU_JOB

PATIENCE_S = 30


class Watch:
    """A monitor that a test can drive without being a coroutine."""

    def __init__(self, runner, monitor):
        self.run, self.monitor, self.notes = runner.run, monitor, ()

    def read(self):
        inventory = self.run(self.monitor.read())
        self.notes = inventory.notes
        return inventory.devices

    def check(self, device):
        return self.run(self.monitor.check(device))

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition(devices := self.read()):
            assert time.monotonic() < deadline, (devices, self.notes)
            self.run(asyncio.sleep(0.03))
        return devices

    def probes(self):
        """The pids of this process's live probes."""
        pids = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
        return [int(pid) for pid in pids if b"_probe" in Path(f"/proc/{pid}/cmdline").read_bytes()]


@pytest.fixture
def watch():
    monitors = []

    def start(driver=None, env=None, declared=None, **limits):
        environ = {**os.environ, **(driver.env if driver else {}), **(env or {})}
        quick = Limits(**{"first_retry_s": 0.05, "last_retry_s": 0.3} | limits)
        monitors.append(Monitor(declared or {}, environ, quick))
        return Watch(runner, monitors[-1])

    with asyncio.Runner() as runner:
        yield start
        for monitor in monitors:
            runner.run(monitor.close())


@pytest.fixture(params=["driver", "basic_driver"])
def any_driver(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def holder(tmp_path):
    """Starts a program that holds a context, and memory if asked, on one card."""
    processes = []

    def start(driver, index, *arguments):
        log = tmp_path / f"holder{len(processes)}.log"
        env = {**os.environ, **driver.env, "CUDA_VISIBLE_DEVICES": driver.uuid(index)}
        processes.append(subprocess.Popen([*GPU_JOB, "--seconds", "120", "--log", log, *arguments], env=env))
        while not (log.exists() and "ready" in log.read_text()):
            assert processes[-1].poll() is None
            time.sleep(0.01)
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
