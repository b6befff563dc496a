"""Puts scheduler calls on a BOINC server on this machine, stoker's or a stock one, and measures what they cost it.

Usage: python benchmarks/load.py URL KEY [-k 1] [--hosts 1000] [--rounds 1] [--seconds 300] [--pid PID]...

Each call is a new connection with a request that a stock client wrote, of about 9 KB. It reports k results and asks
for k jobs. Eight are under way at a time. In a round every host calls once. A host's first call is not measured, and
its uploads are measured apart. Jobs are not run and their results are false, so use a project made for this. No
address but loopback is contacted, whatever the server names, and no redirect is followed.
"""

import argparse
import contextlib
import gzip
import hashlib
import http.client
import ipaddress
import re
import secrets
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil

from stoker._abi.markup import MarkupError, block, escape, leaf
from stoker._wire import codec, uploads
from stoker._wire.records import File, Result
from stoker._wire.reply import Reply, UnreadableReply, read_reply

AT_A_TIME = 8

_RECORDED = Path(__file__).parents[1] / "tests/samples/wire/17-sched-report-2-ok-1-error.request.http"
_ABOUT, _REPORT = re.findall(r"(<scheduler_request>.*?)(<result>.*?</result>\n)", _RECORDED.read_text(), re.DOTALL)[0]
_HEADERS = {"Accept-Encoding": "gzip", "Content-Type": "application/x-www-form-urlencoded", "Connection": "close"}
_SCHEDULER = re.compile(r'<scheduler>\s*(.*?)\s*</scheduler>|<link rel="boinc_scheduler" href="\s*(.*?)\s*"')
_OUTPUT = b"an output\n"
_LONGEST_BYTES = 16 << 20


class LoadError(Exception):
    pass


class Load(NamedTuple):
    k: int = 1
    hosts: int = 1000
    rounds: int = 1
    seconds: float = 300.0  # for all of it


class Outcome(NamedTuple):
    calls: int
    whole: int  # the calls that had k results acknowledged and got k jobs
    acknowledged: int
    given: int
    wall_s: float
    cpu_s: float
    request_bytes: int
    reply_bytes: int
    messages: Counter[str]  # in the replies that were not whole
    uploads: int = 0
    upload_cpu_s: float = 0.0

    @property
    def cpu_ms(self) -> float:
        return 1000 * self.cpu_s / self.calls

    @property
    def upload_cpu_ms(self) -> float:
        return 1000 * self.upload_cpu_s / max(self.uploads, 1)

    @property
    def shortfall(self) -> str | None:
        if self.whole == self.calls:
            return None
        said = "".join(f" {times:,} said {words!r}." for words, times in self.messages.most_common(3))
        return (
            f"Only {self.whole:,} of {self.calls:,} replies acknowledged and gave as many as were asked:"
            f" {self.acknowledged:,} results and {self.given:,} jobs in all.{said}"
        )


class Host:
    def __init__(self, key: str, number: int) -> None:
        self.id = self.seqno = 0
        self.tasks: list[tuple[Result, list[File]]] = []
        self._versions: dict[object, str] = {}
        cpid = secrets.token_hex(16)
        self._about = _with(
            _ABOUT,
            authenticator=key,
            code_sign_key="",
            domain_name=f"load-{cpid[:12]}",
            host_cpid=cpid,
            p_fpops=4e9 + 1e5 * number,
            m_nbytes=6.4e10 + 4096 * number,
        )

    def request(self, k: int) -> bytes:
        """Its k cores are idle, and it wants no work in hand."""
        self.seqno += bool(self.id)
        wants = {"work_req_seconds": 0.1, "cpu_req_secs": 0.1, "cpu_req_instances": k, "p_ncpus": k}
        about = _with(self._about, hostid=self.id, rpc_seqno=self.seqno, now=time.time(), **wants)
        reports = "".join(_report(*task) for task in self.tasks)
        rest = block("app_versions", self._versions.values()) + block("other_results")
        return f"{about}{reports}{rest}</scheduler_request>\n".encode()

    def take(self, reply: Reply) -> int:
        """Returns how many of its reports were acknowledged."""
        if reply.hostid:
            self.id, self.seqno = reply.hostid, 0
        if reply.code_sign_key:
            self._about = self._about.replace("<code_sign_key><", f"<code_sign_key>\n{reply.code_sign_key}\n<")
        for version in reply.versions:
            version.files = []
            self._versions[version.key] = codec.write("app_version", version)
        acknowledged, files = {each.name for each in reply.acks}, {file.name: file for file in reply.files}
        kept = [task for task in self.tasks if task[0].name not in acknowledged]
        count = len(self.tasks) - len(kept)
        self.tasks = kept + [(result, [files[each.file_name] for each in result.files]) for result in reply.results]
        return count


