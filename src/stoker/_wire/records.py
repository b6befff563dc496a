"""A project's apps, files and jobs, named as in scheduler replies and client_state.xml.

A client stores these as JSON, so their fields are part of its format: add fields with defaults, and rename none.
"""

from enum import IntEnum
from typing import Annotated, NamedTuple

from msgspec import Struct, field

from stoker._wire.codec import Local, Verbatim

CLIENT_VERSION = (8, 2, 0)  # the stock client whose behaviour projects, apps and tools may expect of us


class Record(Struct, kw_only=True, omit_defaults=True):
    pass


class ResultState(IntEnum):
    NEW = 0
    DOWNLOADING = 1
    READY = 2
    FAILED = 3
    UPLOADING = 4
    UPLOADED = 5
    ABORTED = 6
    UPLOAD_FAILED = 7


class Status(IntEnum):
    """Exit statuses that a client sets, and error numbers."""

    ABORTED_BY_CLIENT = 194
    OVER_DISK = 196
    OVER_TIME = 197
    OVER_RAM = 198
    NOT_STARTED = 200
    GPU_MISSING = 201
    ABORTED_BY_PROJECT = 202
    ABORTED_BY_USER = 203
    OVERDUE = 209
    DOWNLOAD_GIVEN_UP = -114
    UPLOAD_GIVEN_UP = -115
    WRONG_MD5 = -119
    BAD_SIGNATURE = -120
    FILE_TOO_BIG = -131
    OUTPUT_MISSING = -161  # BOINC's "not found", by which projects know it
    FILE_MISSING = -163
    COULD_NOT_START = -185
    DOWNLOAD_FAILED = -186
    UPLOAD_FAILED = -187
    WRONG_SIZE = -200
    TOO_MANY_EXITS = -226


class FileRef(Record, kw_only=True):
    file_name: str
    open_name: str = ""
    main_program: bool = False
    copy_file: bool = False
    optional: bool = False


class App(Record, kw_only=True):
    name: str
    user_friendly_name: str = ""
    non_cpu_intensive: bool = False
    fraction_done_exact: bool = False


class CoprocUse(Record, kw_only=True):
    type: str
    count: float = 1.0


class VersionKey(NamedTuple):
    app_name: str
    platform: str
    version_num: int
    plan_class: str


class AppVersion(Record, kw_only=True):
    app_name: str
    version_num: int = 0
    platform: str = ""
    avg_ncpus: float = 1.0
    flops: float = 0.0
    plan_class: str = ""
    api_version: str = ""
    cmdline: str = ""
    file_prefix: str = ""
    files: list[FileRef] = field(default_factory=list, name="file_ref")
    coproc: CoprocUse | None = None
    gpu_ram: float = 0.0
    dont_throttle: bool = False
    is_wrapper: bool = False
    needs_network: bool = False
    cards: list[str] = field(default_factory=list, name="stoker_card_id")  # ours: if any, the only ones that it suits

    @property
    def key(self) -> VersionKey:
        return VersionKey(self.app_name, self.platform, self.version_num, self.plan_class)


class Workunit(Record, kw_only=True):
    name: str
    app_name: str
    version_num: int = 0
    rsc_fpops_est: float = 0.0
    rsc_fpops_bound: float = 0.0
    rsc_memory_bound: float = 0.0
    rsc_disk_bound: float = 0.0
    command_line: str = ""
    files: list[FileRef] = field(default_factory=list, name="file_ref")


class Transfer(Record, kw_only=True):
    num_retries: int = 0
    first_request_time: float = 0.0
    next_request_time: float = 0.0
    time_so_far: float = 0.0
    last_bytes_xferred: float = 0.0
    is_upload: int = 0


ABSENT, PRESENT = 0, 1  # a file's status; a negative one is the error with which its transfer was given up


class File(Record, kw_only=True):
    name: str
    nbytes: float = 0.0
    max_nbytes: float = 0.0
    md5_cksum: str = ""
    sha256: str | None = field(default=None, name="stoker_sha256")  # ours
    status: int = ABSENT
    executable: bool = False
    uploaded: bool = False
    sticky: bool = False
    sticky_expire_time: float | None = None
    gzip_when_done: bool = False
    download_gzipped: bool = False  # its URLs give it compressed
    gzipped_nbytes: float | None = None
    signature_required: bool = False
    file_signature: Verbatim = ""
    download_urls: list[str] = field(default_factory=list, name="download_url")
    upload_urls: list[str] = field(default_factory=list, name="upload_url")
    transfer: Transfer | None = field(default=None, name="persistent_file_xfer")  # while one is owed
    xml_signature: Verbatim = ""
    error_msg: str | None = None
    users_own: Annotated[bool, Local] = False  # it was listed in app_info.xml, and so is never deleted
    signing_key: Annotated[str, Local] = ""  # the key to check its signature with, if the project's has changed since


