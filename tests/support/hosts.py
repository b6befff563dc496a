"""Simulated hosts, and a project for them to call.

A `Host` speaks the protocol through a link: `Http(url)` to a real server, or a `Running` engine in this process. It
runs no program: what it does with a task is a function from the task to the bytes of its outputs, or to an exit status.
`publish` puts up a batch of native jobs for it, whose command line is the job's number.
"""

import asyncio
import functools
import hashlib
import http.client
import itertools
import logging
import secrets
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from stoker._abi.markup import block, leaves
from stoker._model.batch import Batch, File, NewJob, Program, Work
from stoker._model.plans import PlanClass
from stoker._model.release import Blob, Function, Policy, Release, Shipped, Version
from stoker._model.work import Demand, Variant
from stoker._server.engine import Engine, Refusal
from stoker._store import Project, Store, accounts, served, set_setting
from stoker._wire import signatures, uploads
from stoker._wire.records import ResultState
from stoker._wire.reply import read_reply
from stoker._wire.request import FileReport, Head, Holdings, OtherResult, OtherResults, Report, Versions, write_request

LINUX = "x86_64-pc-linux-gnu"
PLAIN = PlanClass()


class Task(NamedTuple):
    result: object
    workunit: object
    files: dict

    @property
    def name(self):
        return self.result.name

    @property
    def line(self):
        return self.workunit.command_line

    @property
    def outputs(self):
        return [self.files[each.file_name] for each in self.result.files]


def honest(task):
    return f"answer to {task.line}\n".encode()


def failing(task):
    return 7


def lying(task):
    """Like a client, it sends the same bytes when it repeats an upload."""
    return f"a lie of {task.name}\n".encode()


class Host:
    def __init__(self, link, key, does=honest, *, cores=1, name="sim", platform=LINUX, coprocs="", versions=()):
        self.link, self.key, self.does = link, key, does
        self.cores, self.name, self.platform, self.coprocs, self.versions = cores, name, platform, coprocs, versions
        self.id = self.seqno = 0
        self.cpid, self.signing_key = secrets.token_hex(16), ""
        self.tasks = {}  # by name, until it has done them
        self.reports = {}  # by name, until they are acknowledged
        self.received = []  # every task, each time that it came

    def request(self, want=0, seconds=0.001, extra=""):
        """Asks for work for `want` idle cores."""
        self.seqno += bool(self.id)
        head = Head(authenticator=self.key, hostid=self.id, rpc_seqno=self.seqno, platform_name=self.platform)
        head.code_sign_key, head.cpu_req_instances = self.signing_key, want
        head.work_req_seconds = head.cpu_req_secs = seconds if want else 0.0
        facts = leaves(domain_name=self.name, host_cpid=self.cpid, p_ncpus=self.cores, p_fpops=5e9, os_name="Linux")
        about = block("host_info", facts, leaves(m_nbytes=6.4e10, d_total=1e12, d_free=1e12))
        holdings = Holdings(
            reports=list(self.reports.values()),
            app_versions=Versions(versions=list(self.versions)),
            other_results=OtherResults(results=[OtherResult(name=name) for name in self.tasks]),
        )
        return write_request(head, about + (self.coprocs and block("coprocs", self.coprocs)) + extra, holdings)

    def call(self, want=0, **options):
        return self.take(self.link.schedule(self.request(want, **options)))

    def take(self, body):
        reply = read_reply(body, time.time())
        if reply.hostid:
            self.id, self.seqno = reply.hostid, 0
        self.signing_key = reply.code_sign_key or self.signing_key
        for each in reply.acks:
            self.reports.pop(each.name, None)
        for each in reply.aborts + reply.aborts_if_not_started:
            self.tasks.pop(each.name, None)
        workunits, files = {each.name: each for each in reply.workunits}, {each.name: each for each in reply.files}
        for result in reply.results:
            self.tasks[result.name] = task = Task(result, workunits[result.wu_name], files)
            self.received.append(task)
        return reply

    def fetch(self, want=1):
        """The tasks that one call brings."""
        return [self.tasks[result.name] for result in self.call(want).results]

    def finish(self, task, outcome=None, stderr=""):
        """Uploads its outputs and makes its report, which goes with the next call. Returns that report."""
        outcome = self.does(task) if outcome is None else outcome
        status, files = outcome if isinstance(outcome, int) else 0, []
        for file in () if status else task.outputs:
            if self.link.upload(file, outcome):
                status = -187
            files.append(FileReport(name=file.name, nbytes=len(outcome), md5_cksum=hashlib.md5(outcome).hexdigest()))
        self.tasks.pop(task.name, None)
        self.reports[task.name] = Report(
            name=task.name,
            final_cpu_time=1.0,
            final_elapsed_time=1.0,
            exit_status=status,
            state=ResultState.FAILED if status else ResultState.UPLOADED,
            platform=task.result.platform,
            version_num=task.result.version_num,
            stderr_out=stderr and f"<![CDATA[\n<stderr_txt>\n{stderr}\n</stderr_txt>\n]]>",
            outputs=files,
        )
        return self.reports[task.name]

    def turn(self):
        """Does what it holds, reports that, and asks for more. After an error of the link it can simply be repeated."""
        for task in list(self.tasks.values()):
            self.finish(task)
        return self.call(self.cores)

    def do(self, outcome=None):
        """Fetches one task, does it and reports it."""
        (task,) = self.fetch()
        self.finish(task, outcome)
        self.call()
        return task