def _with(markup: str, **values: object) -> str:
    """With other contents in the first element of each name."""
    for tag, value in values.items():
        start = markup.index(f"<{tag}>") + len(tag) + 2
        markup = markup[:start] + escape(str(value)) + markup[markup.index(f"</{tag}>", start) :]
    return markup


def _report(result: Result, outputs: list[File]) -> str:
    head, _, rest = _REPORT.partition("<file_info>")
    number, plan_class = result.version_num, leaf("plan_class", result.plan_class or None)
    head = _with(head, name=result.name, platform=result.platform, version_num=number, app_version_num=number)
    output = "<file_info>" + rest.removesuffix("</result>\n")
    files = (
        _with(output, name=file.name, nbytes=file.nbytes, md5_cksum=file.md5_cksum, upload_url=file.upload_urls[0])
        for file in outputs
    )
    return f"{head}{plan_class}{''.join(files)}</result>\n"


def loopback(url: str) -> tuple[str, int, str]:
    """The address, port and path. No name is looked up."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        address = ipaddress.ip_address("127.0.0.1" if parts.hostname == "localhost" else parts.hostname or "")
        if parts.scheme == "http" and address.is_loopback:
            return str(address), parts.port or 80, parts.path or "/"
    raise LoadError(f"{url!r} is not an http:// address on loopback, and the load goes nowhere else.")


def cpu_s(pids: Iterable[int]) -> float:
    """Of these processes and all that descend from them, also those that have ended."""
    family = {each for pid in pids for each in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True))}
    total = 0.0
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


class Generator:
    """With several URLs, which must be of one project, the calls take turns."""

    def __init__(self, urls: Sequence[str], key: str, load: Load) -> None:
        self._load, self._ends_at, self._due_at = load, time.monotonic() + load.seconds, 0.0
        self._schedulers = [self._scheduler(url) for url in urls]
        self._hosts = [Host(key, number) for number in range(load.hosts)]

    def run(self, pids: Sequence[int] = ()) -> Outcome:
        """All rounds together."""
        return Outcome._make(sum(rest, start) for start, *rest in zip(*self.rounds(pids), strict=True))

    def rounds(self, pids: Sequence[int]) -> Iterator[Outcome]:
        first = self._calls(())
        if not first.given:
            raise LoadError(f"No host got a job. {first.shortfall}")
        for _ in range(self._load.rounds):
            outputs = [file for host in self._hosts for _, files in host.tasks for file in files if not file.md5_cksum]
            cpu_before = cpu_s(pids)
            _each(self._upload, outputs)
            spent_s = cpu_s(pids) - cpu_before
            time.sleep(max(0.0, min(self._due_at, self._ends_at) - time.monotonic()))
            yield self._calls(pids)._replace(uploads=len(outputs), upload_cpu_s=spent_s)

    def _calls(self, pids: Sequence[int]) -> Outcome:
        k, urls = self._load.k, self._schedulers
        calls = [(urls[n % len(urls)], host.request(k)) for n, host in enumerate(self._hosts)]
        cpu_before, began = cpu_s(pids), time.monotonic()
        bodies = _each(lambda call: self._ask(*call), calls)
        wall_s = time.monotonic() - began
        spent_s = cpu_s(pids) - cpu_before
        whole, acknowledged, given, messages = 0, 0, 0, Counter[str]()
        for host, body in zip(self._hosts, bodies, strict=True):
            reply = read_reply(_unpacked(body), time.time())
            taken, refused = host.take(reply), any("was refused" in each.text for each in reply.messages)
            acknowledged, given = acknowledged + taken, given + len(reply.results)
            self._due_at = max(self._due_at, began + wall_s + reply.request_delay)
            if taken == len(reply.results) == k and not refused:
                whole += 1
            else:
                messages.update(each.text for each in reply.messages)
        sizes = sum(len(body) for _, body in calls), sum(map(len, bodies))
        return Outcome(len(calls), whole, acknowledged, given, wall_s, spent_s, *sizes, messages)

    def _scheduler(self, url: str) -> str:
        page = _unpacked(self._ask(f"{url.rstrip('/')}/")).decode(errors="replace")
        if not (found := _SCHEDULER.search(page)):
            raise LoadError(f"The page at {url} names no scheduler.")
        loopback(scheduler := found[1] or found[2] or "")
        return scheduler

    def _upload(self, file: File) -> None:
        file.nbytes, file.md5_cksum = len(_OUTPUT), hashlib.md5(_OUTPUT).hexdigest()
        body = self._ask(file.upload_urls[0], uploads.upload_head(file, 0) + _OUTPUT)
        if (reply := uploads.read_reply(_unpacked(body))).status:
            raise LoadError(f"An upload was refused: {reply.message!r}")

    def _ask(self, url: str, body: bytes | None = None) -> bytes:
        address, port, path = loopback(url)
        late = LoadError(f"The load was not done in {self._load.seconds:g} s.")
        if (left_s := self._ends_at - time.monotonic()) <= 0:
            raise late
        try:
            with contextlib.closing(http.client.HTTPConnection(address, port, timeout=left_s)) as connection:
                connection.request("GET" if body is None else "POST", path, body, _HEADERS)
                response = connection.getresponse()
                if response.status == 200:
                    return self._whole(response)
        except TimeoutError:
            raise late from None
        except (OSError, http.client.HTTPException) as error:
            raise LoadError(f"Cannot ask {url}: {error}.") from None
        where = f", and points to {place!r}, which is not followed" if (place := response.getheader("Location")) else ""
        raise LoadError(f"{url} answered with status {response.status}{where}.")

    def _whole(self, response: http.client.HTTPResponse) -> bytes:
        """A socket's time limit is for one read, and would let a slow answer go on for ever."""
        body = bytearray()
        while more := response.read1(1 << 16):
            body += more
            if time.monotonic() > self._ends_at:
                raise TimeoutError
            if len(body) > _LONGEST_BYTES:
                raise LoadError(f"An answer is longer than {_LONGEST_BYTES:,} bytes.")
        if response.length:
            raise http.client.IncompleteRead(bytes(body), response.length)
        return bytes(body)


