"""A request to a scheduler. The order of the fields matters: a server acts on the platform before the versions."""

from msgspec import field

from stoker._abi.markup import block
from stoker._wire import codec
from stoker._wire.codec import Verbatim
from stoker._wire.records import CLIENT_VERSION, AppVersion, NetStats, Record, TimeStats
from stoker._wire.reply import Named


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
