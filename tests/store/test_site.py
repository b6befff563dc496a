"""Opening a project: its format, and the places that its folder remembers."""

import contextlib
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stoker._model.errors import InputError, StateError
from stoker._store import Layout, Project, Site, get_setting, set_setting
from stoker._store.leftovers import put_back
from stoker._store.migrating import migrate, version_of
from stoker._store.schema import PROJECT
from tests.support.engines import PASSWORD

SAMPLES = Path(__file__).parents[1] / "units" / "samples"


@pytest.fixture(params=["sqlite", "postgres"])
def new_site(request, tmp_path_factory):
    """Makes a site whose database is still empty."""
    make = request.getfixturevalue("new_database") if request.param == "postgres" else lambda: None
    return lambda: Site(Layout(tmp_path_factory.mktemp("site")), make())


def shape(db):
    return {table: db.columns(table) for table in db.tables()}


def test_migrating_step_by_step_keeps_the_rows_and_equals_installing_fresh(new_site):
    with new_site().database(create=True) as old, new_site().database(create=True) as fresh:
        migrate(old, PROJECT._replace(steps=PROJECT.steps[:1]))
        old.execute("INSERT INTO batch (name, spec, submitted_at) VALUES ('kept', '', 0)")
        migrate(old, PROJECT)
        migrate(fresh, PROJECT)
        assert shape(old) == shape(fresh) and "setting" in shape(old)
        assert old.read_format() == fresh.read_format() == (PROJECT.application_id, len(PROJECT.steps))
        assert old.execute("SELECT name FROM batch").fetchall() == [("kept",)]


def test_migration_that_fails_changes_nothing(new_site):
    with new_site().database(create=True) as db:
        migrate(db, PROJECT)
        before = shape(db)
        with pytest.raises(StateError):
            migrate(db, PROJECT._replace(steps=(*PROJECT.steps, ("CREATE TABLE half (n INTEGER)", "nonsense"))))
        assert (shape(db), version_of(db, PROJECT)) == (before, len(PROJECT.steps))


def test_several_may_start_a_new_project_at_once(new_site):
    empty, together = new_site(), threading.Barrier(4)

    def start(n):
        together.wait(30)
        with Site.open(Layout(empty.layout.root / "new"), create=True, db=empty.database_url).connect() as db:
            set_setting(db, f"started {n}", "")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start, range(4)))
    with Site.open(Layout(empty.layout.root / "new")).connect() as db:
        assert db.execute("SELECT count(*) FROM setting WHERE name LIKE 'started%'").fetchone() == (4,)


def test_newer_format_is_refused(site):
    with site.connect() as db:
        db.write_format(PROJECT.application_id, 99)
    with pytest.raises(StateError, match=r"has format 99.*Upgrade stoker"):
        site.connect()


def test_database_of_another_program_is_left_as_it_is(tmp_path, postgres_url):
    with Site(Layout(tmp_path), postgres_url).database() as db:
        db.execute("CREATE TABLE recipes (name TEXT)")
        with pytest.raises(StateError, match="not a stoker project"):
            Site.open(Layout(tmp_path), create=True, db=postgres_url)
        assert db.tables() == ["recipes"] and not Layout(tmp_path).has_project()


def test_places_are_remembered_where_only_the_owner_can_read(tmp_path, postgres_url, s3_url):
    layout = Layout(tmp_path / "one")
    with Site.open(layout, create=True, db=postgres_url, files=s3_url).connect() as db:
        set_setting(db, "name", "shared")
    assert layout.site.stat().st_mode & 0o777 == 0o600
    assert not layout.database.exists() and not layout.blobs.exists()
    elsewhere = Site.open(Layout(tmp_path / "two"), create=True, db=postgres_url, files=s3_url)
    for site in (Site.open(layout), elsewhere):
        with site.connect() as db:
            assert (get_setting(db, "name"), site.files_url) == ("shared", s3_url)
    Site.open(layout, db=(rotated := postgres_url.replace(PASSWORD, "new")))
    assert Site.open(layout).database_url == rotated


def test_places_of_different_projects_are_not_mixed(tmp_path, new_database, s3_url):
    one, two, new, plain = (Layout(tmp_path / name) for name in ("one", "two", "new", "plain"))
    on_s3, local, empty = new_database(), new_database(), new_database()
    Site.open(one, create=True, db=on_s3, files=s3_url)
    Site.open(two, create=True, db=local)
    Site.open(plain, create=True).blobs.put("in/a", Path(__file__))
    for layout, places, message in [
        (new, {"db": on_s3}, "Name their place with --files"),
        (new, {"db": local}, "Name their place with --files"),
        (new, {"db": empty, "files": s3_url}, "files of another project"),
        (new, {"files": s3_url}, "files of another project"),
        (one, {"db": local}, "are not in s3://"),
        (one, {"db": empty}, "is empty, so it is not the database"),
        (plain, {"db": empty}, "stoker move"),
        (plain, {"files": s3_url}, "stoker move"),
    ]:
        with pytest.raises(InputError, match=message):
            Site.open(layout, create=True, **places)
    assert Site.open(one).database_url == on_s3 and not new.has_project() and not plain.site.exists()
    with Site(new, empty).database() as db:
        assert not db.tables()


