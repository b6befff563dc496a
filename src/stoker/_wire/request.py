"""A request to a scheduler. The order of the fields matters: a server acts on the platform before the versions."""

import contextlib
import re
from typing import NamedTuple

from msgspec import field

from stoker._abi.markup import VERBATIM, Element, MarkupError, block, parse
from stoker._wire import codec
from stoker._wire.codec import Verbatim
from stoker._wire.preferences import number_in
from stoker._wire.records import CLIENT_VERSION, AppVersion, NetStats, Record, TimeStats
from stoker._wire.reply import Named

_VERBATIM = VERBATIM | {"msg_from_host", "code_sign_key"}
_MOST_TAGS = 200_000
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


class Caller(Record, kw_only=True):
    """The part of the head that says who calls."""

    authenticator: str = ""
    hostid: int = 0
    rpc_seqno: int = 0
    allow_multiple_clients: bool = False
    code_sign_key: Verbatim = ""


class Claim(Record, kw_only=True):
    """A Report as a server reads it: what is missing stays missing, and costs only this report."""

    name: str = ""
    state: int | None = None
    exit_status: int | None = None
    final_elapsed_time: float = 0.0
    stderr_out: Verbatim = ""
    outputs: list[FileReport] = field(default_factory=list, name="file_info")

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
    root: Element
    caller: Caller
    cpid: str
    claims: list[Claim]
    held: list[str] | None  # the tasks that it has and does not report; None if it does not say
    trickles: list[TrickleUp]
    preferences: str  # the global ones that it has from any project
    preferences_at: float


def read_request(body: bytes) -> Request:
    """Raises MarkupError."""
    if body.count(b"<") > _MOST_TAGS:
        raise MarkupError(1, f"it has more than {_MOST_TAGS:,} tags")
    root = parse(body, _VERBATIM).root("scheduler_request")
    for child in root.children:
        if not child.closed and child.tag in ("result", "other_results", "msg_from_host", "host_info"):
            raise MarkupError(child.line, f"<{child.tag}> is never closed")
    others, host, preferences = root.find("other_results"), root.find("host_info"), root.find("global_preferences")
    return Request(
        root,
        codec.read(root, Caller),
        host.get("host_cpid")[:64] if host else "",
        [codec.read(element, Claim) for element in root.all("result")],
        [each.name for each in codec.read(others, OtherResults).results] if others else None,
        [_trickle(element.raw) for element in root.all("msg_from_host")],
        preferences.raw.strip() if preferences else "",
        (preferences and number_in(preferences.find("mod_time"))) or 0.0,
    )


def _trickle(raw: str) -> TrickleUp:
    head: dict[str, str] = {}
    start = 0
    while (match := _TRICKLE_HEAD.match(raw, start)) and match[1] not in head:
        head[match[1]], start = match[2].strip(), match.end()
    sent_at = 0.0
    with contextlib.suppress(ValueError):
        sent_at = float(int(head.get("time", "")[:18]))
    return TrickleUp(head.get("result_name", ""), sent_at, head.get("variety", ""), raw[start:].rstrip())
