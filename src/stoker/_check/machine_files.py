"""The files that BOINC's programs write. Each version has tags of its own, so an unknown one is no problem here."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from stoker._abi.markup import VERBATIM, Element, MarkupError, parse
from stoker._check.kinds import Kind
from stoker._input.hints import flaws_in_words
from stoker._input.problems import Problems, refusal
from stoker._wire import codec
from stoker._wire.host import CoprocOpenCl, Coprocs, HostInfo
from stoker._wire.records import Account, Record
from stoker._wire.reply import UnreadableReply, read_reply
from stoker._wire.request import Head, read_request
from stoker._wire.urls import url_problem

_LARGEST_BYTES = 128 << 20
_MOST_REREAD_BYTES = 4 << 20  # in looking for more errors
_FOREIGN = VERBATIM | {"cmdline", "gui_urls", "msg_from_host", "project_preferences", "trickle_down"}


class _InitData(Record, kw_only=True):
    client_pid: int = 0
    wu_cpu_time: float = 0.0
    starting_elapsed_time: float = 0.0
    checkpoint_period: float = 0.0
    ncpus: float = 0.0
    gpu_device_num: int = 0
    gpu_opencl_dev_index: int = 0
    gpu_usage: float = 0.0
    host_info: HostInfo | None = None


def _state(data: bytes, root: Element) -> None:
    from stoker._client.takeover.reading import read_state

    read_state(data)
    codec.read(root.find("host_info") or parse(""), HostInfo)


def _request(data: bytes, root: Element) -> None:
    read_request(data)
    codec.read(root, Head)
    codec.read(root.find("host_info") or parse(""), HostInfo)
    codec.read(root.find("coprocs") or parse(""), Coprocs)


def _reply(data: bytes, root: Element) -> None:
    try:
        read_reply(data, 0.0)
    except UnreadableReply as error:
        found = re.fullmatch(r"(?:line (\d+): )?(.*)", str(error), re.DOTALL)
        assert found
        raise MarkupError(int(found[1] or 1), found[2]) from None


def _coprocs(data: bytes, root: Element) -> None:
    codec.read(root, Coprocs)
    for element in root.children:
        if element.tag.endswith("_opencl"):
            codec.read(element, CoprocOpenCl)


def _account(data: bytes, root: Element) -> None:
    from stoker._client.datadir import canonical

    if problem := url_problem(canonical(codec.read(root, Account).master_url)):
        raise MarkupError((root.find("master_url") or root).line, f"the master URL {problem}")


def _check(tag: str, read: Callable[[bytes, Element], object], path: Path, problems: Problems) -> None:
    """The readers stop at an unusable number. With 0 in its place, they go on to the next."""
    if path.stat().st_size > _LARGEST_BYTES:
        raise refusal(path, 1, f"it is larger than {_LARGEST_BYTES >> 20} MiB. See whether it is the right file")
    document = parse(data := path.read_bytes(), _FOREIGN)
    for line, words in flaws_in_words(document.flaws):
        problems.error(path, line, words)
    for _ in range(0 if document.flaws else 1 + min(200, _MOST_REREAD_BYTES // (len(data) + 1))):
        try:
            read(data, document.root(tag))
        except MarkupError as error:
            problems.error(path, error.line, f"{error.problem}. Correct it, or restore the file from a copy")
            if (mended := _with_zero(data, error)) != data:
                document = parse(data := mended, _FOREIGN)
                continue
        break


def _with_zero(data: bytes, error: MarkupError) -> bytes:
    if not (bad := re.match(r"(<\w+>) (holds .*not a number|is out of range)", error.problem, re.DOTALL)):
        return data
    *before, rest = data.split(b"\n", error.line - 1)
    return b"\n".join([*before, re.sub(rb"(%s)[^<]*" % bad[1].encode(), rb"\g<1>0", rest, count=1)])


CHECKS: dict[Kind, Callable[[Path, Problems], None]] = {
    Kind.ACCOUNT: partial(_check, "account", _account),
    Kind.CLIENT_STATE: partial(_check, "client_state", _state),
    Kind.COPROC_INFO: partial(_check, "coprocs", _coprocs),
    Kind.INIT_DATA: partial(_check, "app_init_data", lambda _, root: codec.read(root, _InitData)),
    Kind.SCHED_REQUEST: partial(_check, "scheduler_request", _request),
    Kind.SCHED_REPLY: partial(_check, "scheduler_reply", _reply),
}