def test_emptied_database_is_not_taken_for_a_new_project(postgres_site):
    with postgres_site.connect() as db:
        db.execute("DROP SCHEMA public CASCADE")
        db.execute("CREATE SCHEMA public")
    with pytest.raises(StateError, match="is empty, though"):
        Site.open(postgres_site.layout, create=True)


@pytest.mark.parametrize(
    ("option", "url", "message"),
    [
        ("db", "mysql://me:SECRET@/x?host={nowhere}", "must look like postgresql://"),
        ("db", "host={nowhere} password=SECRET", "must look like postgresql://"),
        ("db", "postgresql://me:a@SECRET@/x?host={nowhere}", "%40"),
        ("db", "postgresql://me:SECRET/a@/x?host={nowhere}", "%2F"),
        ("db", "postgresql://me:SECRET%zz@/x?host={nowhere}", "%25"),
        ("db", "postgresql://me:SECRET@/x?host={nowhere}&colour=red", "unknown option"),
        ("db", "postgresql://me:SECRET@/x?host={nowhere}", "Cannot reach postgresql:///x: .*No such file"),
        ("db", "postgresql:///x?host={nowhere}&password=SECRET", "Cannot reach postgresql:///x"),
        ("files", "s3://me:a/SECRET@bucket?endpoint={s3}", "%2F"),
        ("files", "s3://me:SECRET@bucket?endpont={s3}", "options are endpoint and region"),
        ("files", "s3://me:SECRET@bucket?endpoint={s3}", "Cannot use the files in s3://bucket: .*InvalidAccessKey"),
    ],
)
def test_bad_address_is_explained_without_its_password_and_forgotten(request, tmp_path, option, url, message):
    s3 = request.getfixturevalue("s3_url").partition("endpoint=")[2] if option == "files" else ""
    with pytest.raises((InputError, StateError), match=message) as error:
        Site.open(Layout(tmp_path), create=True, **{option: url.format(nowhere=tmp_path, s3=s3)})
    assert "SECRET" not in str(error.value) and not Layout(tmp_path).has_project()


@pytest.mark.parametrize(("extra", "library", "option"), [("postgres", "psycopg", "db"), ("s3", "boto3", "files")])
def test_missing_extra_is_named(tmp_path, monkeypatch, extra, library, option):
    monkeypatch.delitem(sys.modules, f"stoker._store.{extra}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=rf"pip install 'stoker\[{extra}\]'"):
        Site.open(Layout(tmp_path), create=True, **{option: "anywhere"})


def test_read_only_folder_of_an_older_format_is_read_and_left_as_it_is(stoker, tmp_path):
    (layout := Layout(tmp_path / ".stoker")).create()
    with contextlib.closing(sqlite3.connect(layout.database)) as db:
        db.executescript((SAMPLES / "project-1.sql").read_text())
    before = layout.database.read_bytes()
    layout.root.chmod(0o555)
    stoker.obey_permissions()
    assert [job["state"] for job in stoker.json("status", "--jobs")] == ["done", "failed", "waiting"]
    assert layout.database.read_bytes() == before


def test_commands_work_on_a_project_in_postgresql(stoker, postgres_site):
    where = ("--dir", postgres_site.layout.root)
    jobs = stoker.commands("echo one", "echo two >&2; exit 3")
    assert "1 succeeded, 1 failed" in stoker("run", *where, *jobs, status=1)
    assert "1 skipped" in stoker("run", *where, *jobs, status=1)
    done, failed = stoker.json("status", *where, "--jobs")
    assert (done["state"], failed["state"]) == ("done", "failed")
    assert stoker.json("why", *where, 2)["attempts"][0]["exit_status"] == 3
    assert "two" in stoker("logs", *where, 2)
    stoker("results", *where, "--to", "out")
    assert stoker.lines(f"out/{done['job']}/stdout.txt") == ["one"]
    assert not postgres_site.layout.database.exists()


def test_recovering_a_run_leaves_other_machines_tasks_alone(site):
    with site.connect() as db:
        db.execute("INSERT INTO batch (id, name, spec, submitted_at) VALUES (1, 'b', '', 0)")
        db.execute("INSERT INTO account (id, name, key_digest, cross_project_id, created_at) VALUES (1, '', '', '', 0)")
        db.execute(
            "INSERT INTO host (id, account, cpid, seqno, name, address, facts, created_at, called_at)"
            " VALUES (1, 1, '', 0, '', '', '', 0, 0)"
        )
        project = Project(site.layout, db)
        for job, hosts in enumerate([[None], [1], [None, 1]], 1):
            db.execute("INSERT INTO job (id, batch, key, name, work) VALUES (?, 1, ?, '', '')", (job, b""))
            for host in hosts:
                attempt = project.begin_attempt(0, job, "cpu", (), "")
                db.execute("UPDATE attempt SET host = ? WHERE id = ?", (host, attempt))
        with project.transaction():
            put_back(project.db)
        assert db.execute("SELECT state FROM job ORDER BY id").fetchall() == [("waiting",), ("running",), ("running",)]
        outcomes = db.execute("SELECT host, outcome FROM attempt ORDER BY id").fetchall()
        assert outcomes == [(None, "stopped"), (1, None), (None, "stopped"), (1, None)]
