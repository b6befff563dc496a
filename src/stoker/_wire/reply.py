"""A scheduler's reply. None stands for a field that it lacks, which is not the same as an empty one."""

import contextlib
import re
from typing import Annotated, NamedTuple

from msgspec import field
from msgspec.structs import replace

from stoker._abi.markup import VERBATIM, Document, Element, MarkupError, parse
from stoker._wire import codec
from stoker._wire.codec import Local, Verbatim
from stoker._wire.files import read_file
from stoker._wire.records import ABSENT, App, AppVersion, File, ProjectFiles, Record, Result, Workunit

_VERBATIM = VERBATIM | {"global_preferences", "project_preferences", "gui_urls", "trickle_down"}
_MOST_TAGS = 1_000_000
_LONGEST_DELAY_S = 28 * 86400.0
_MARKER = re.compile(r'_\("(.*?)"\)')
_LONGEST_MESSAGE = 1024
_TRICKLE_HEAD = re.compile(r"[ \t]*+<(result_name|time)>[^<]*+</\1>[ \t\r]*+\n?")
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
    url: str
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
