"""A volunteer's machine: a BOINC data directory, either client running on it, and the tools that talk to a client.

    volunteer.driver.install(card(), card())
    volunteer.cc_config(ncpus=4)
    client = volunteer.start(project)                   # or start_stock; returns when GUI RPC answers
    volunteer.probe.wait("context", 2)
    volunteer.boinccmd("--set_gpu_mode", "never")
    assert volunteer.rpc("get_cc_status").findtext("cc_status/gpu_mode") == "3"
    volunteer.stop(client)

Settings are keyword arguments, written as tests/doubles/project/markup.py says.
"""

import contextlib
import hashlib
import os
import re
import shutil
import socket
import subprocess
from xml.etree import ElementTree

import psutil
import pytest

from tests.doubles.project import Project
from tests.doubles.project.markup import element
from tests.support.command import Background, eventually, two_cores
from tests.support.probe import ProbeLog

_FLAGS = ("--no_info_fetch", "--allow_multiple_clients", "--skip_cpu_benchmarks")
_OPTIONS = {"report_results_immediately": 1}
_NO_OTHER_HOSTS = {"dont_contact_ref_site": 1}
_NEVER_SUSPEND = {
    "suspend_cpu_usage": 0,
    "run_if_user_active": 1,
    "run_gpu_if_user_active": 1,
    "run_on_batteries": 1,
    "disk_max_used_gb": 0,
    "disk_max_used_pct": 100,
    "disk_min_free_gb": 0,
}


def require(program, package):
    if not shutil.which(program):
        pytest.skip(f"needs {program} (Debian: {package})")


class GuiConnection:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=45)

    def ask(self, body):
        """The text of the reply, without its end mark."""
        self.socket.sendall(f"<boinc_gui_rpc_request>\n{body}</boinc_gui_rpc_request>\n\x03".encode())
        reply = b""
        while not reply.endswith(b"\x03"):
            if not (more := self.socket.recv(1 << 16)):
                raise ConnectionError(f"the client hung up after {reply!r}")
            reply += more
        return reply[:-1].decode()

    def log_in(self, password):
        nonce = ElementTree.fromstring(self.ask("<auth1/>\n")).findtext("nonce")
        digest = hashlib.md5((nonce + password).encode()).hexdigest()
        return "<authorized/>" in self.ask(element("auth2", {"nonce_hash": digest}))

    def close(self):
        self.socket.close()


