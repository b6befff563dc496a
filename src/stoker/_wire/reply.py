"""A scheduler's reply. None stands for a field that it lacks, which is not the same as an empty one."""

import contextlib
import math
import re
from typing import Annotated, NamedTuple

from msgspec import field
from msgspec.structs import replace

from stoker._abi.markup import VERBATIM, Document, Element, MarkupError, block, escape, leaf, leaves, parse, verbatim
from stoker._wire import codec
from stoker._wire.codec import Local, Verbatim
from stoker._wire.files import read_file
from stoker._wire.records import ABSENT, App, AppVersion, File, FileRef, ProjectFiles, Record, Result, Workunit

_VERBATIM = VERBATIM | {"global_preferences", "project_preferences", "gui_urls", "trickle_down"}
_MOST_TAGS = 1_000_000
_LONGEST_DELAY_S = 28 * 86400.0
_MARKER = re.compile(r'_\("(.*?)"\)')
_LONGEST_MESSAGE = 1024
_CUT_ESCAPE = re.compile(r"&[^;]*$")
_TRICKLE_HEAD = re.compile(r"[ \t]*+<(result_name|time)>[^<]*+</\1>[ \t\r]*+\n?")
_LONGEST_WRITTEN = 800  # a stock client drops a message of more than 1,023 bytes
_SCHEDULER_VERSION = 803  # of the stock server whose behaviour clients may expect of us
_UNKNOWN_PLATFORM = "support computers of type"


class UnreadableReply(Exception):
    def __init__(self, problem: str, delay_s: float = 0.0) -> None:
        super().__init__(problem)
        self.delay_s = delay_s


class Message(NamedTuple):
    text: str
    is_notice: bool


class Trickle(NamedTuple):
    result_name: str
    text: str


class Named(Record, kw_only=True):
    name: str


class RssFeed(Record, kw_only=True):
    url: str = ""
    poll_interval: float = 86400.0


class RssFeeds(Record, kw_only=True):
    feeds: list[RssFeed] = field(default_factory=list, name="rss_feed")


class Membership(Record, kw_only=True):
    """What the project knows of the user and the host. Each field is also one of ProjectFacts."""

    userid: int | None = None
    user_name: str | None = None
    user_total_credit: float | None = None
    user_expavg_credit: float | None = None
    user_create_time: float | None = None
    teamid: int | None = None
    team_name: str | None = None
    email_hash: str | None = None
    cross_project_id: str | None = None
    external_cpid: str | None = None
    cpid_time: float | None = None
    host_venue: str | None = None
    host_total_credit: float | None = None
    host_expavg_credit: float | None = None
    host_create_time: float | None = None
    symstore: str | None = None
    use_symlinks: bool | None = None
    verify_files_on_app_start: bool | None = None


class Reply(Record, kw_only=True):
    project_name: str = ""
    master_url: str = ""
    hostid: int = 0
    request_delay: float = 0.0
    next_rpc_delay: float = 0.0
    project_is_down: bool = False
    ended: bool = False
    non_cpu_intensive: bool = False
    message_ack: bool = False
    no_rsc_apps: list[str] = field(default_factory=list)
    no_cpu_apps: bool = False  # these three are the older spelling
    no_cuda_apps: bool = False
    no_ati_apps: bool = False
    code_sign_key: Verbatim = ""
    code_sign_key_signature: Verbatim = ""
    global_preferences: Verbatim = ""
    project_preferences: Verbatim | None = None
    gui_urls: Verbatim | None = None
    rss_feeds: RssFeeds | None = None
    project_files: ProjectFiles | None = None
    deleted_files: list[str] = field(default_factory=list, name="delete_file_info")
    apps: list[App] = field(default_factory=list, name="app")
    versions: list[AppVersion] = field(default_factory=list, name="app_version")
    workunits: list[Workunit] = field(default_factory=list, name="workunit")
    results: list[Result] = field(default_factory=list, name="result")
    acks: list[Named] = field(default_factory=list, name="result_ack")
    aborts: list[Named] = field(default_factory=list, name="result_abort")
    aborts_if_not_started: list[Named] = field(default_factory=list, name="result_abort_if_not_started")
    membership: Annotated[Membership, Local] = field(default_factory=Membership)
    files: Annotated[list[File], Local] = field(default_factory=list)
    messages: Annotated[list[Message], Local] = field(default_factory=list)
    trickles: Annotated[list[Trickle], Local] = field(default_factory=list)

    @property
    def too_recent(self) -> bool:
        return self._says("too recent")

    @property
    def is_refusal(self) -> bool:
        """Whether the server did not serve the request. Only its messages say why."""
        if self.project_is_down:
            return True
        if self.results or self.acks or self.aborts or self.aborts_if_not_started or self.message_ack:
            return False
        knows_us = self.hostid or self.membership != Membership()
        return self._says(_UNKNOWN_PLATFORM) or bool(self.messages and not knows_us and not self.too_recent)

    @property
    def resources_without_apps(self) -> list[str]:
        older = {"CPU": self.no_cpu_apps, "NVIDIA": self.no_cuda_apps, "ATI": self.no_ati_apps}
        return list(dict.fromkeys([*self.no_rsc_apps, *(name for name, said in older.items() if said)]))

    def _says(self, words: str) -> bool:
        return any(words in message.text for message in self.messages)


