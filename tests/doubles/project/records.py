"""What a test puts into the project, and what it reads back."""

import dataclasses
import time

from tests.doubles.project.markup import Markup

PLATFORM = "x86_64-pc-linux-gnu"
_VENDORS = {"coproc_cuda": "NVIDIA", "coproc_ati": "ATI", "coproc_intel_gpu": "intel_gpu"}


@dataclasses.dataclass
class File:
    """`gzip` is "encoding" for Content-Encoding, or "url" for a gzipped_url. Mirror N serves /downloadN/."""

    name: str
    content: bytes
    open_name: str | None = None
    copy: bool = False
    sticky: bool = False
    executable: bool = False
    gzip: str | None = None
    mirrors: int = 1


@dataclasses.dataclass
class Output:
    open_name: str = "out"
    max_nbytes: int = 10**7
    copy: bool = False
    optional: bool = False
    gzip: bool = False


@dataclasses.dataclass
class Version:
    """The first file is the main program. `extra` holds more fields for the app_version record."""

    app: str = "probe"
    number: int = 100
    plan_class: str = ""
    platform: str = PLATFORM
    cpus: float = 1
    gpus: float = 0
    gpu_type: str = "NVIDIA"
    gpu_ram: int = 0
    min_capability: tuple[int, int] = (0, 0)
    flops: float = 1e9
    api_version: str | None = "7.20.5"
    cmdline: str | None = None
    files: list[File] = dataclasses.field(default_factory=list)
    extra: dict = dataclasses.field(default_factory=dict)

    @property
    def resource(self):
        return self.gpu_type if self.gpus else "CPU"


@dataclasses.dataclass
class Job:
    """`name` is the task's. Times are seconds at 1e9 flops; `deadline` counts from when the job is sent."""

    name: str
    command_line: str
    app: str = "probe"
    plan_class: str | None = None  # None for any version of the app
    estimate: float = 10
    time_limit: float = 10**6
    deadline: float = 7 * 86400
    memory_bound: int = 10**8
    disk_bound: int = 10**8
    inputs: list[File] = dataclasses.field(default_factory=list)
    outputs: list[Output] = dataclasses.field(default_factory=lambda: [Output()])
    report_immediately: bool = False

    def output_name(self, open_name):
        return f"{self.name}_{open_name.replace('/', '_')}"


@dataclasses.dataclass(frozen=True)
class Report:
    markup: Markup

    @property
    def name(self):
        return self.markup.text("name")

    @property
    def exit_status(self):
        return int(self.markup.text("exit_status"))

    @property
    def succeeded(self):
        return (self.markup.number("state"), self.exit_status) == (5, 0)

    @property
    def stderr(self):
        return self.markup.part("stderr_out")


@dataclasses.dataclass(frozen=True)
class Want:
    seconds: float = 0
    instances: float = 0


@dataclasses.dataclass
class Request:
    """A scheduler request, and the names of the tasks that its reply carried."""

    markup: Markup
    time: float = dataclasses.field(default_factory=time.time)
    sent: list[str] = dataclasses.field(default_factory=list)

    @property
    def coprocs(self):
        """The description of each kind of accelerator, by resource name."""
        listed = self.markup.part("coprocs")
        known = {name: part for tag, name in _VENDORS.items() for part in listed.all(tag)}
        return known | {part.text("type"): part for part in listed.all("coproc")}

    def wants(self, resource):
        if resource == "CPU":
            return Want(self.markup.number("cpu_req_secs"), self.markup.number("cpu_req_instances"))
        part = self.coprocs.get(resource, Markup())
        return Want(part.number("req_secs"), part.number("req_instances"))

    @property
    def reports(self):
        return [Report(part) for part in self.markup.all("result")]

    @property
    def held(self):
        return [part.text("name") for part in self.markup.all("other_result")]

    @property
    def sticky_files(self):
        reported = {part for result in self.markup.all("result") for part in result.all("file_info")}
        return [part.text("name") for part in self.markup.all("file_info") if part not in reported]

    @property
    def anonymous(self):
        return self.markup.text("platform_name") == "anonymous"

    @property
    def platforms(self):
        return [self.markup.text("platform_name"), *(part.text("name") for part in self.markup.all("alt_platform"))]

    @property
    def versions(self):
        """The app versions that the client holds."""
        return [
            Version(
                app=part.text("app_name"),
                number=int(part.number("version_num")),
                plan_class=part.text("plan_class"),
                platform=part.text("platform"),
                cpus=part.number("avg_ncpus") or 1,
                gpus=part.part("coproc").number("count"),
                gpu_type=part.part("coproc").text("type").replace("CUDA", "NVIDIA"),
                flops=part.number("flops") or 1e9,
            )
            for part in self.markup.part("app_versions").all("app_version")
        ]