def _unpacked(body: bytes) -> bytes:
    return gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body


def _each(work: Callable, items: list) -> list:
    with ThreadPoolExecutor(AT_A_TIME) as pool:
        return list(pool.map(work, items))


def _up_to(most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not 1 <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"it must be from 1 to {most:,}")
        return int(text)

    return number


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url", help="the project's, on loopback")
    parser.add_argument("key", help="of an account")
    parser.add_argument("-k", type=_up_to(100), default=1, help="results and jobs in each call")
    parser.add_argument("--hosts", type=_up_to(10_000), default=1000)
    parser.add_argument("--rounds", type=_up_to(100), default=1)
    parser.add_argument("--seconds", type=_up_to(3600), default=300, help="give up after so long")
    parser.add_argument("--pid", type=int, action="append", default=[], help="count its CPU, and its descendants'")
    given = parser.parse_args()
    try:
        cpu_s(given.pid)
        done = Generator([given.url], given.key, Load(given.k, given.hosts, given.rounds, given.seconds)).run(given.pid)
    except (LoadError, UnreadableReply, MarkupError, psutil.Error) as error:
        sys.exit(f"Error: {error}")
    print(
        f"{done.calls:,} calls: {done.calls / done.wall_s:,.0f} a second, {done.given / done.wall_s:,.0f} jobs a second"
    )
    print(f"Bytes in a call: {done.request_bytes // done.calls:,} up, {done.reply_bytes // done.calls:,} down")
    if given.pid:
        print(f"CPU for a call: {done.cpu_ms:.2f} ms; for an upload: {done.upload_cpu_ms:.2f} ms")
    print(done.shortfall or f"Every reply acknowledged {given.k} and gave {given.k}.")
    return 1 if done.shortfall else 0


if __name__ == "__main__":
    sys.exit(main())