class Result(Record, kw_only=True):
    name: str
    wu_name: str
    platform: str = ""
    version_num: int = 0
    plan_class: str = ""
    state: int = ResultState.NEW
    exit_status: int = 0
    final_cpu_time: float = 0.0
    final_elapsed_time: float = 0.0
    final_peak_working_set_size: float | None = None
    final_peak_swap_size: float | None = None
    final_peak_disk_usage: float | None = None
    stderr_out: Verbatim = ""  # as it is reported, with its wrapping
    report_deadline: float = 0.0
    received_time: float = 0.0
    completed_time: float | None = None
    ready_to_report: bool = False
    suspended_via_gui: bool = False
    report_immediately: bool = False
    files: list[FileRef] = field(default_factory=list, name="file_ref")


class ActiveTask(Record, kw_only=True):
    """A result that has a slot, as of its last checkpoint."""

    result_name: str
    slot: int
    checkpoint_cpu_time: float = 0.0
    checkpoint_elapsed_time: float = 0.0
    checkpoint_fraction_done: float = 0.0
    peak_working_set_size: float = 0.0
    peak_swap_size: float = 0.0
    peak_disk_usage: float = 0.0
    cards: Annotated[tuple[str, ...], Local] = ()
    model: Annotated[str | None, Local] = None
    restarts: Annotated[int, Local] = 0  # since that checkpoint


class Account(Record, kw_only=True):
    """The contents of account_*.xml."""

    master_url: str
    authenticator: str
    project_name: str = ""
    project_preferences: Verbatim = ""
    gui_urls: Verbatim = ""


class ProjectFiles(Record, kw_only=True):
    files: list[FileRef] = field(default_factory=list, name="file_ref")


class ProjectFacts(Record, kw_only=True):
    """The `project` of client_state.xml, less what the scheduler keeps in a Standing."""

    master_url: str
    project_name: str = ""
    symstore: str = ""
    user_name: str = ""
    team_name: str = ""
    host_venue: str = ""
    email_hash: str = ""
    cross_project_id: str = ""
    external_cpid: str = ""
    cpid_time: float = 0.0
    user_total_credit: float = 0.0
    user_expavg_credit: float = 0.0
    user_create_time: float = 0.0
    rpc_seqno: int = 0
    userid: int = 0
    teamid: int = 0
    hostid: int = 0
    host_total_credit: float = 0.0
    host_expavg_credit: float = 0.0
    host_create_time: float = 0.0
    resource_share: float = 100.0
    njobs_success: int = 0
    njobs_error: int = 0
    elapsed_time: float = 0.0
    last_rpc_time: float = 0.0
    anonymous_platform: bool = False
    use_symlinks: bool = False
    verify_files_on_app_start: bool = False
    non_cpu_intensive: bool = False
    suspended_via_gui: bool = False
    dont_request_more_work: bool = False
    detach_when_done: bool = False
    ended: bool = False
    attached_via_acct_mgr: bool = False
    no_rsc_apps: list[str] = []  # resources, by BOINC's names
    no_rsc_pref: list[str] = []
    scheduler_urls: list[str] = field(default_factory=list, name="scheduler_url")
    code_sign_key: Verbatim = ""
    project_files: ProjectFiles | None = None


class TimeStats(Record, kw_only=True):
    on_frac: float = 1.0
    connected_frac: float = -1.0
    cpu_and_network_available_frac: float = 1.0
    active_frac: float = 1.0
    gpu_active_frac: float = 1.0
    client_start_time: float = 0.0
    total_start_time: float = 0.0
    total_duration: float = 0.0
    total_active_duration: float = 0.0
    total_gpu_active_duration: float = 0.0
    previous_uptime: float = 0.0
    last_update: float = 0.0


class NetStats(Record, kw_only=True):
    bwup: float = 0.0
    avg_up: float = 0.0
    avg_time_up: float = 0.0
    bwdown: float = 0.0
    avg_down: float = 0.0
    avg_time_down: float = 0.0


class Identity(Record, kw_only=True):
    """The part of `host_info` that is remembered rather than read from the machine."""

    host_cpid: str = ""
    product_name: str | None = None
    p_fpops: float = 1e9
    p_iops: float = 1e9
    p_membw: float = 1e9
    p_calculated: float = 0.0


class RunMode(IntEnum):
    ALWAYS = 1
    AUTO = 2
    NEVER = 3


class Modes(Record, kw_only=True):
    """Those that the user set for good, not for a while."""

    user_run_request: int = RunMode.AUTO
    user_gpu_request: int = RunMode.AUTO
    user_network_request: int = RunMode.AUTO


_KINDS = {"nvidia": "nvidia", "cuda": "nvidia", "ati": "amd", "amd": "amd", "intel_gpu": "intel", "cpu": "cpu"}
_NAMES = {"nvidia": "NVIDIA", "amd": "ATI", "intel": "intel_gpu", "cpu": "CPU"}


def resource_of(name: str) -> str:
    """Our kind of device for BOINC's name of a resource. A declared accelerator keeps its name."""
    return _KINDS.get(name.lower(), name)


def name_of(resource: str) -> str:
    return _NAMES.get(resource, resource)


def needs_container(version: AppVersion) -> bool:
    """Whether it runs in VirtualBox, Docker, Podman or WSL. Only the name of its plan class says so."""
    return any(word in version.plan_class.lower() for word in ("vbox", "docker", "podman", "wsl"))
