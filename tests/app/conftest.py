"""A batch file made into what a server would send, and a slot in which the test plays the client."""

import contextlib
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from stoker._abi.channels import Channel, Channels, Report
from stoker._abi.markup import block, leaves
from stoker._batch.batch_file import from_file
from stoker._model.plans import PlanClass
from stoker._model.release import Policy, Release, Version
from stoker._release.launched import PLATFORMS, check_launchable, launcher_files, shape_of
from stoker._release.sheets import sheet, unpack
from tests.support.command import eventually

PLATFORM = next(each for each in PLATFORMS if each.startswith(os.uname().machine))
VERSION = Version(variant="cpu", platform=PLATFORM, plan_class=PlanClass(), files=())
LAUNCHED = Release(launched=True, versions=(VERSION,), policy=Policy())
_RUN = ("stoker_launcher", "stoker_data")  # a server may call a data file executable


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Submitted:
    def __init__(self, folder, toml, files):
        for name, content in {"batch.toml": toml, **files}.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            path.chmod(0o755 if path.read_bytes().startswith(b"#!") else 0o644)
        self.path = folder / "batch.toml"
        plan = from_file(self.path, {}, served=True)
        self.batch, jobs = plan.resolve(lambda path, _: hashlib.sha256(path.read_bytes()).hexdigest(), folder)
        self.jobs = list(jobs)
        self.shape = shape_of(job.work for job in self.jobs)
        self.warnings = check_launchable(self.batch, self.shape)
        sources = launcher_files(self.batch, self.batch.programs[0], self.shape, PLATFORM)
        self.signed = {s.name: s.content.read_bytes() if isinstance(s.content, Path) else s.content for s in sources}
        self.sheets = [sheet(LAUNCHED, VERSION, job.work, job.name) for job in self.jobs]

    def inputs(self, index):
        return {each.name: Path(self.jobs[index].work.file.source).read_bytes() for each in self.sheets[index].inputs}


class Host:
    def __init__(self, folder, python):
        self.slot, self.project = folder / "slots/0", folder / "projects/p"
        for made in (self.slot, self.project, folder / "bin"):
            made.mkdir(parents=True)
        (folder / "bin/python3").symlink_to(python)
        self.env = {"PATH": f"{folder}/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": "../../projects/p:.:../..", "HOME": "/"}
        self.init = {"client_pid": os.getpid(), "ncpus": 1.0, "gpu_device_num": -1}
        self.coprocs = ""
        self.words = []
        self.process = None

    def put(self, files):
        for name, content in files.items():
            (self.project / f"file_{name}").write_bytes(content)
            (self.project / f"file_{name}").chmod(0o644 if name.startswith("stoker_") and name not in _RUN else 0o755)
            (self.slot / name).write_text(f"<soft_link>../../projects/p/file_{name}</soft_link>\n")

    def take(self, submitted, index=0):
        self.put(submitted.signed | submitted.inputs(index))
        self.words = ["stoker_launcher", submitted.sheets[index].command_line]
        return self

    def start(self):
        hardware = block("host_info", block("coprocs", self.coprocs))
        (self.slot / "init_data.xml").write_text(block("app_init_data", leaves(**self.init), hardware))
        self.channels = Channels.create(self.slot)
        with (self.slot / "stderr.txt").open("ab") as stderr:
            argv = [f"../../projects/p/file_{self.words[0]}", *self.words[1:]]
            self.process = subprocess.Popen(argv, cwd=self.slot, env=self.env, stdout=subprocess.DEVNULL, stderr=stderr)
        return self

    def tell(self, message):
        eventually(lambda: self.channels.send(Channel.CONTROL, message), "room in the channel")
        eventually(lambda: not self.channels.full(Channel.CONTROL), "the message to be taken")

    def report(self, condition):
        def fitting():
            text = self.channels.receive(Channel.STATUS)
            return text and condition(Report.read(text)) and Report.read(text)

        return eventually(fitting, "a status message")

    def ends(self, status=0):
        assert self.process.wait(45) == status, self.stderr
        assert "Traceback" not in self.stderr
        return self.stderr

    def written(self, name):
        """The text of a file in the job's folder, once it has a whole line."""

        def text():
            found = "".join(path.read_text() for path in self.slot.glob(f"stoker-*/job/{name}"))
            return found.endswith("\n") and found

        return eventually(text, name)

    @property
    def stderr(self):
        return (self.slot / "stderr.txt").read_text(errors="replace")

    @property
    def finished(self):
        return (self.slot / "boinc_finish_called").exists()

    def outputs(self):
        self.ends()
        assert (self.slot / "boinc_finish_called").read_text() == "0\n"
        unpack(LAUNCHED, {"stoker_outputs": self.slot / "stoker_outputs"}, self.slot.parent / "unpacked")
        return tree(self.slot.parent / "unpacked")

    def processes(self):
        found = psutil.process_iter(["cwd"])
        return [process for process in found if f"{process.info['cwd']}/".startswith(f"{self.slot}/")]


@pytest.fixture
def submit(tmp_path):
    return lambda toml, files=None, folder="batch": Submitted(tmp_path / folder, toml, files or {})


@pytest.fixture
def hosts(tmp_path):
    """Their python3 has no stoker. STOKER_TEST_PYTHON names another, such as the oldest that hosts may have."""
    made = []

    def make():
        python = os.environ.get("STOKER_TEST_PYTHON") or os.path.realpath(sys.executable)
        made.append(Host(tmp_path / f"host{len(made)}", python))
        return made[-1]

    yield make
    for host in made:
        for process in host.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        if host.process:
            host.process.wait()


@pytest.fixture
def host(hosts):
    return hosts()
