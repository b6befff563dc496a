"""What a volunteer's files say. Fields are named as their tags."""

from typing import Generic, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from stoker._input.problems import Problem as Problem
from stoker._wire.records import App, AppVersion, File, resource_of

T = TypeVar("T")

IDLE_FORMS = ("cpu_usage_limit", "max_ncpus_pct", "suspend_cpu_usage")  # the preferences that have a niu_ form


class Reading(Struct, Generic[T], frozen=True):
    best: T  # what could be read safely, for when there is nothing earlier to keep
    problems: tuple[Problem, ...] = ()

    @property
    def value(self) -> T | None:
        """None if there is an error."""
        return None if any(problem.error for problem in self.problems) else self.best


class CardName(Struct, frozen=True, kw_only=True):
    """Some cards: those that match every field that is set."""

    type: str | None = None  # as BOINC spells it
    device_num: int | None = None  # counted within its vendor
    uuid: str | None = None  # or a PCI address


class Exclusion(Struct, frozen=True, kw_only=True):
    url: str
    cards: CardName
    app: str | None = None


class Declared(Struct, frozen=True, kw_only=True):
    type: str
    count: int
    device_nums: tuple[int, ...] = ()
    peak_flops: float = 0.0
    non_gpu: bool = False


class CardHeat(Struct, frozen=True, kw_only=True):
    cards: CardName
    max_temperature: int


class Reservation(Struct, frozen=True, kw_only=True):
    cards: CardName
    program: str


class Proxy(Struct, kw_only=True):
    use_http_proxy: bool = False
    use_http_auth: bool = False
    http_server_name: str = ""
    http_server_port: int = 80
    http_user_name: str = ""
    http_user_passwd: str = ""
    use_socks_proxy: bool = False
    socks_server_name: str = ""
    socks_server_port: int = 80
    socks5_user_name: str = ""
    socks5_user_passwd: str = ""
    socks5_remote_dns: bool = False
    no_proxy: str = ""


class Options(Struct, kw_only=True):
    """cc_config.xml, with the command line's flags on top."""

    abort_jobs_on_exit: bool = False
    allow_multiple_clients: bool = False
    allow_remote_gui_rpc: bool = False
    alt_platforms: list[str] = field(default_factory=list, name="alt_platform")
    declared: list[Declared] = field(default_factory=list, name="coproc")
    device_name: str = ""
    disallow_attach: bool = False
    dont_check_file_sizes: bool = False
    exclusions: list[Exclusion] = field(default_factory=list, name="exclude_gpu")
    exclusive_apps: list[str] = field(default_factory=list, name="exclusive_app")
    exclusive_gpu_apps: list[str] = field(default_factory=list, name="exclusive_gpu_app")
    exit_after_finish: bool = False
    exit_when_idle: bool = False
    fetch_minimal_work: bool = False
    fetch_on_update: bool = False
    http_transfer_timeout: float = 300.0
    ignored: list[CardName] = []  # by ignore_*_dev and ignore_gpu
    ignored_ttys: list[str] = field(default_factory=list, name="ignore_tty")
    max_event_log_lines: int = 2000
    max_file_xfers: int = 8
    max_file_xfers_per_project: int = 2
    max_tasks_reported: int = 0
    ncpus: int = -1
    no_alt_platform: bool = False
    no_gpus: bool = False
    no_priority_change: bool = False
    process_priority: int = -1
    process_priority_special: int = -1
    proxy: Proxy | None = field(default=None, name="proxy_info")
    report_results_immediately: bool = False
    simple_gui_only: bool = False
    skip_cpu_benchmarks: bool = False
    start_delay: float = 0.0
    suppress_net_info: bool = False
    unsigned_apps_ok: bool = False
    # Beyond the stock client's:
    quit_grace_seconds: float = 60.0
    frozen_seconds: float = 120.0
    max_cpu_temperature: int | None = None
    heat_limits: list[CardHeat] = field(default_factory=list, name="gpu_temperature")
    reservations: list[Reservation] = field(default_factory=list, name="reserve_gpu")
    # Without effect, and kept so that a tool which edits the file does not lose them:
    log_flags: dict[str, bool] = {}
    others: list[tuple[str, str | float | bool]] = []

    @property
    def accelerators(self) -> dict[str, int]:
        """How many of each kind are declared."""
        return {resource_of(each.type): each.count for each in self.declared}