class Http:
    """Raises OSError if the server is not there, or wants the call repeated. Change `url` to go to another."""

    def __init__(self, url):
        self.url = url

    def schedule(self, body):
        return self._post("cgi", body)

    def upload(self, file, data):
        """Returns the cause if it is refused for good."""
        file.nbytes, file.md5_cksum = len(data), hashlib.md5(data).hexdigest()
        reply = uploads.read_reply(self._post("file_upload_handler", uploads.upload_head(file, 0) + data))
        if reply.status == uploads.UploadStatus.RETRY:
            raise ConnectionError(reply.message)
        return reply.message if reply.status else None

    def _post(self, page, body):
        address = urlsplit(self.url)
        connection = http.client.HTTPConnection(address.netloc, timeout=60)
        try:
            connection.request("POST", address.path + page, body)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            return response.read()
        except http.client.HTTPException as error:
            raise ConnectionError(error) from error
        finally:
            connection.close()


class Running:
    """An engine on an event loop in another thread, with a clock that a test can move on. Use it in a `with`."""

    def __init__(self, site, *, keeping=True):
        self.site, self.lead_s, self._keeping = site, 0.0, None
        self.db = site.connect()
        self.project = Project(site.layout, self.db)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.store = Store(site)
        self.engine = Engine(self.store, site, "http://127.0.0.1:1/", self.now)
        self._names = itertools.count(1)
        self.bugs = []  # that the engine has outlived; any that is left here fails the test
        logging.getLogger("stoker.server").addFilter(self._note)
        if keeping:
            self.start_keeping()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop_keeping()
        finally:
            self.wait(self.store.close())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self.db.close()
            logging.getLogger("stoker.server").removeFilter(self._note)
        assert not self.bugs

    def _note(self, record):
        if record.exc_info:
            self.bugs.append(record.exc_info[1])
        return True

    def start_keeping(self):
        async def start():
            return asyncio.create_task(self.engine.run())

        self._keeping = self.wait(start())
        self.wait(self.engine.keeper.time.now())  # or else time that a test passes could count as time it was away

    def stop_keeping(self):
        async def stop(task):
            task.cancel()
            await asyncio.wait([task])
            return task.cancelled() or task.result()

        if task := self._keeping:
            self._keeping = None
            self.wait(stop(task))

    def wait(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def now(self):
        return time.time() + self.lead_s

    def pass_time(self, seconds):
        self.lead_s += seconds
        self._loop.call_soon_threadsafe(self.engine.keeper.wake)

    def write(self, work, *arguments):
        with self.db.transaction():
            return work(self.db, *arguments)

    def host(self, does=honest, *, key=None, **options):
        """Of a new account, unless a key is given."""
        return Host(self, key or self.write(accounts.create_guest, f"guest {next(self._names)}"), does, **options)

    def schedule(self, body):
        return self.wait(self.engine.schedule(body, "127.0.0.1"))

    def upload(self, file, data):
        """As the upload handler does it. Returns the cause if it is refused."""
        slot = self.wait(self.engine.upload_slot(file.name, file.xml_signature))
        if isinstance(slot, Refusal):
            return slot.message
        with tempfile.NamedTemporaryFile(buffering=0) as piece:
            piece.write(data)
            self.site.blobs.append(slot.key, 0, Path(piece.name))
        refusal = self.wait(self.engine.uploaded(slot, self.site.blobs.finish(slot.key)))
        return refusal and refusal.message


@functools.cache
def signing_key():
    return signatures.new_key()


def stored(site, folder, data):
    blob = Blob(hashlib.sha256(data).hexdigest(), hashlib.md5(data).hexdigest(), len(data))
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        site.blobs.put(f"{folder}/{blob.sha256}", Path(file.name))
    return blob


def function(site, name, source):
    return Function(f"rules:{name}", stored(site, "code", source.encode()))


def publish(site, jobs=1, *, name="study", program=b"v1", classes=(PLAIN,), inputs=None, now=None, **policy):
    """`jobs` is how many, or their numbers. `inputs` gives a job's own file from its number. Returns the receipt."""
    app = stored(site, "in", program)
    files = (Shipped(name="app", blob=app, main=True, signature=signatures.sign(signing_key(), app.md5)),)
    versions = tuple(
        Version(variant=each.name or "cpu", platform=LINUX, plan_class=each, files=files, arguments=("{n}",))
        for each in classes
    )
    release = Release(launched=False, versions=versions, policy=Policy(**policy), outputs=("out",))
    programs = tuple(Program(Variant(version.variant, Demand()), ("app", "{n}")) for version in versions)
    numbers = range(1, jobs + 1) if isinstance(jobs, int) else jobs
    blobs = {n: stored(site, "in", inputs(n)) for n in numbers} if inputs else {}
    own = {n: File("data.txt", "/data.txt", blob.sha256, blob.size) for n, blob in blobs.items()}
    new = (NewJob(str(n).encode(), f"n={n}", Work({"n": str(n)}, file=own.get(n))) for n in numbers)
    with site.connect() as db, db.transaction():
        set_setting(db, "code_sign_key", signatures.public_text(signing_key()))
        batch = Batch(name=name, programs=programs)
        return served.publish(db, now or time.time(), batch, release, new, blobs.values())
