import dataclasses
import gzip
import hashlib
import os
import random
import shutil
import threading
import time

import pytest

from stoker._client.net import checks, transfers
from stoker._client.net.checks import verify
from stoker._client.net.transfers import Transfers
from stoker._wire import uploads
from stoker._wire.records import PRESENT, Account, File, Status, Transfer
from tests.doubles import project as double
from tests.doubles.project import ALWAYS, Answer, cut_short, endless, stalled, wrong_bytes
from tests.support import net
from tests.support.net import captured

rig = net.rig

DATA = random.Random(1).randbytes(200_000)


class Mover:
    """One project, as the client and as its server know it."""

    def __init__(self, rig, site):
        self.rig, self.site, self.ended, self.stalls = rig, site, [], []
        self.project = rig.context.state.add_project(Account(master_url=site.url, authenticator=site.key))
        self.project.facts.code_sign_key = site.signing_keys[0].public
        self.project.folder.mkdir(parents=True)
        self.restart()

    def restart(self):
        ended, stalls = self.ended.append, self.stalls.append
        self.transfers = Transfers(self.rig.context, self.rig.web, lambda _, f: ended(f), lambda _, s: stalls(s))

    def offer(self, name="data", content=DATA, mirrors=1, gzip=None, **fields):
        self.site.files[name] = double.File(name, content, gzip=gzip)
        urls = [f"{self.site.url}download{n}/{name}{'.gz' if gzip == 'url' else ''}" for n in range(mirrors)]
        usual = {"nbytes": len(content), "md5_cksum": hashlib.md5(content).hexdigest(), "download_urls": urls}
        return File(name=name, download_gzipped=gzip == "url", **usual | fields)

    def program(self, **fields):
        usual = {"file_signature": self.site.signing_keys[0].sign(DATA), "md5_cksum": ""}
        return self.offer(executable=True, signature_required=True, **usual | fields)

    def output(self, name="out", content=DATA, **fields):
        (self.project.folder / name).write_bytes(content)
        usual = {
            "xml_signature": self.site.upload_certificate(name, 10**6).strip(),
            "upload_urls": [f"{self.site.url}file_upload_handler"],
            "md5_cksum": hashlib.md5(content).hexdigest(),
        }
        return File(name=name, status=PRESENT, nbytes=len(content), max_nbytes=1e6, **usual | fields)

    def start(self, *files):
        for file in files:
            self.tell("upload" if file.upload_urls else "download", file)

    def tell(self, order, file):
        return self.rig.call(getattr(self.transfers, order), self.project, file)

    def move(self, file):
        self.start(file)
        return self.wait(file)

    def wait(self, file):
        self.rig.until(lambda: any(each is file for each in self.ended))
        assert file.transfer is None
        return file

    def wait_for_bytes(self, file, count):
        self.rig.until(lambda: (moving := self.transfers.progress(self.project, file)) and moving.bytes_done >= count)

    def folder(self):
        return {path.name: path.read_bytes() for path in self.project.folder.iterdir()}

    def ranges(self):
        return [call.headers.get("Range") for call in self.site.calls_to("download")]


@pytest.fixture
def mover(rig, project, monkeypatch):
    monkeypatch.setattr(transfers, "_FIRST_BACKOFF_S", 0.01)
    yield (made := Mover(rig, project))
    rig.run(made.transfers.close())


@pytest.fixture
def long_backoffs(mover, monkeypatch):
    monkeypatch.setattr(transfers, "_FIRST_BACKOFF_S", 1000)


@pytest.mark.parametrize("gzip", [None, "encoding", "url"])
@pytest.mark.parametrize("content", [DATA, b""], ids=["data", "empty"])
def test_a_download_ends_under_its_own_name(mover, rig, gzip, content):
    file = mover.move(mover.offer(content=content, gzip=gzip))
    assert (file.status, file.error_msg, mover.folder()) == (PRESENT, None, {"data": content})
    assert rig.said == ["Started download of data", "Finished download of data"]
    assert not os.access(mover.project.folder / "data", os.X_OK)


