"""A request to a scheduler. The order of the fields matters: a server acts on the platform before the versions."""

import contextlib
import re
from typing import NamedTuple

from msgspec import field

from stoker._abi.markup import MarkupError, block
from stoker._wire import codec
from stoker._wire.blocks import Block, read_root
from stoker._wire.codec import Verbatim
from stoker._wire.records import CLIENT_VERSION, AppVersion, NetStats, Record, TimeStats
from stoker._wire.reply import Named

MOST_TAGS = 200_000
_TRICKLE_HEAD = re.compile(r"\s*+<(result_name|time|variety)>([^<]*+)</\1>[ \t\r]*+\n?")
_WRAPPING = re.compile(
    r"<message>\n?|</message>|</?stderr_txt>\n?|<!\[CDATA\[|]]>|<core_client_version>[^<]*+</core_client_version>"
)


class FileReport(Record, kw_only=True):
    name: str
    nbytes: float = 0.0
    max_nbytes: float | None = None
    md5_cksum: str | None = None
    status: int | None = None


class Report(Record, kw_only=True):
    name: str
    final_cpu_time: float
    final_elapsed_time: float
    exit_status: int
    state: int
    platform: str
    version_num: int
    plan_class: str | None = None
    final_peak_working_set_size: float | None = None
    final_peak_swap_size: float | None = None
    final_peak_disk_usage: float | None = None
    app_version_num: int = 0
    stderr_out: Verbatim = ""
    outputs: list[FileReport] = field(default_factory=list, name="file_info")


class OtherResult(Record, kw_only=True):
    name: str
    app_version: int | None = None  # its place among the request's versions
    plan_class: str | None = None


class OtherResults(Record, kw_only=True):
    results: list[OtherResult] = field(default_factory=list, name="other_result")


class Versions(Record, kw_only=True):
    versions: list[AppVersion] = field(default_factory=list, name="app_version")


class DiskReport(Record, kw_only=True):
    d_boinc_used_total: float = 0.0
    d_boinc_used_project: float = 0.0
    d_project_share: float = 0.0


class Head(Record, kw_only=True):
    """Who calls, and what it wants of the CPU."""

    authenticator: str
    hostid: int = 0
    rpc_seqno: int = 0
    core_client_major_version: int = CLIENT_VERSION[0]
    core_client_minor_version: int = CLIENT_VERSION[1]
    core_client_release: int = CLIENT_VERSION[2]
    resource_share_fraction: float = 1.0
    rrs_fraction: float = 1.0
    prrs_fraction: float = 1.0
    duration_correction_factor: float = 1.0
    allow_multiple_clients: int = 0
    dont_send_work: int = 0
    work_req_seconds: float = 0.0
    cpu_req_secs: float = 0.0
    cpu_req_instances: float = 0.0
    estimated_delay: float = 0.0
    client_cap_plan_class: int = 1
    platform_name: str
    alt_platforms: list[Named] = field(default_factory=list, name="alt_platform")
    code_sign_key: Verbatim = ""
    working_global_preferences: Verbatim = ""
    global_preferences: Verbatim = ""
    global_prefs_source_email_hash: str | None = None
    cross_project_id: str | None = None
    time_stats: TimeStats | None = None
    net_stats: NetStats | None = None


class Holdings(Record, kw_only=True):
    """What the host has of the project's."""

    disk_usage: DiskReport | None = None
    reports: list[Report] = field(default_factory=list, name="result")
    trickles: list[Verbatim] = field(default_factory=list, name="msg_from_host")
    sticky_files: list[FileReport] = field(default_factory=list, name="file_info")
    app_versions: Versions = field(default_factory=Versions)
    other_results: OtherResults = field(default_factory=OtherResults)


def write_request(head: Head, host_markup: str, holdings: Holdings) -> bytes:
    return block("scheduler_request", codec.contents(head), host_markup, codec.contents(holdings)).encode()


class Caller(NamedTuple):
    """The part of the head that says who calls."""

    authenticator: str
    hostid: int
    rpc_seqno: int
    allow_multiple_clients: bool
    code_sign_key: str


class Claim(NamedTuple):
    """A Report as a server reads it: what is missing stays missing, and costs only this report."""

    name: str
    state: int | None
    exit_status: int | None
    final_elapsed_time: float
    stderr_out: str
    outputs: list[FileReport]

    @property
    def stderr(self) -> str:
        """Without the client's wrapping."""
        return _WRAPPING.sub("", self.stderr_out).strip()

    @property
    def client_message(self) -> str:
        """What the client, and not the app, says went wrong."""
        before = self.stderr_out.partition("<stderr_txt>")[0]
        return " ".join(before.partition("<message>")[2].partition("</message>")[0].split())


class TrickleUp(NamedTuple):
    result_name: str
    sent_at: float
    variety: str
    text: str


class Request(NamedTuple):
    root: Block
    caller: Caller
    cpid: str
    claims: list[Claim]
    held: list[str] | None  # the tasks that it has and does not report; None if it does not say
    trickles: list[TrickleUp]
    preferences: str  # the global ones that it has from any project
    preferences_at: float


def read_request(body: bytes) -> Request:
    """Raises MarkupError."""
    if len(body) > MOST_TAGS and body.count(b"<") > MOST_TAGS:
        raise MarkupError(1, f"it has more than {MOST_TAGS:,} tags")
    root = read_root(body, "scheduler_request")
    root.whole("result", "other_results", "msg_from_host", "host_info", *Caller._fields)
    caller = Caller(
        root.text("authenticator"),
        root.integer("hostid") or 0,
        root.integer("rpc_seqno") or 0,
        root.flag("allow_multiple_clients"),
        root.raw("code_sign_key"),
    )
    others = root.block("other_results").whole("other_result").blocks("other_result")
    return Request(
        root,
        caller,
        root.block("host_info").text("host_cpid", 64),
        list(map(_claim, root.blocks("result"))),
        [_name(each, "other_result") for each in others] if "other_results" in root else None,
        [_trickle(each.raw) for each in root.all("msg_from_host")],
        root.raw("global_preferences"),
        root.block("global_preferences").amount("mod_time"),
    )


def _claim(result: Block) -> Claim:
    result.whole("file_info", *Claim._fields)
    return Claim(
        result.text("name"),
        result.integer("state"),
        result.integer("exit_status"),
        result.number("final_elapsed_time") or 0.0,
        result.raw("stderr_out"),
        list(map(_output, result.blocks("file_info"))),
    )


def _output(file: Block) -> FileReport:
    file.whole("nbytes", "md5_cksum")
    name = _name(file, "file_info")
    return FileReport(name=name, nbytes=file.number("nbytes") or 0.0, md5_cksum=file.text("md5_cksum"))


def _name(element: Block, tag: str) -> str:
    if not (name := element.whole("name").text("name")):
        raise MarkupError(1, f"<{tag}> has no <name>")
    return name


def _trickle(raw: str) -> TrickleUp:
    head: dict[str, str] = {}
    start = 0
    while (match := _TRICKLE_HEAD.match(raw, start)) and match[1] not in head:
        head[match[1]], start = match[2].strip(), match.end()
    sent_at = 0.0
    with contextlib.suppress(ValueError):
        sent_at = float(int(head.get("time", "")[:18]))
    return TrickleUp(head.get("result_name", ""), sent_at, head.get("variety", ""), raw[start:].rstrip())