class Day(Struct, frozen=True, kw_only=True):
    """A pair of hours that are equal leaves the usual pair in force."""

    day_of_week: int  # 0 is Sunday
    start_hour: float = 0.0
    end_hour: float = 0.0
    net_start_hour: float = 0.0
    net_end_hour: float = 0.0


class Prefs(Struct, kw_only=True):
    """global_prefs.xml for this host's venue, with the override on top. A limit of 0 is no limit.

    Some are only passed on: those for Android, for dial-up, which is the Manager's business, and for checking images.
    """

    source_project: str = ""
    mod_time: float = 0.0
    battery_charge_min_pct: float = 90.0
    battery_max_temperature: float = 40.0
    confirm_before_connecting: bool = True
    cpu_scheduling_period_minutes: float = 60.0
    cpu_usage_limit: float = 100.0
    daily_xfer_limit_mb: float = 0.0
    daily_xfer_period_days: int = 0
    days: list[Day] = field(default_factory=list, name="day_prefs")
    disk_interval: float = 60.0
    disk_max_used_gb: float = 0.0
    disk_max_used_pct: float = 90.0
    disk_min_free_gb: float = 0.1
    dont_verify_images: bool = False
    end_hour: float = 0.0
    hangup_if_dialed: bool = False
    idle_time_to_run: float = 3.0  # minutes
    leave_apps_in_memory: bool = False
    max_bytes_sec_down: float = 0.0
    max_bytes_sec_up: float = 0.0
    max_cpus: int = 0
    max_ncpus_pct: float = 0.0
    net_end_hour: float = 0.0
    net_start_hour: float = 0.0
    network_wifi_only: bool = False
    # While the computer is not in use. None is the same as while it is.
    niu_cpu_usage_limit: float | None = None
    niu_max_ncpus_pct: float | None = None
    niu_suspend_cpu_usage: float | None = None
    override_file_present: bool = False
    ram_max_used_busy_pct: float = 50.0
    ram_max_used_idle_pct: float = 90.0
    run_gpu_if_user_active: bool = False
    run_if_user_active: bool = True
    run_on_batteries: bool = False
    start_hour: float = 0.0
    suspend_cpu_usage: float = 25.0
    suspend_if_no_recent_input: float = 0.0  # minutes
    vm_max_used_pct: float = 75.0
    work_buf_additional_days: float = 0.5
    work_buf_min_days: float = 0.1

    def when_idle(self) -> "Prefs":
        """With the limits that hold while the computer is not in use in the place of the usual ones."""
        limits = {name: getattr(self, f"niu_{name}") for name in IDLE_FORMS}
        return replace(self, **{name: limit for name, limit in limits.items() if limit is not None})


class CardUse(Struct, frozen=True, kw_only=True):
    """How one app uses some cards. Beyond the stock client's."""

    cards: CardName
    gpu_usage: float | None = None
    max_concurrent: int | None = None  # 0 keeps the app off them


class AppRule(Struct, frozen=True, kw_only=True):
    name: str
    max_concurrent: int | None = None
    fraction_done_exact: bool = False
    report_results_immediately: bool = False
    gpu_usage: float | None = None
    cpu_usage: float | None = None
    cards: tuple[CardUse, ...] = ()
    line: int = 0


class VersionRule(Struct, frozen=True, kw_only=True):
    app_name: str
    plan_class: str = ""
    avg_ncpus: float | None = None
    ngpus: float | None = None
    cmdline: str | None = None
    line: int = 0


class AppConfig(Struct, frozen=True, kw_only=True):
    apps: tuple[AppRule, ...] = ()
    versions: tuple[VersionRule, ...] = ()
    project_max_concurrent: int | None = None
    report_results_immediately: bool = False


class AppInfo(Struct, frozen=True, kw_only=True):
    apps: tuple[App, ...] = ()
    files: tuple[File, ...] = ()
    versions: tuple[AppVersion, ...] = ()
