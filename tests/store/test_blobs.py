"""The same calls do the same on a local folder and on S3. `other` stands for a second server process."""

import contextlib
import hashlib
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from stoker._model.errors import StateError
from stoker._model.release import Blob
from stoker._store import Layout, MissingBlobError, Site, UploadError
from tests.support.engines import PASSWORD

KEY = "up/7/0"


@pytest.fixture(params=["folder", "s3"])
def open_blobs(request, tmp_path):
    url = request.getfixturevalue("s3_url") if request.param == "s3" else None
    (layout := Layout(tmp_path / "project")).create()
    return lambda: Site(layout, files_url=url).blobs


@pytest.fixture
def blobs(open_blobs):
    return open_blobs()


@pytest.fixture
def other(open_blobs):
    return open_blobs()


@pytest.fixture
def file(tmp_path):
    numbers = itertools.count()

    def holding(data):
        (path := tmp_path / f"file{next(numbers)}").write_bytes(data)
        return path

    return holding


def blob_of(data):
    return Blob(hashlib.sha256(data).hexdigest(), hashlib.md5(data).hexdigest(), len(data))


def content(blobs, key, *span):
    return b"".join(blobs.read(key, *span))


def test_file_is_put_read_in_ranges_replaced_and_deleted(blobs, file, tmp_path):
    data = random.Random(1).randbytes((1 << 20) + 10)
    blobs.put("in/a", source := file(data))
    source.write_bytes(b"changed afterwards")
    assert blobs.size("in/a") == len(data)
    for start, end in [(0, None), (0, 1), (5, 5), (3, 1 << 20 | 5), (9, 1 << 30), (len(data), None), (1 << 30, None)]:
        assert content(blobs, "in/a", start, end) == data[start:end]
    blobs.put("in/a", file(b"new"))
    blobs.fetch("in/a", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"new"
    blobs.delete("in/a")
    blobs.delete("in/a")
    assert blobs.size("in/a") is None
    with pytest.raises(MissingBlobError, match="has no file in/a"):
        blobs.fetch("in/a", tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_listing_has_whole_files_under_their_own_keys(blobs, file):
    keys = {"out/1/é +%41?.txt", "out/1/.hidden", "in/empty"}
    for key in keys:
        blobs.put(key, file(b""))
    blobs.append(KEY, 0, file(b"begun"))
    assert set(blobs.listing()) == keys
    assert (blobs.size("in/empty"), content(blobs, "in/empty")) == (0, b"")


def test_key_that_could_name_another_place_is_refused(blobs, file):
    path = file(b"x")
    calls = [blobs.size, blobs.delete, blobs.finish, blobs.discard, lambda key: content(blobs, key)]
    calls += [lambda key: blobs.put(key, path), lambda key: blobs.append(key, 0, path)]
    keys = ["", "in", "/in/a", "../a", "in/../../a", "in/..", "in/./a", "in//a", "in/a/", "in/a\n", "in/\0", "in/..\\a"]
    for call, key in itertools.product(calls, [*keys, "_partial/a", "in/\udc80", "in/" + "é" * 100]):
        with pytest.raises(StateError, match="cannot be the key"):
            call(key)
    assert not list(blobs.listing())


def test_upload_goes_on_in_another_process(blobs, other, file):
    assert blobs.partial_size(KEY) == 0
    blobs.append(KEY, 0, file(b"0123"))
    assert (other.partial_size(KEY), other.size(KEY)) == (4, None)
    for gap in (5, -1):
        with pytest.raises(UploadError, match="4 bytes have arrived"):
            other.append(KEY, gap, file(b"56"))
    other.append(KEY, 2, file(b"234567"))
    blobs.append(KEY, 0, file(b"01"))  # a repeat that came late
    blobs.append(KEY, 8, file(b"89"))
    assert other.finish(KEY) == blobs.finish(KEY) == blob_of(b"0123456789")
    assert (content(blobs, KEY), blobs.partial_size(KEY)) == (b"0123456789", 0)


def test_empty_upload_is_a_file_and_no_upload_is_none(blobs, file):
    blobs.append(KEY, 0, file(b"dropped"))
    blobs.discard(KEY)
    blobs.discard(KEY)
    with pytest.raises(UploadError, match="Nothing"):
        blobs.finish(KEY)
    blobs.append(KEY, 0, file(b""))
    assert blobs.finish(KEY) == blob_of(b"") and blobs.size(KEY) == 0


def test_wrong_upload_is_discarded_and_a_finished_one_is_never_replaced(blobs, other, file):
    blobs.append(KEY, 0, file(b"spoilt"))
    with pytest.raises(UploadError, match="MD5"):
        blobs.finish(KEY, blob_of(b"right").md5)
    assert (blobs.size(KEY), blobs.partial_size(KEY)) == (None, 0)
    blobs.append(KEY, 0, file(b"right"))
    blobs.finish(KEY, blob_of(b"right").md5)
    other.append(KEY, 0, file(b"another"))
    with pytest.raises(UploadError, match="MD5"):
        other.finish(KEY, blob_of(b"another").md5)
    assert content(blobs, KEY) == b"right"


@pytest.mark.parametrize("data", [b"", b"right"])
def test_whole_upload_takes_the_place_of_a_part_and_never_of_a_file(blobs, other, file, data):
    other.append(KEY, 0, file(b"a longer part"))
    assert blobs.deposit(KEY, data) == other.deposit(KEY, data) == blob_of(data)
    with pytest.raises(UploadError, match="MD5"):
        other.deposit(KEY, b"another")
    assert (content(blobs, KEY), blobs.partial_size(KEY), list(blobs.listing())) == (data, 0, [KEY])


def test_of_unlike_whole_uploads_that_race_only_the_stored_one_succeeds(blobs, other):
    def upload(store, data, key):
        with contextlib.suppress(UploadError):
            return store.deposit(key, data)

    with ThreadPoolExecutor(2) as pool:
        for key in (f"up/{n}/0" for n in range(8)):
            told = set(pool.map(upload, (blobs, other), (b"a" * 5000, b"b" * 5000), [key] * 2))
            assert told == {None, blob_of(content(blobs, key))}


def test_writers_that_race_with_one_file_store_that_file(blobs, other, file):
    data = random.Random(2).randbytes(60_000)

    def upload(store, step, key):
        while store.size(key) is None:
            try:
                if (at := store.partial_size(key)) < len(data):
                    store.append(key, at, file(data[at : at + step]))
                else:
                    assert store.finish(key, blob_of(data).md5) == blob_of(data)
            except UploadError:
                assert store.size(key) is not None  # only the winner's finish may get in the way

    with ThreadPoolExecutor(3) as pool:
        for key in ("up/1/0", "up/2/0", "up/3/0"):
            list(pool.map(upload, (blobs, other, other), (7000, 11_000, 25_000), [key] * 3))
            assert content(blobs, key) == data


def test_writers_that_race_with_unlike_files_are_told_of_the_one_that_is_stored(blobs, other, file):
    def upload(store, data, key):
        store.append(key, 0, file(data))
        return store.finish(key)

    with ThreadPoolExecutor(2) as pool:
        for key in (f"up/{n}/0" for n in range(8)):
            told = set(pool.map(upload, (blobs, other), unlike := (b"a" * 50_000, b"b" * 50_000), [key] * 2))
            assert content(blobs, key) in unlike and told == {blob_of(content(blobs, key))}


def test_local_files_are_spread_over_folders_inside_the_project(sqlite_site):
    paths = {sqlite_site.blobs.path(f"up/{n}/0") for n in range(5000)}
    assert len(paths) == 5000 and len({path.parent for path in paths}) > 2000
    assert {path.parent.parent for path in paths} == {sqlite_site.layout.blobs}


def test_large_file_goes_to_s3_in_parts(s3_url, tmp_path, file, monkeypatch):
    monkeypatch.setattr("stoker._store.s3.PART_BYTES", 5 << 20)
    blobs, data = Site(Layout(tmp_path), files_url=s3_url).blobs, random.Random(3).randbytes(6 << 20)
    blobs.append(KEY, 0, file(data[:10]))
    blobs.append(KEY, 0, file(data))
    assert blobs.finish(KEY) == blob_of(data) == blob_of(content(blobs, KEY))


def test_s3_that_refuses_is_an_error_and_not_a_missing_file(s3_url, tmp_path):
    blobs = Site(Layout(tmp_path), files_url=s3_url.replace(PASSWORD, f"{PASSWORD}-wrong")).blobs
    for call in (blobs.size, blobs.partial_size, lambda key: content(blobs, key)):
        with pytest.raises(StateError, match="Cannot use the files in s3://test-") as error:
            call(KEY)
        assert PASSWORD not in str(error.value)