def read_reply(body: bytes, now: float) -> Reply:
    if body.count(b"<") > _MOST_TAGS:
        raise UnreadableReply(f"it has more than {_MOST_TAGS:,} tags")
    document = parse(body, _VERBATIM)
    try:
        return _read(document.root("scheduler_reply"), now)
    except MarkupError as error:
        raise UnreadableReply(str(error), _salvaged_delay(document)) from None


def _read(root: Element, now: float) -> Reply:
    for child in root.children:
        if not child.closed and child.tag in ("file_info", "message", "trickle_down"):
            raise MarkupError(child.line, f"<{child.tag}> is never closed")
    reply = codec.read(root, Reply)
    reply.request_delay, reply.next_rpc_delay = _delay(reply.request_delay), _delay(reply.next_rpc_delay)
    reply.membership = codec.read(root, Membership)
    reply.files = [_as_sent(read_file(element, now)) for element in root.all("file_info")]
    reply.results = [_unstarted(result) for result in reply.results]
    reply.messages = [_message(element) for element in root.all("message") if element.text]
    reply.trickles = [_trickle(element) for element in root.all("trickle_down")]
    return reply


def _as_sent(file: File) -> File:
    """Without what only a client can know, such as that the file is here and has been checked."""
    return replace(file, status=ABSENT, uploaded=False, transfer=None, error_msg=None)


def _unstarted(result: Result) -> Result:
    return Result(
        name=result.name,
        wu_name=result.wu_name,
        platform=result.platform,
        version_num=result.version_num,
        plan_class=result.plan_class,
        report_deadline=result.report_deadline,
        report_immediately=result.report_immediately,
        files=result.files,
    )


def _message(element: Element) -> Message:
    return Message(_MARKER.sub(r"\1", element.text[:_LONGEST_MESSAGE]), element.attribute("priority") == "notice")


def _trickle(element: Element) -> Trickle:
    name = next(iter(parse(element.raw).all("result_name")), None)
    return Trickle(name.text if name else "", _TRICKLE_HEAD.sub("", element.raw.lstrip("\r\n"), count=2))


def _delay(seconds: float) -> float:
    return min(max(seconds, 0.0), _LONGEST_DELAY_S)


def _salvaged_delay(document: Document) -> float:
    root = document.find("scheduler_reply")
    element = root and (root if root.closed else document).find("request_delay")
    with contextlib.suppress(MarkupError):
        return _delay((element and codec.number(element)) or 0.0)
    return 0.0


def write_reply(reply: Reply, now: float) -> bytes:
    """In a stock server's spelling, and with nothing that only a client can know."""
    head = leaves(
        scheduler_version=_SCHEDULER_VERSION,
        dont_use_dcf=True,
        project_name=reply.project_name or None,
        hostid=reply.hostid or None,
        request_delay=float(reply.request_delay),
        next_rpc_delay=float(reply.next_rpc_delay) or None,
        project_is_down=reply.project_is_down,
        message_ack=reply.message_ack,
    )
    texts = ("code_sign_key", "code_sign_key_signature", "global_preferences", "project_preferences")
    orders = {
        "result_ack": reply.acks,
        "result_abort": reply.aborts,
        "result_abort_if_not_started": reply.aborts_if_not_started,
    }
    return block(
        "scheduler_reply",
        head,
        map(_write_message, reply.messages),
        codec.contents(reply.membership),
        (verbatim(tag, text) for tag in texts if (text := getattr(reply, tag))),
        [f"<{tag}>\n<name>{escape(each.name)}</name>\n</{tag}>\n" for tag, named in orders.items() for each in named],
        (codec.write("app", app) for app in reply.apps),
        map(_write_file, reply.files),
        map(_write_version, reply.versions),
        map(_write_workunit, reply.workunits),
        map(_write_result, reply.results),
        # The time names the file that the app gets, so no two may have the same.
        (
            verbatim("trickle_down", leaves(result_name=each.result_name, time=int(now) + place) + each.text)
            for place, each in enumerate(reply.trickles)
        ),
    ).encode()