class Volunteer:
    def __init__(self, stoker, driver, probe_app):
        self.stoker, self.driver, self._probe_app = stoker, driver, probe_app
        self.dir = stoker.folder / "boinc"
        self.probe = ProbeLog(stoker.folder, driver)
        self.clients = []
        stoker.env |= driver.env | {"PROBE_LOG": str(self.probe.path)}
        # Bound but not listening: no other test is given the port, and a client can still listen on it.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port = self._reservation.getsockname()[1]
        self.cc_config()
        self.preferences()

    def write(self, name, text):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def cc_config(self, log_flags=None, **options):
        record = {"log_flags": log_flags, "options": _OPTIONS | options | _NO_OTHER_HOSTS}
        return self.write("cc_config.xml", element("cc_config", record))

    def preferences(self, **values):
        """The override file. Unless told otherwise, a busy or full machine suspends nothing."""
        return self.write("global_prefs_override.xml", element("global_preferences", _NEVER_SUSPEND | values))

    def project_dir(self, project):
        return self.dir / "projects" / re.sub(r"[^\w.-]", "_", project.url.partition("://")[2]).removesuffix("_")

    def app_config(self, project, **values):
        return self.write(self.project_dir(project) / "app_config.xml", element("app_config", values))

    def app_info(self, project, **version):
        """Installs the probe app as the user's own build, in a file named own_build."""
        usual = {"app_name": "probe", "version_num": 100, "api_version": "7.20.5"}
        main = {"file_name": "own_build", "main_program": True}
        record = {
            "app": {"name": "probe"},
            "file_info": {"name": "own_build", "executable": True},
            "app_version": {**usual, **version, "file_ref": main},
        }
        path = self.write(self.project_dir(project) / "app_info.xml", element("app_info", record))
        shutil.copy(self._probe_app, path.with_name("own_build"))
        return path

    def attach(self, project):
        """Writes the account file, which a client reads when it starts."""
        record = {"master_url": project.url, "authenticator": project.key, "project_name": project.name}
        path = self.dir / f"account_{self.project_dir(project).name}.xml"
        if not path.exists():
            self.write(path, element("account", record))
        self.project_dir(project).mkdir(parents=True, exist_ok=True)

    def trust(self, project):
        """Its HTTPS certificate."""
        with (bundle := self.dir / "ca-bundle.crt").open("a") as file:
            file.write(project.certificate.read_text())
        self.stoker.env["SSL_CERT_FILE"] = str(bundle)

    def start(self, *projects, flags=(), wait=True):
        """`stoker client`, attached to those projects as well as any from before."""
        return self._started(self.stoker.start("client", *self._arguments(projects, flags)), wait)

    def start_stock(self, *projects, flags=(), wait=True):
        require("boinc", "boinc-client")
        config = (self.dir / "cc_config.xml").read_text()
        assert "<dont_contact_ref_site>1<" in config, "without this option the stock client contacts outside hosts"
        log = self.stoker.folder / f"stock{len(self.clients)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                ["boinc", *self._arguments(projects, flags)],
                cwd=self.dir,
                env=os.environ | self.stoker.env | self._stock_library_path(),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                preexec_fn=two_cores,
            )
        return self._started(Background(process, log), wait)

    def stop(self, client):
        """As a service manager would. Returns the log."""
        client.process.terminate()
        return client.ends()

    def kill(self, client):
        client.process.kill()
        client.process.wait()

    @property
    def password(self):
        return (self.dir / "gui_rpc_auth.cfg").read_text().strip()

    def connect(self):
        """A GUI RPC connection that has not logged in; use it in a `with`."""
        return contextlib.closing(GuiConnection(self.port))

    def rpc_text(self, operation, **arguments):
        with self.connect() as connection:
            assert connection.log_in(self.password)
            return connection.ask(element(operation, arguments or True))

    def rpc(self, operation, **arguments):
        """The reply's root element."""
        return ElementTree.fromstring(self.rpc_text(operation, **arguments))

    def tasks(self):
        """The result elements of get_results, by name."""
        return {result.findtext("name"): result for result in self.rpc("get_results").iter("result")}

    def wait_for_tasks(self, count):
        """Until that many are ready to run or running."""
        eventually(lambda: [task.findtext("state") for task in self.tasks().values()].count("2") >= count, "the tasks")

    def wait_for_reason(self, words):
        """Until some task's scheduler_wait_reason has those words."""

        def reasons():
            return [task.findtext("scheduler_wait_reason", "") for task in self.tasks().values()]

        eventually(lambda: any(words in reason for reason in reasons()), f"a task that waits with {words!r}")

    def notices(self):
        """The title and text of each."""
        found = self.rpc("get_notices", seqno=0).iter("notice")
        return [f"{each.findtext('title', '')} {each.findtext('description', '')}".strip() for each in found]

    def boinccmd(self, *words, status=0):
        require("boinccmd", "boinc-client")
        command = ["boinccmd", "--host", f"127.0.0.1:{self.port}", *map(str, words)]
        result = subprocess.run(command, cwd=self.dir, capture_output=True, text=True, timeout=90)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def update(self, project):
        """Makes the client call the project now, and returns that request."""
        before = len(project.requests)
        self.rpc("project_update", project_url=project.url)
        return eventually(lambda: project.requests[before:], "a scheduler request")[0]

    def close(self):
        for client in self.clients:
            self.kill(client)
        for process in psutil.process_iter(["cwd"]):  # apps outlive a client that is killed
            if (process.info["cwd"] or "").startswith(f"{self.dir}/slots/"):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self._reservation.close()
        for client in self.clients:
            print(client.output)  # pytest shows these if the test has failed
        print(*self.probe.events(), sep="\n")
        assert not any("Traceback" in client.output for client in self.clients)

    def _arguments(self, projects, flags):
        for project in projects:
            self.attach(project)
        return [*map(str, ("--dir", self.dir, "--gui_rpc_port", self.port, *_FLAGS, *flags))]

    def _stock_library_path(self):
        """The stock client looks for CUDA only under the name that has no version."""
        path, link = self.stoker.env["LD_LIBRARY_PATH"], self.stoker.folder / "libcuda.so"
        if not link.is_symlink():
            link.symlink_to(f"{path.partition(':')[0]}/libcuda.so.1")
        return {"LD_LIBRARY_PATH": f"{link.parent}:{path}"}

    def _started(self, client, wait):
        self.clients.append(client)
        if wait:
            eventually(lambda: client.process.poll() is not None or self._answers(), "GUI RPC")
            assert client.process.poll() in (None, 0), client.output
        return client

    def _answers(self):
        try:
            return self.rpc_text("exchange_versions")
        except OSError:
            return None


@pytest.fixture
def projects(probe_app, tmp_path_factory):
    """Makes a project: `projects("beta")`, `projects("gamma", https=True)`."""
    made = []

    def make(name, https=False):
        certificate = tmp_path_factory.mktemp("project") / "certificate.pem" if https else None
        made.append(Project(name, probe_app.read_bytes(), certificate))
        return made[-1]

    with contextlib.ExitStack() as stack:
        yield make
        for project in made:
            stack.callback(project.close)


@pytest.fixture
def project(projects):
    return projects("alpha")


@pytest.fixture
def volunteer(stoker, driver, probe_app, monkeypatch):
    """It has no GPU until `volunteer.driver.install`."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    machine = Volunteer(stoker, driver, probe_app)
    yield machine
    machine.close()
