"""A BOINC project on loopback. It shares no code with stoker, and is proved against the stock client.

    project.add_version(gpus=1, cpus=0.1)                  # the probe app; the fields are those of Version
    names = project.add_jobs(2, "--seconds 0.5", inputs=[File("data", b"abc", "in")])    # the fields of Job
    project.damage("download", cut_short(100), name="data")          # serve it, but spoil the answer, once
    project.replace("scheduler", Answer(status=503), times=2)        # do not serve it, and say this
    volunteer.start(project)
    project.wait_for_successes(names)
    assert project.output(names[0]).startswith(b"task ")
    assert project.requests[0].wants("NVIDIA").instances == 2

The kinds of call are master, config, account, notices, scheduler, download and upload. `calls` has them all.
"""

import dataclasses
import hashlib
import math
import re
import threading
import time
from urllib.parse import urlsplit

from tests.doubles.project import pages, scheduler
from tests.doubles.project.keys import SigningKey, tls_context
from tests.doubles.project.markup import Markup, element, fields
from tests.doubles.project.records import PLATFORM, File, Job, Output, Request, Version
from tests.doubles.project.server import Answer, Server, cut_short, edited, endless, stalled, wrong_bytes
from tests.support.command import eventually

__all__ = [
    "ALWAYS",
    "PLATFORM",
    "Answer",
    "File",
    "Output",
    "Project",
    "cut_short",
    "edited",
    "endless",
    "stalled",
    "wrong_bytes",
]

ALWAYS = math.inf
_KINDS = {
    "": "master",
    r"get_project_config\.php": "config",
    r"(create|lookup)_account\.php": "account",
    r"notices\.php": "notices",
    "cgi": "scheduler",
    r"download\d+/.+": "download",
    "file_upload_handler": "upload",
}


@dataclasses.dataclass
class _Hook:
    kind: str
    action: object
    times: float
    name: str