def _write_message(message: Message) -> str:
    """A stock client shows a notice as a web page, so no angle bracket is left in it."""
    words = " ".join(message.text.replace("<", "(").replace(">", ")").split())
    text = _CUT_ESCAPE.sub("", escape(words).encode()[:_LONGEST_WRITTEN].decode(errors="ignore"))
    return f'<message priority="{"notice" if message.is_notice else "low"}">{text}</message>\n'


def _write_file(file: File) -> str:
    head = f"<file_info>\n<name>{escape(file.name)}</name>\n"
    for url in file.upload_urls or file.download_urls:
        head += f"<url>{escape(url)}</url>\n"
    if file.upload_urls:
        return (
            f"{head}<generated_locally/>\n<upload_when_present/>\n<max_nbytes>{int(file.max_nbytes)}</max_nbytes>\n"
            f"{verbatim('xml_signature', file.xml_signature)}</file_info>\n"
        )
    signature = verbatim("file_signature", file.file_signature) if file.file_signature else ""
    return (
        f"{head}<nbytes>{int(file.nbytes)}</nbytes>\n<md5_cksum>{escape(file.md5_cksum)}</md5_cksum>\n"
        f"{leaf('stoker_sha256', file.sha256)}{leaf('executable', file.executable)}{signature}</file_info>\n"
    )


def _write_references(references: list[FileRef]) -> str:
    markup = ""
    for each in references:
        flags = "<main_program/>\n" * each.main_program + "<copy_file/>\n" * each.copy_file
        markup += (
            f"<file_ref>\n<file_name>{escape(each.file_name)}</file_name>\n"
            f"<open_name>{escape(each.open_name)}</open_name>\n{flags}</file_ref>\n"
        )
    return markup


def _write_version(version: AppVersion) -> str:
    facts = leaves(
        app_name=version.app_name,
        version_num=version.version_num,
        platform=version.platform,
        plan_class=version.plan_class or None,
        api_version=version.api_version or None,
        avg_ncpus=float(version.avg_ncpus),
        flops=float(version.flops),
        cmdline=version.cmdline or None,
        gpu_ram=float(version.gpu_ram) or None,
    )
    coproc = codec.write("coproc", version.coproc) if version.coproc else ""
    cards = [leaf("stoker_card_id", card) for card in version.cards]
    return block("app_version", facts, coproc, cards, _write_references(version.files))


def _write_workunit(workunit: Workunit) -> str:
    return (
        f"<workunit>\n<name>{escape(workunit.name)}</name>\n<app_name>{escape(workunit.app_name)}</app_name>\n"
        f"<rsc_fpops_est>{workunit.rsc_fpops_est:f}</rsc_fpops_est>\n"
        f"<rsc_fpops_bound>{workunit.rsc_fpops_bound:f}</rsc_fpops_bound>\n"
        f"<rsc_memory_bound>{workunit.rsc_memory_bound:f}</rsc_memory_bound>\n"
        f"<rsc_disk_bound>{workunit.rsc_disk_bound:f}</rsc_disk_bound>\n"
        f"{verbatim('command_line', workunit.command_line)}{_write_references(workunit.files)}</workunit>\n"
    )


def _write_result(result: Result) -> str:
    return (
        f"<result>\n<name>{escape(result.name)}</name>\n<wu_name>{escape(result.wu_name)}</wu_name>\n"
        f"<report_deadline>{math.ceil(result.report_deadline)}</report_deadline>\n"
        f"<platform>{escape(result.platform)}</platform>\n<version_num>{result.version_num}</version_num>\n"
        f"{leaf('plan_class', result.plan_class or None)}{leaf('report_immediately', result.report_immediately)}"
        f"{_write_references(result.files)}</result>\n"
    )
