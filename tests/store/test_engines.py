"""Limits, errors and versions of SQLite, PostgreSQL and S3, as their documents give them."""

import os
import secrets
import sqlite3
import time

import pytest
from botocore.exceptions import ClientError

from stoker._model.errors import InputError, StateError
from stoker._store import ConstraintError, Layout, Project, Site, UploadError, network_disks, postgres, set_setting
from stoker._store.journal import Journal
from stoker._store.s3 import S3Blobs
from stoker._store.schema import CLIENT
from stoker._store.sqlite import Sqlite
from stoker._system.files import DRAFT, write_whole


def test_sqlite_without_returning_is_refused_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StateError, match=r"needs 3\.35 or later"):
        Site.open(layout := Layout(tmp_path), create=True)
    assert not layout.database.exists()


def test_log_that_grew_under_a_long_reader_shrinks_again(sqlite_site):
    log = sqlite_site.layout.database.with_name("project.db-wal")
    with sqlite_site.connect() as writer, sqlite_site.connect() as reader:
        with reader.snapshot():
            reader.tables()
            for n in range(5):
                set_setting(writer, str(n), "x" * (4 << 20))
        assert log.stat().st_size > 20 << 20
        for n in range(2):
            set_setting(writer, str(n), "")
        assert log.stat().st_size <= 16 << 20


def test_database_on_a_network_disk_is_used_from_one_machine_at_a_time(tmp_path, monkeypatch):
    device, path = tmp_path.stat().st_dev, tmp_path / "project.db"
    mounts, boot = tmp_path / "mounts", tmp_path / "boot"
    mounts.write_text(f"36 25 {os.major(device)}:{os.minor(device)} / /home rw shared:1 - nfs4 filer:/home rw\n")
    monkeypatch.setattr(network_disks, "_MOUNTS", mounts)
    monkeypatch.setattr(network_disks, "_BOOT", boot)
    boot.write_text("one")
    with Sqlite(path, create=True), Sqlite(path):
        boot.write_text("another")
        with pytest.raises(StateError, match=f"in use on the machine '{os.uname().nodename}'"):
            Sqlite(path)
    Sqlite(path).close()


def test_newer_client_store_is_refused_and_left_as_it_is(tmp_path):
    Journal(path := tmp_path / "client.db").close()
    with Sqlite(path) as db:
        db.write_format(CLIENT.application_id, len(CLIENT.steps) + 1)
    before = path.read_bytes()
    with pytest.raises(StateError, match="Upgrade stoker"):
        Journal(path)
    assert path.read_bytes() == before


def test_file_with_the_longest_name_can_be_replaced(tmp_path):
    write_whole(path := tmp_path / ("x" * 255), b"whole")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [path.read_bytes()] == [b"whole"]


def test_only_old_drafts_are_removed(sqlite_site, tmp_path):
    (source := tmp_path / "file").write_text("kept")
    sqlite_site.blobs.put("in/kept", source)
    folder = (kept := sqlite_site.blobs.path("in/kept")).parent
    for path in (old := folder / f"{DRAFT}old", new := folder / f"{DRAFT}new"):
        path.touch()
    for path in (old, kept):
        os.utime(path, (time.time() - 86400,) * 2)
    sqlite_site.blobs.remove_drafts()
    assert set(folder.iterdir()) == {kept, new}


def test_postgres_that_is_too_old_is_named(postgres_url, monkeypatch):
    monkeypatch.setattr(postgres, "_OLDEST", 99)
    with pytest.raises(StateError, match=r"is PostgreSQL \d+, and stoker needs 99"):
        postgres.Postgres(postgres_url)


def test_new_project_needs_an_encoding_with_every_letter(postgres_url, tmp_path):
    with postgres.Postgres(postgres_url) as db:
        (name,) = db.execute("SELECT current_database()").fetchone()
        db.execute(f"CREATE DATABASE {name}_latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(InputError, match="LATIN1"):
        Site.open(Layout(tmp_path), create=True, db=postgres_url.replace(name, f"{name}_latin"))


def test_connection_that_finds_itself_on_a_standby_is_made_again(postgres_site):
    with postgres_site.connect() as db:
        db.execute("SET default_transaction_read_only = on")
        with pytest.raises(StateError, match="read-only"), db.transaction():
            set_setting(db, "name", "one")
        with db.transaction():
            set_setting(db, "name", "two")


def test_text_too_long_for_an_index_is_the_callers_fault_and_a_long_path_is_not_indexed(postgres_site, tmp_path):
    (folder := tmp_path.joinpath(*(secrets.token_hex(120) for _ in range(14)))).mkdir(parents=True)
    (path := folder / "data").write_bytes(bytes(1 << 20))
    with postgres_site.connect() as db:
        with pytest.raises(ConstraintError):
            set_setting(db, str(path), "")
        assert len(Project(postgres_site.layout, db).digest(path, path.stat())) == 64


def test_folder_that_leaves_no_room_for_keys_is_refused(s3_url):
    with pytest.raises(InputError, match="too long"):
        S3Blobs(s3_url.replace("/project?", f"/{'x' * 701}?"))


def test_conflict_on_s3_is_not_taken_for_a_finished_or_a_wrong_upload(s3_url, tmp_path):
    def conflict_once(params, **_):
        if "IfNoneMatch" in params and errors:
            raise errors.pop()

    errors = [ClientError({"Error": {"Code": "ConditionalRequestConflict"}}, "PutObject")]
    (path := tmp_path / "file").write_text("whole")
    (blobs := S3Blobs(s3_url)).append("up/1/0", 0, path)
    blobs._s3.meta.events.register("provide-client-params.s3.PutObject", conflict_once)
    with pytest.raises(StateError, match="Conflict") as error:
        blobs.finish("up/1/0")
    assert not isinstance(error.value, UploadError) and blobs.finish("up/1/0").size == 5
