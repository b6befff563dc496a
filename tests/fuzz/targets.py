"""Each parser that stoker has, as a function of bytes. It may raise only what it declares."""

import asyncio
import contextlib
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from stoker import _check, _settings
from stoker._abi import channels, markup
from stoker._abi.markup import MarkupError, decode
from stoker._batch import batch_file, command_list, plan_classes_xml, quantities, sweep
from stoker._client.datadir import DataDir
from stoker._client.rpc.access import Access
from stoker._client.rpc.connection import REQUEST_BYTES, Connection
from stoker._client.takeover.reading import read_state
from stoker._client.talk import feeds
from stoker._input.problems import Problems
from stoker._launcher import archive
from stoker._launcher.manifest import Order
from stoker._model import template
from stoker._model.errors import InputError
from stoker._wire import accounts, facts, preferences, reply, request, signatures, soundness, uploads, urls
from stoker._wire.backlog import Backlog
from tests.support.net import WIRE, captured


class Target(NamedTuple):
    parser: Callable[[bytes], object]
    declared: tuple[type[Exception], ...]
    seeds: tuple[bytes, ...]  # inputs that it takes

    def __call__(self, data):
        with contextlib.suppress(*self.declared):
            self.parser(data)


TARGETS = {}


def target(declared, *seeds):
    def register(parser):
        given = tuple(seed.encode() if isinstance(seed, str) else seed for seed in seeds)
        TARGETS[parser.__name__] = Target(parser, declared, given)

    return register


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="stoker-fuzz-")


def saved(name, data):
    (path := Path(_scratch().name, name)).write_bytes(data)
    return path


@target((), '<a x="1">&#233; & <![CDATA[<b>]]><!-- c --><d/></a> stray <stderr_out><e></stderr_out>')
def any_markup(data):
    left = [markup.parse(data, any_case=len(data) % 2 == 0)]
    while left:
        element = left.pop()
        element.attribute("x"), list(element.strays())
        text = markup.writable(element.text)
        assert markup.parse(markup.leaf("a", f".{text}.")).get("a") == f".{text}."
        left += element.children


_REQUESTS = ("17-sched-report-2-ok-1-error", "21-sched-gpu-work-with-other_results", "49-edited-one-line-request")


@target((MarkupError,), *(captured(f"{name}.request") for name in _REQUESTS))
def scheduler_request(data):
    read = request.read_request(data)
    facts.work_request(read.root)
    return [(claim.stderr, claim.client_message) for claim in read.claims]


