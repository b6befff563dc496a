import hashlib
import random
import socket
import tracemalloc

import pytest
from msgspec.structs import replace

from stoker._model.errors import StateError
from stoker._server.web import uploads as handler
from stoker._store import Layout, Site, accounts
from stoker._store.folder import FolderBlobs
from stoker._store.served import cancel
from stoker._wire import uploads
from stoker._wire.uploads import UploadStatus
from tests.support.command import eventually
from tests.support.hosts import Host, Http, publish

DONE, RETRY, GIVE_UP = UploadStatus.DONE, UploadStatus.RETRY, UploadStatus.GIVE_UP
DATA = random.Random(2).randbytes(100_000)


class Output:
    """The output of a task that a host has just been sent."""

    def __init__(self, served):
        self.served = served
        [self.task] = Host(Http(served.url), served.with_db(accounts.create_guest, "guest")).fetch()
        self.file = replace(self.task.outputs[0], nbytes=len(DATA), md5_cksum=hashlib.md5(DATA).hexdigest())
        self.key = f"up/{self.task.name.rpartition('_')[2]}/0"

    def head(self, offset=0, **changes):
        return uploads.upload_head(replace(self.file, **changes), offset)

    def post(self, body):
        return uploads.read_reply(self.served.ask("file_upload_handler", body).body)

    def send(self, data=DATA, offset=0, **changes):
        return self.post(self.head(offset, **changes) + data)

    @property
    def size(self):
        return self.post(uploads.size_query(self.file.name)).file_size

    @property
    def stored(self):
        return b"".join(self.served.site.blobs.read(self.key))

    def cut(self, count, meanwhile=lambda: None):
        """The connection ends after that many bytes of the data."""
        head = self.head()
        with self.served.connect() as peer:
            start = f"POST /file_upload_handler HTTP/1.1\r\nHost: a\r\nContent-Length: {len(head + DATA)}\r\n\r\n"
            peer.sendall(start.encode() + head + DATA[:count])
            meanwhile()
            peer.shutdown(socket.SHUT_WR)


@pytest.fixture
def output(served):
    publish(served.site, 2, output_bytes=64 << 20)
    return Output(served)