class Project:
    email = "volunteer@example.org"
    password = "secret-word"

    def __init__(self, name, program, certificate=None):
        """With a `certificate` path it speaks HTTPS, and writes the certificate there."""
        self.name, self.program, self.certificate = name, program, certificate
        self.key = hashlib.md5(name.encode()).hexdigest()
        self.accounts = {self.key: (self.email, hashlib.md5((self.password + self.email).encode()).hexdigest())}
        # For a test to set:
        self.request_delay = 0
        self.jobs_per_reply = 1000
        self.generous = False  # answer any request for a resource with all of its jobs
        self.resend_lost = False
        self.reply_fields = {}  # added to every reply, as markup.fields writes them; None takes a usual field out
        # For a test to read:
        self.calls, self.requests, self.trickles = [], [], []
        self.sent, self.reports, self.uploads = {}, {}, {}  # by the name of the task or the file
        self.hosts = {}  # the last sequence number of each host id
        self.versions, self.jobs, self.files, self.news = [], [], {}, []
        self.aborts, self.once, self.signing_keys = {}, [], [SigningKey()]
        self._damages, self._replacements, self._upload_cuts = [], [], []
        self._lock = threading.RLock()
        self._server = Server(self, certificate and tls_context(certificate))
        self.url = f"{self._server.origin}/{name}/"

    def close(self):
        self._server.close()
        assert not self._server.bugs, self._server.bugs[0]

    def add_version(self, app="probe", *, program=None, files=(), **settings):
        """A GPU version's plan class is "cuda" unless given. `program` is the content of another main program."""
        version = Version(app, **{"plan_class": "cuda" if settings.get("gpus") else ""} | settings)
        name = f"{app}_{version.number}_{version.plan_class or 'cpu'}"
        version.files = [File(name, program or self.program, executable=True), *files]
        with self._lock:
            self.files |= {file.name: file for file in version.files}
            self.versions.append(version)
        return version

    def add_jobs(self, count=1, options="--seconds 0.1", *, app="probe", fast_exit=True, **settings):
        """Returns the names of their tasks. probe_app.c lists the options."""
        command_line = f"{options} --fast-exit" if fast_exit else options
        with self._lock:
            names = [f"{self.name}_{app}_{len(self.jobs) + index}_0" for index in range(count)]
            self.jobs += [Job(name, command_line, app, **settings) for name in names]
            self.files |= {file.name: file for file in settings.get("inputs", ())}
        return names

    def add_job(self, options="--seconds 0.1", **settings):
        return self.add_jobs(1, options, **settings)[0]

    def abort(self, name, if_not_started=False):
        self.aborts[name] = "result_abort_if_not_started" if if_not_started else "result_abort"

    def send_once(self, text="", **values):
        """Adds to the next reply only: `send_once(delete_file_info="data")`."""
        with self._lock:
            self.once.append(text + fields(**values))

    def send_message(self, text, priority="notice"):
        self.send_once(f'<message priority="{priority}">{text}</message>\n')

    def send_trickle(self, name, text):
        self.send_once(element("trickle_down", f"\n{fields(result_name=name, time=int(time.time()))}{text}\n"))

    def set_preferences(self, **values):
        """The global preferences of the account."""
        source = {"source_project": self.url, "source_scheduler": f"{self.url}cgi", "mod_time": int(time.time())}
        self.reply_fields["global_preferences"] = source | values

    def set_project_preferences(self, **values):
        self.reply_fields["project_preferences"] = values

    def post_news(self, title, text):
        self.news.append((title, text, time.time()))

    def rotate_key(self, signed=True):
        """Unless `signed`, the old key is forgotten, so the new one comes with no proof."""
        self.signing_keys = [*(self.signing_keys if signed else ()), SigningKey()]

    def damage(self, kind, change, times=1, name=""):
        """Pass the answers to the next calls through `change`; only those with `name` in their address or body."""
        self._damages.append(_Hook(kind, change, times, name))

    def replace(self, kind, answer, times=1, name=""):
        """Give this Answer or text to the next calls, and act on nothing in them."""
        self._replacements.append(_Hook(kind, answer, times, name))

    def cut_upload(self, after_bytes):
        """Hang up on the next upload whose request is longer than this, and keep the data that came."""
        self._upload_cuts.append(after_bytes)

    def mend(self):
        with self._lock:
            self._damages, self._replacements, self._upload_cuts = [], [], []

    @property
    def unsent(self):
        return [job for job in self.jobs if job.name not in self.sent]

    @property
    def failures(self):
        with self._lock:
            return [report for report in self.reports.values() if not report.succeeded]

    def calls_to(self, kind):
        return [call for call in self.calls if call.kind == kind]

    def output(self, name, open_name="out"):
        return self.uploads.get(self.sent[name][0].output_name(open_name))

    def wait_for_reports(self, names=None):
        """The reports of those tasks, or else of all."""
        names = [job.name for job in self.jobs] if names is None else names
        eventually(lambda: all(name in self.reports for name in names), f"reports of {names}")
        return [self.reports[name] for name in names]

    def wait_for_successes(self, names=None):
        """The same, and each must be a success."""
        reports = self.wait_for_reports(names)
        assert all(each.succeeded for each in reports), [each.markup for each in reports if not each.succeeded]
        return reports

    def upload_certificate(self, name, max_nbytes):
        return hashlib.sha256(f"{self.key} {name} {max_nbytes}".encode()).hexdigest() + "\n.\n"

    def room_for(self, call, length):
        with self._lock:
            if self._kind(call) == "upload" and self._upload_cuts and self._upload_cuts[0] < length:
                return self._upload_cuts.pop(0)
        return length

    def answer(self, call):
        with self._lock:
            call.kind = self._kind(call)
            answer = _use(self._replacements, call)
            if answer is None:
                answer = self._serve(call)
            if isinstance(answer, str):
                answer = Answer(answer.encode(), headers={"Content-Type": "text/xml"})
            change = _use(self._damages, call)
            self.calls.append(call)
        return change(answer) if change else answer

    def _kind(self, call):
        path = urlsplit(call.target).path
        return next((kind for page, kind in _KINDS.items() if re.fullmatch(f"/{self.name}/{page}", path)), "unknown")

    def _serve(self, call):
        if call.kind == "unknown":
            return Answer(status=404)
        if call.kind != "scheduler":
            return getattr(pages, call.kind)(self, call)
        request = Request(Markup(call.body.decode(errors="replace")))
        reply = scheduler.reply_to(self, request)
        self.requests.append(request)
        return reply


def _use(hooks, call):
    for hook in hooks:
        if hook.times > 0 and hook.kind == call.kind and (hook.name in call.target or hook.name.encode() in call.body):
            hook.times -= 1
            return hook.action
    return None