def test_a_gzip_file_that_the_server_labels_as_encoded_stays_packed(mover, project):
    project.damage("download", lambda answer: dataclasses.replace(answer, headers={"Content-Encoding": "gzip"}))
    mover.move(mover.offer("data.gz", packed := gzip.compress(DATA)))
    assert mover.folder() == {"data.gz": packed}


@pytest.mark.parametrize("gzip", [None, "url"])
def test_a_download_that_is_cut_resumes(mover, project, rig, gzip):
    project.damage("download", cut_short(70_000))
    mover.move(mover.offer(gzip=gzip))
    assert (mover.folder(), mover.ranges()) == ({"data": DATA}, [None, "bytes=70000-"])
    assert "Temporarily failed download of data: the answer was cut short" in rig.said


@pytest.mark.parametrize(
    ("second", "calls"),
    [
        (Answer(DATA), 2),
        (Answer(status=416), 3),
        (Answer(DATA[5:], 206, {"Content-Range": "bytes 5-199999/200000"}), 3),
        (Answer(bytes(199_000), 206, {"Content-Range": "bytes 1000-199999/200000"}), 3),
    ],
    ids=["ignored", "refused", "another part", "wrong bytes"],
)
def test_a_range_that_goes_wrong_starts_the_file_again(mover, project, second, calls):
    project.replace("download", Answer(DATA, cut_at=1000))
    project.replace("download", second)
    mover.move(mover.offer())
    assert (mover.folder(), mover.ranges()) == ({"data": DATA}, [None, "bytes=1000-", None][:calls])


@pytest.mark.parametrize("spoil", [wrong_bytes, endless, lambda _: Answer(status=404), lambda _: Answer(status=500)])
def test_the_next_mirror_makes_up_for_a_bad_one(mover, project, rig, spoil):
    project.damage("download", spoil, ALWAYS, "download0")
    assert mover.move(mover.offer(mirrors=2)).status == PRESENT
    assert (mover.folder(), len(rig.said)) == ({"data": DATA}, 2)


def test_a_file_is_not_given_up_while_one_mirror_may_recover(mover, project):
    project.replace("download", Answer(status=404), ALWAYS, "download0")
    project.replace("download", Answer(status=503), 2, "download1")
    assert mover.move(mover.offer(mirrors=2)).status == PRESENT


@pytest.mark.parametrize(
    ("gzip", "spoil", "status", "cause"),
    [
        (None, wrong_bytes, Status.WRONG_MD5, "its MD5 is "),
        (None, endless, Status.WRONG_SIZE, "more than the 200,000 bytes"),
        (None, lambda _: Answer(b"short"), Status.WRONG_SIZE, "it has 5 bytes, not 200,000"),
        (None, lambda _: Answer(status=404), -114, "HTTP 404"),
        ("url", wrong_bytes, -114, "not a whole gzip file"),
        ("url", endless, Status.WRONG_SIZE, "more than"),
        ("url", lambda _: Answer(gzip.compress(bytes(10**7))), Status.WRONG_SIZE, "more than the 200,000 bytes"),
    ],
)
def test_a_bad_download_is_given_up_with_its_cause_and_leaves_nothing(mover, project, gzip, spoil, status, cause):
    project.damage("download", spoil, ALWAYS)
    file = mover.move(mover.offer(gzip=gzip))
    assert (file.status, mover.folder()) == (status, {})
    assert cause in file.error_msg