@pytest.mark.parametrize("files", ["folder", "s3"])
def test_a_cut_upload_goes_on_from_what_came_and_may_be_repeated(serve, request, tmp_path, monkeypatch, files):
    monkeypatch.setattr(handler, "PIECE_BYTES", 10_000)
    url = request.getfixturevalue("s3_url") if files == "s3" else None
    publish(site := Site.open(Layout(tmp_path / "project"), create=True, files=url))
    output = Output(serve(site))
    assert output.size == 0
    output.cut(30_000)
    eventually(lambda: output.size == 30_000, "what came to be kept")
    short = output.send(DATA[20_000:40_000], 20_000)
    assert (short.status, output.size) == (RETRY, 40_000)
    assert "Only 40000 of the 100000 bytes" in short.message
    assert output.send(DATA[50_000:], 50_000).status == RETRY
    assert [output.send(DATA[40_000:], 40_000).status, output.send().status] == [DONE, DONE]
    assert (output.size, output.stored) == (len(DATA), DATA)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "../../project.db"}, "No task has an output of this name"),
        ({"xml_signature": ""}, "signature"),
        ({"md5_cksum": "0" * 32}, "has the MD5"),
        ({"md5_cksum": ""}, "<md5_cksum> is missing"),
        ({"nbytes": len(DATA) - 1}, "The size is wrong"),
        ({"nbytes": -1}, "<nbytes> is missing or malformed"),
        ({"nbytes": 65 << 20, "max_nbytes": 1e12}, "may be at most 67108864"),
        ({"offset": len(DATA) + 1}, "beyond the file's size"),
        ({"name": "x" * 20_000}, "too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_upload_is_refused_with_its_cause_and_leaves_nothing(output, changes, cause):
    reply = output.send(**changes)
    assert (reply.status, output.size) == (GIVE_UP, 0)
    assert cause in reply.message
    assert output.served.site.blobs.size(output.key) is None
    assert output.send().status == DONE


def test_a_resumed_upload_with_a_wrong_md5_starts_again(output):
    output.send(bytes(500))
    reply = output.send(DATA[500:], 500)
    assert (reply.status, output.size) == (RETRY, 0)
    assert "wrong MD5" in reply.message
    output.send(bytes(500))
    assert (output.send().status, output.stored) == (DONE, DATA)


def test_the_size_of_an_output_is_told_only_to_whoever_was_sent_its_name(output):
    other = Output(output.served)
    output.send()
    for guess in (f"{output.task.name}_0", other.file.name.replace(other.task.name, output.task.name)):
        assert output.post(uploads.size_query(guess)).file_size == 0
    assert output.size == len(DATA)


def test_an_upload_that_is_cut_after_its_task_has_ended_leaves_nothing(output, monkeypatch):
    served, blobs, parts = output.served, output.served.site.blobs, []
    for step in ("_take", "_append"):
        real = getattr(handler.Uploads, step)
        monkeypatch.setattr(handler.Uploads, step, lambda *given, real=real: [real(*given), parts.append(real)][0])

    def end_the_task():
        eventually(lambda: parts)
        served.with_db(cancel, 0.0, 1)
        busy = "SELECT 1 FROM chore UNION SELECT 1 FROM litter"
        eventually(lambda: not served.with_db(lambda db: db.execute(busy).fetchone()))

    output.cut(30_000, end_the_task)
    eventually(lambda: len(parts) == 2 and not blobs.partial_size(output.key))


def test_no_host_can_write_over_an_output(output):
    other = Output(output.served)
    output.send(DATA[:500])
    assert other.send(name=output.file.name).status == GIVE_UP
    assert output.size == 500
    output.send()
    assert "cannot be changed" in output.send(b"", nbytes=0, md5_cksum=hashlib.md5().hexdigest()).message
    assert output.stored == DATA


@pytest.mark.parametrize("line_end", [b"", b"\n", b"\r\n"], ids=repr)
@pytest.mark.parametrize("data", [b"", b"\r\n<data>\n"], ids=repr)
def test_any_line_ends_will_do(output, line_end, data):
    head = output.head(nbytes=len(data), md5_cksum=hashlib.md5(data).hexdigest()).replace(b"\n", line_end)
    assert (output.post(head + data).status, output.stored) == (DONE, data)
    assert output.post(uploads.size_query(output.file.name).replace(b"\n", line_end)).file_size == len(data)


def test_a_small_file_counts_only_when_it_is_whole_and_sound(output):
    small = DATA[:100]
    output.file = replace(output.file, nbytes=100, md5_cksum=hashlib.md5(small).hexdigest())
    assert output.send(small, xml_signature="forged").status == GIVE_UP
    assert output.send(bytes(100)).status == GIVE_UP
    assert output.post([output.head(), small, b"more"]).status == GIVE_UP
    assert output.send(bytes(40)).status == RETRY
    assert output.served.site.blobs.size(output.key) is None
    assert (output.post([output.head(), small[:50], small[50:]]).status, output.stored) == (DONE, small)
    assert (output.send(small).status, output.size) == (DONE, 100)
    assert output.send(bytes(100), md5_cksum=hashlib.md5(bytes(100)).hexdigest()).status == GIVE_UP
    assert output.stored == small


def test_a_request_that_is_cut_before_its_data_may_be_sent_again(output):
    head = output.head()
    for length in range(0, len(head) - 1, 23):
        assert output.post(head[:length]).status == RETRY
    assert output.size == 0


def test_a_file_that_arrived_but_was_never_checked_does_not_seem_whole(output, monkeypatch):
    def fail(*_):
        raise StateError("The disk is gone.")

    with monkeypatch.context() as patch:
        patch.setattr(FolderBlobs, "finish", fail)
        assert output.send().status == RETRY
    assert output.size == len(DATA) - 1
    assert (output.send(DATA[-1:], len(DATA) - 1).status, output.stored) == (DONE, DATA)


def test_a_large_upload_is_not_held_in_memory_and_hears_of_its_refusal(output):
    chunk, count = bytes(1 << 20), 40
    sizes = {"nbytes": count << 20, "md5_cksum": hashlib.md5(chunk * count).hexdigest()}
    tracemalloc.start()
    try:
        assert output.post([output.head(xml_signature="", **sizes), *[chunk] * count]).status == GIVE_UP
        assert output.post([output.head(**sizes), *[chunk] * count]).status == DONE
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
    assert output.size == count << 20