@target((), captured(f"{_REQUESTS[0]}.request"))
def backlog(data):
    """A request that is too large or too crowded, and so is thinned."""
    for most_bytes in (len(data) * 3 // 4, len(data)):
        body = Backlog(most_bytes, most_tags=40)
        if all(body.add(data[start : start + 500]) for start in range(0, len(data), 500)):
            assert len(body.whole()) <= 2 * len(data)


@target((reply.UnreadableReply,), captured("11-sched-cpu-work.reply"), captured("42-edited-bad-platform.reply"))
def scheduler_reply(data):
    read = reply.read_reply(data, 0.0)
    preferences.read_project_preferences(read.project_preferences or "", "home")
    for record in (*read.files, *read.versions, *read.workunits, *read.results):
        soundness.record_problem(record)


@target((MarkupError,), captured("16-upload-small-file.request"), captured("14-upload-get_file_size.request"))
def upload_request(data):
    head, mark, _ = data.partition(uploads.DATA_MARK)
    return uploads.read_upload_head(head) if mark else uploads.read_size_query(head)


@target(
    (MarkupError,),
    captured("14-upload-get_file_size.reply"),
    "<project_config><name>a</name><min_passwd_length>6</min_passwd_length></project_config>",
    "<error><error_num>-136</error_num><error_msg>no</error_msg></error>",
    "<rss><channel><item><pubDate>Mon, 1 Jan 2024 10:00 +0100</pubDate><link>http://a/</link></item></channel></rss>",
    "<global_preferences><day_prefs><day_of_week>1</day_of_week></day_prefs><a/></global_preferences>",
    '<scheduler>http://[::1]:80/cgi</scheduler><link rel="boinc_scheduler" href="https://a/b">',
)
def web_answers(data):
    urls.scheduler_urls(data)
    for read in (uploads.read_reply, accounts.read_project_config, accounts.read_account_out):
        with contextlib.suppress(MarkupError):
            read(data)
    with contextlib.suppress(MarkupError):
        feeds._items(data, 2e9)
    with contextlib.suppress(MarkupError):
        accounts.plain_preferences(decode(data), "global_preferences")


_CALL = "<boinc_gui_rpc_request>\n{}\n</boinc_gui_rpc_request>\n"


@target(
    (),
    "\3".join(map(_CALL.format, ("<auth1/>", "<get_auth_id/>", "<auth2><nonce_hash>0</nonce_hash></auth2>"))) + "\3",
    "POST / HTTP/1.1\r\nHost: [::1]:80\r\nAuth-Seqno: 1\r\nContent-Length: 56\r\n\r\n" + _CALL.format("<quit/>"),
)
def gui_rpc(data):
    """As a peer that has not logged in."""

    async def converse():
        reader = asyncio.StreamReader(REQUEST_BYTES)
        reader.feed_data(data)
        reader.feed_eof()
        writer = SimpleNamespace(write=len, is_closing=bool, get_extra_info={}.get, drain=lambda: asyncio.sleep(0))
        access = Access(SimpleNamespace(folder=DataDir(saved("gui_rpc_auth.cfg", b"secret").parent)))
        connection = Connection(SimpleNamespace(close=list), access, writer, local=False)
        await connection.serve(reader)
        assert not connection.logged_in

    asyncio.run(converse())


_KEY = signatures.new_key()


@target((), f"{signatures.public_text(_KEY)}|{signatures.sign(_KEY, '0' * 32)}", signatures.private_text(_KEY))
def keys(data):
    key, _, signature = decode(data).partition("|")
    signatures.key_problem(key), signatures.is_exact(key)
    assert not signatures.verify(key, "1" * 32, signature)
    with contextlib.suppress(ValueError):
        signatures.read_private_key(key)


@target((), "<current_cpu_time>1.5e+00</current_cpu_time><fraction_done>0.5</fraction_done>")
def shared_memory(data):
    status = channels.Report.read(decode(data[: channels.LONGEST_BYTES]))
    assert min(status) >= 0 and status.fraction_done <= 1


@target((MarkupError,), (WIRE.parent / "client_state.xml").read_bytes())
def client_state(data):
    read_state(data)


@target(
    (),
    "<cc_config><options><ncpus>4</ncpus><exclude_gpu><url>http://a/</url><device_num>0</device_num></exclude_gpu>"
    "<coproc><type>x</type><count>2</count><device_nums>0 1</device_nums></coproc></options></cc_config>",
    "<app_config><app><name>a</name><gpu_versions><gpu_usage>0,5</gpu_usage></gpu_versions></app></app_config>",
    "<app_info><app><name>a</name></app><file><name>f</name></file><app_version><app_name>a</app_name>"
    "<version_num>1</version_num><file_ref><file_name>f</file_name><main_program/></file_ref></app_version></app_info>",
    "<global_preferences><start_hour>1.5</start_hour><day_prefs><day_of_week>1</day_of_week></day_prefs>"
    '<venue name="home"><max_ncpus_pct>50</max_ncpus_pct></venue></global_preferences>',
)
def settings_files(data):
    path = saved("global_prefs.xml", data)
    _settings.read_cc_config(path), _settings.read_app_config(path), _settings.read_app_info(path)
    _settings.read_prefs(path.parent, "home")


@target((InputError,), 'A title\n\nlr;Seed;note\n0,1;007;"a;\n""b"""\n', "lr,seed\r\n1,2\r\n".encode("utf-16"))
def tables(data):
    _check.check_path(saved("table.csv", data))
    batch = b'jobs.table = "table.csv"\n[[variant]]\ncommand = ["echo", "{lr}", "{seed}"]\n'
    list(batch_file.from_file(saved("of_table.toml", batch), {}).drafts)


@target((InputError,), "# a\ncd b\necho 'c\xa0d' \\\n  \"e\"\xa0f\n")
def command_lists(data):
    command_list.read_commands(saved("jobs.txt", data), Problems())


@target(
    (InputError,),
    'name = "a"\noutputs = ["{n}.txt"]\n[[variant]]\ncommand = ["echo", "{n}", "{m}"]\ngpus = 0.5\nvram = "6G"\n'
    '[jobs]\ngrid = { n = [1, 2.5], m = ["a", true] }\n',
)
def batch_files(data):
    if not any(mark in data for mark in (b"..", b"/", b"~")):  # no range of millions, and no search of the disk
        batch_file.from_file(saved("batch.toml", data), {})


@target((), "echo {a} \"{b}\" '{a}' $(cat <<E\n{{a}}\nE\n) `{b}` $(({a}+1)) | sh; eval ${x:-{a}} {a:.2f} # {b}")
def templates(data):
    word, values = decode(data).replace("\0", ""), {"a": "1", "b": "x y"}
    template.unknown_placeholders(word, values)
    for command in (["sh", "-c", word], word.split() or ["a"]):
        template.arguments(command, values | dict.fromkeys(template.names_in_code(command, values), "1"))


@target((), "6 GiB", "1h30m", "0,5", "1/3", "8.9", "01..10..3")
def amounts(data):
    q = quantities
    for read in (q.share, q.whole, q.priority, q.flag, q.size, q.duration, q.capability):
        with contextlib.suppress(ValueError):
            read(decode(data))
    with contextlib.suppress(ValueError):
        sweep.values(decode(data[:9]))


@target(
    (InputError,),
    "<plan_classes><plan_class><name>a</name><gpu_type>nvidia</gpu_type><cuda/><min_nvidia_compcap>809"
    "</min_nvidia_compcap><os_regex>^(Li|[[:alpha:]]+)nux.*</os_regex><ngpus>0.5</ngpus><min_gpu_ram_mb>1e3"
    "</min_gpu_ram_mb></plan_class></plan_classes>",
)
def plan_classes(data):
    plan_classes_xml.read_spec(saved("plan_class_spec.xml", data))


@target(
    (),
    *TARGETS["settings_files"].seeds,
    *TARGETS["plan_classes"].seeds,
    "<input_template><file_info><number>0</number></file_info><workunit><file_ref><file_number>0</file_number>"
    "<open_name>in</open_name></file_ref><min_quorum>2</min_quorum></workunit></input_template>",
    captured("42-edited-bad-platform.reply"),
)
def check(data):
    _check.check_path(saved("any.xml", data))


@target((), b"stoker files 1\n2 3\na/bxy0 1\ncend\n", Order("a", {"b": "c"}, None).word())
def launcher(data):
    with contextlib.suppress(ValueError):
        Order.read(decode(data))
    with saved("archive", data).open("rb") as source, contextlib.suppress(ValueError):
        assert not any(name[0] == "/" or ".." in name.split("/") for name in archive._index(source))