def test_the_disk_bounds_a_file_of_no_size_and_delays_one_that_is_too_large(mover, project, rig, monkeypatch):
    usage = shutil.disk_usage(rig.root)._replace(free=(64 << 20) + 150_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    project.damage("download", endless)
    assert mover.move(mover.offer("unsized", nbytes=0)).status == Status.FILE_TOO_BIG
    mover.start(file := mover.offer())
    rig.until(lambda: "Temporarily failed download of data: the disk has no room for it" in rig.said)
    usage = usage._replace(free=1 << 30)
    assert mover.wait(file).status == PRESENT


def test_sizes_need_not_be_checked(mover, rig):
    rig.context.options.dont_check_file_sizes = True
    assert mover.move(mover.offer(nbytes=10)).status == PRESENT


def test_a_name_or_an_address_that_leads_elsewhere_is_refused(mover, project, rig):
    assert mover.move(mover.offer("../data")).error_msg == "its name holds `..`"
    assert "not an http or https" in mover.move(mover.offer(download_urls=[rig.root.as_uri()])).error_msg
    assert mover.move(mover.offer("lost", mirrors=0)).error_msg == "the project gave no address for it"
    assert project.calls == []


def test_a_program_is_executable_only_with_a_valid_signature(mover, rig):
    forged = mover.move(mover.program(file_signature=double.SigningKey().sign(DATA)))
    unsigned = mover.move(mover.program(file_signature=""))
    assert (forged.status, unsigned.status, mover.folder()) == (Status.BAD_SIGNATURE, Status.BAD_SIGNATURE, {})
    assert mover.move(mover.program()).status == PRESENT
    assert os.access(mover.project.folder / "data", os.X_OK)


def test_without_a_key_only_the_users_word_lets_a_program_in(mover, rig):
    mover.project.facts.code_sign_key = ""
    assert "no key" in mover.move(mover.program()).error_msg
    rig.context.options.unsigned_apps_ok = True
    assert mover.move(mover.program()).status == PRESENT


def test_a_program_is_read_again_only_when_it_has_changed(mover, rig, monkeypatch):
    file, path, read = mover.move(mover.program()), mover.project.folder / "data", []
    monkeypatch.setattr(
        checks, "digest_of", lambda path, kind, real=checks.digest_of: read.append(path) or real(path, kind)
    )
    rig.until(lambda: time.time() - path.stat().st_ctime > 0.1)
    assert [rig.run(verify(rig.context, mover.project, file)) for _ in range(3)] == [None] * 3
    assert len(read) == 1
    before = path.stat()
    path.write_bytes(DATA[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    rig.until(lambda: time.time() - path.stat().st_ctime > 0.1)
    assert "signature is not valid" in rig.run(verify(rig.context, mover.project, file))
    path.unlink()
    assert rig.run(verify(rig.context, mover.project, file)) == "it is missing"


def test_what_the_stock_client_left_is_used(mover):
    (mover.project.folder / "whole").write_bytes(DATA)
    (mover.project.folder / "part").write_bytes(DATA[:500])
    mover.move(mover.offer("whole"))
    mover.move(mover.offer("part", transfer=Transfer(last_bytes_xferred=500)))
    assert (mover.folder(), mover.ranges()) == ({"whole": DATA, "part": DATA}, ["bytes=500-"])


def test_a_link_in_a_files_place_is_replaced_and_not_written_through(mover, project, rig, long_backoffs):
    (other := rig.root / "other").write_bytes(b"kept")
    project.damage("download", cut_short(1000))
    mover.start(file := mover.program())
    rig.until(lambda: file.transfer.num_retries)
    [partial] = mover.project.folder.iterdir()
    partial.unlink()
    for link in (partial, mover.project.folder / "data"):
        link.symlink_to(other)
    mover.tell("retry", file)
    mover.wait(file)
    assert (mover.folder(), other.read_bytes(), os.access(other, os.X_OK)) == ({"data": DATA}, b"kept", False)


def test_a_pause_and_a_restart_keep_what_has_come(mover, project, rig):
    project.damage("download", stalled(1000, threading.Event()), 2)
    mover.start(file := mover.offer(), file)
    mover.wait_for_bytes(file, 1000)
    rig.call(mover.transfers.pause, True)
    assert mover.tell("progress", file) is None
    rig.call(mover.transfers.pause, False)
    mover.wait_for_bytes(file, 2000)
    assert mover.tell("progress", file)[:2] == (2000, 1000)
    rig.run(mover.transfers.close())
    assert (file.transfer.last_bytes_xferred, "data" in mover.folder()) == (2000, False)
    mover.restart()
    mover.move(file)
    assert (mover.folder(), mover.ranges()) == ({"data": DATA}, [None, "bytes=1000-", "bytes=2000-"])


@pytest.mark.parametrize("order", ["cancel", "give_up", "forget"])
def test_a_download_can_be_stopped_in_the_middle(mover, project, rig, order):
    project.damage("download", stalled(1000, threading.Event()))
    mover.start(file := mover.offer())
    mover.wait_for_bytes(file, 1000)
    rig.call(getattr(mover.transfers, order), *(mover.project, file)[: 1 if order == "forget" else 2])
    mover.move(after := mover.offer("after"))
    assert (file.transfer, list(mover.folder())) == (None, ["after"])
    assert mover.ended == ([file, after] if order == "give_up" else [after])
    assert (file.status < 0) == (order == "give_up")


def test_places_are_limited_for_each_project_and_in_all(mover, projects, rig):
    rig.context.options.max_file_xfers, hold = 3, threading.Event()
    other = Mover(rig, projects("beta"))
    other.transfers, other.ended = mover.transfers, mover.ended
    files = {each: [each.offer(f"data{n}") for n in range(4)] for each in (mover, other)}
    for each in files:
        each.site.damage("download", stalled(10, hold), ALWAYS)
        each.start(*files[each])
    assert [sum(bool(each.tell("progress", file)) for file in files[each]) for each in files] == [2, 1]
    hold.set()
    rig.until(lambda: len(mover.ended) == 8)


def test_failures_in_a_row_back_the_project_off_until_a_file_moves(mover, project, projects, rig, long_backoffs):
    rig.context.options.max_file_xfers_per_project = 1
    project.replace("download", Answer(status=503), ALWAYS)
    mover.start(*(files := [mover.offer(f"data{n}") for n in range(5)]))
    rig.until(lambda: mover.stalls)
    assert [file.transfer.num_retries for file in files] == [1, 1, 1, 0, 0]
    assert time.time() + 400 < files[0].transfer.next_request_time < time.time() + 1000
    assert [rig.call(mover.transfers.backoff_s, mover.project, up) > 400 for up in (False, True)] == [True, False]
    assert mover.move(mover.output()).uploaded
    project.mend()
    rig.call(mover.transfers.retry_all)
    assert [mover.wait(file).status for file in files] == [PRESENT] * 5
    assert mover.stalls == [True, False]


def test_a_stored_retry_time_is_kept_and_ninety_days_are_the_end(mover, project):
    project.replace("download", Answer(status=503))
    now = time.time()
    mover.start(
        file := mover.offer(transfer=Transfer(first_request_time=now - 91 * 86400, next_request_time=now + 999))
    )
    assert mover.tell("progress", file) is None
    mover.tell("retry", file)
    assert mover.wait(file).error_msg.startswith("it has failed for 90 days: 127.0.0.1 answered HTTP 503")


def test_upload_messages_are_those_of_the_stock_client():
    def lines(body):
        return [line.strip() for line in body.splitlines() if b"core_client" not in line]

    assert lines(uploads.size_query("job_big_0_r1118326837_0")) == lines(captured("14-upload-get_file_size.request"))
    md5 = "b40bea1a66fb0f0daaab7a6cc7dcce70"
    head = uploads.upload_head(File(name="job_small_0_r2056630468_0", nbytes=26.0, max_nbytes=1e6, md5_cksum=md5), 0)
    assert lines(head + b"HELLO VOLUNTEER COMPUTING\n") == lines(captured("16-upload-small-file.request"))
    assert uploads.read_reply(captured("14-upload-get_file_size.reply")) == uploads.UploadReply(status=0)
    assert uploads.read_reply(captured("58-edited-upload-cut-short.reply")).status == uploads.UploadStatus.RETRY


@pytest.mark.parametrize(("content", "calls"), [(b"", 1), (b"small", 1), (DATA, 2)], ids=["empty", "small", "large"])
def test_an_upload_asks_for_the_size_only_of_a_large_file(mover, project, rig, content, calls):
    assert mover.move(mover.output(content=content)).uploaded
    assert (project.uploads, len(project.calls)) == ({"out": content}, calls)
    assert rig.said == ["Started upload of out", "Finished upload of out"]


def test_an_upload_that_is_cut_resumes_and_one_that_has_arrived_is_not_sent_again(mover, project):
    project.cut_upload(150_000)
    assert mover.move(mover.output()).uploaded
    assert project.uploads == {"out": DATA}
    assert len(project.calls[-1].body) < 52_000
    assert mover.move(mover.output()).uploaded
    assert b"get_file_size" in project.calls[-1].body


def test_an_upload_stops_for_a_pause_and_goes_on_from_there(mover, project, rig):
    rig.context.prefs.max_bytes_sec_up = 16_000
    mover.start(file := mover.output())
    mover.wait_for_bytes(file, 3000)
    rig.call(mover.transfers.pause, True)
    stored = len(rig.until(lambda: project.uploads.get("out")))
    rig.context.prefs.max_bytes_sec_up = 0
    rig.call(mover.transfers.pause, False)
    assert (mover.wait(file).uploaded, project.uploads) == (True, {"out": DATA})
    assert f"<offset>{stored}</offset>".encode() in project.calls[-1].body


@pytest.mark.parametrize(
    "answer",
    [
        "<data_server_reply>\n<status>1</status>\n</data_server_reply>\n",
        "<data_server_reply>\n</data_server_reply>\n",
        "<data_server_reply>\n<status>0</status>\n",
        "<html>Sign in to this network</html>",
        Answer(status=404),
        Answer(endless=True),
    ],
)
def test_only_the_handlers_word_ends_an_upload(mover, project, answer):
    project.replace("upload", answer)
    assert mover.move(mover.output(content=b"small")).uploaded
    assert project.uploads == {"out": b"small"}


def test_an_upload_goes_to_the_next_address_and_follows_a_redirect(mover, project, projects):
    old = projects("old")
    old.replace("upload", Answer(status=301, headers={"Location": f"{project.url}file_upload_handler"}), ALWAYS)
    assert mover.move(mover.output(upload_urls=[f"{old.url}gone", f"{old.url}file_upload_handler"])).uploaded
    assert project.uploads == {"out": DATA}


def test_an_upload_that_is_refused_or_missing_is_given_up_and_nothing_is_deleted(mover):
    refused = mover.move(mover.output(xml_signature="00"))
    assert (refused.uploaded, refused.error_msg) == (False, "the server refused it: invalid signature")
    assert (refused.status, mover.folder()) == (-115, {"out": DATA})
    missing = mover.output("missing")
    (mover.project.folder / "missing").unlink()
    assert mover.move(missing).status == -161


@pytest.mark.parametrize("way", ["up", "down"])
def test_files_share_the_rate_limit_and_waiting_for_it_is_not_silence(mover, rig, way):
    setattr(rig.context.prefs, f"max_bytes_sec_{way}", 3000)
    rig.context.options.http_transfer_timeout = 1.5
    make, start = mover.output if way == "up" else mover.offer, time.monotonic()
    mover.start(*(make(name, DATA[:3000]) for name in ("one", "two")))
    rig.until(lambda: len(mover.ended) == 2)
    assert time.monotonic() - start > 1.8
    assert not any("failed" in line for line in rig.said)


def test_traffic_is_added_to_the_stock_history_and_counts_against_the_quota(mover, rig):
    today = int((time.time() + time.localtime().tm_gmtoff) // 86400)
    days = "".join(f"<dx><when>{today - age}</when><up>{1 << 20}</up><down>0</down></dx>" for age in (2, 400))
    (rig.root / "daily_xfer_history.xml").write_text(f"<daily_xfers>{days}</daily_xfers>")
    rig.context.prefs.daily_xfer_limit_mb, rig.context.prefs.daily_xfer_period_days = 1.3, 5
    mover.restart()
    mover.move(mover.offer())
    assert not mover.transfers.over_quota
    mover.move(mover.output())
    rig.run(mover.transfers.close())
    mover.restart()
    *new, old = mover.transfers.history()
    assert (sum(day[1] for day in new), sum(day[2] for day in new), old) == (200_000, 200_000, (today - 2, 1 << 20, 0))
    assert mover.transfers.over_quota
    rig.context.prefs.daily_xfer_period_days = 2
    assert not mover.transfers.over_quota
    stats = rig.context.state.net_stats
    assert min(stats.bwup, stats.bwdown, stats.avg_up, stats.avg_down) > 0
