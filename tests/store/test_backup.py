"""Backing a project up while it is served, and moving it to other engines."""

import pytest

from stoker._model.errors import InputError, StateError
from stoker._store import Layout, Site, backup, served
from stoker._store.moving import move
from stoker._system.files import Lock
from tests.support.command import eventually
from tests.support.engines import PASSWORD
from tests.support.hosts import Running, publish


@pytest.fixture(params=["sqlite", "postgres and s3"])
def original(request, tmp_path):
    far = {"db": "postgres_url", "files": "s3_url"} if request.param != "sqlite" else {}
    places = {option: request.getfixturevalue(fixture) for option, fixture in far.items()}
    return Site.open(Layout(tmp_path / "project"), create=True, **places)


def next_task(host):
    (result,) = host.call(1, seconds=0.001).results
    return host.tasks[result.name]


def half_done(running):
    """Job 1 is done, 2 has been uploaded but not reported, and 3 is waiting. Returns the host that has job 2."""
    batch = publish(running.site, 3, inputs=lambda n: b"input %d" % n).batch
    (host := running.host()).do()
    eventually(lambda: running.project.counts(batch).done == 1 and running.site.blobs.size("up/1/0") is None)
    host.finish(next_task(host))
    return host


def work_off(site, host):
    """The host goes on with this site until all is done. Returns each job's output."""
    with Running(site) as running:
        host.link = running
        eventually(lambda: host.turn() and running.project.counts(1).done == 3)
        outputs = [each for job in (1, 2, 3) for each in served.accepted_outputs(running.db, site.layout, job)]
    return [each.path.read_bytes() if each.path else b"".join(site.blobs.read(each.key)) for each in outputs]


def rows(site):
    with site.connect() as db:
        tables = {table: sorted(db.execute(f"SELECT * FROM {table}"), key=repr) for table in db.tables()}
    return tables | {"setting": [row for row in tables["setting"] if row[0] != "site_mark"]}


ANSWERS = [b"answer to %d\n" % n for n in (1, 2, 3)]


def test_backup_has_every_row_and_carries_on_where_the_project_was(original, tmp_path):
    with Running(original) as running:
        host = half_done(running)
        running.stop_keeping()
        made = backup.backup(original, tmp_path / "copy")
    copy = Site.open(Layout(tmp_path / "copy"))
    assert (made.jobs, made.jobs_to_redo, made.missing, made.private_keys) == (3, 0, [], [])
    assert (copy.database_url, copy.files_url, copy.layout.root.stat().st_mode & 0o777) == (None, None, 0o700)
    assert rows(copy) == rows(original)
    assert work_off(copy, host) == ANSWERS
    assert [task.line for task in host.received] == ["1", "2", "3"]


def test_a_job_whose_upload_goes_during_a_backup_runs_again_from_it(original, tmp_path, monkeypatch):
    copy_blobs = backup.copy_blobs

    def after_the_project_has_moved_on(*arguments):
        monkeypatch.setattr(backup, "copy_blobs", copy_blobs)
        host.call()
        host.finish(next_task(host), b"from after the backup's moment")
        eventually(lambda: running.db.execute("SELECT 1 FROM litter WHERE key = 'up/2/0'").fetchone())
        assert original.blobs.size("up/2/0")
        original.blobs.delete("up/2/0")  # as when the backup has taken more than a day
        return copy_blobs(*arguments)

    monkeypatch.setattr(backup, "copy_blobs", after_the_project_has_moved_on)
    with Running(original) as running:
        host = half_done(running)
        (needed,) = running.db.execute("SELECT key FROM input WHERE job = 2").fetchone()
        made = backup.backup(original, tmp_path / "copy")
        eventually(lambda: original.blobs.size(needed) is None, "the removal of inputs to go on")
    copy = Site.open(Layout(tmp_path / "copy"))
    assert (made.jobs_to_redo, made.missing, b"".join(copy.blobs.read(needed))) == (1, [], b"input 2")
    with Running(copy, keeping=False) as restored:
        newcomer = restored.host()
    assert work_off(copy, newcomer) == ANSWERS


def test_backup_command_tells_of_the_key_and_of_lost_files(stoker, sqlite_site):
    words = ("backup", "--dir", "project", "--to")
    publish(sqlite_site)
    assert "No private signing key is in this backup" in stoker(*words, "first")
    assert "is not empty" in stoker(*words, "first", status=2)
    stoker.write("project/keys/0123.key", "secret")
    sqlite_site.blobs.delete(lost := next(sqlite_site.blobs.listing()))
    said = stoker(*words, "second", status=1)
    assert "private signing key is in this backup, in second/keys" in said and f"lacks them too: {lost}" in said
    assert stoker.lines("second/keys/0123.key") == ["secret"]


def test_backup_of_a_read_only_run_has_its_outputs_and_logs(stoker, tmp_path):
    stoker("run", *stoker.commands("echo one"))
    (tmp_path / ".stoker").chmod(0o555)
    stoker.obey_permissions()
    assert stoker.json("backup", "--to", "copy")["jobs"] == 1
    assert stoker("logs", "--dir", "copy", 1).strip() == "one"


def test_backup_that_fails_leaves_nothing_and_holds_nothing(sqlite_site, tmp_path):
    publish(sqlite_site)
    with pytest.raises(InputError, match="among the files that would be copied"):
        backup.backup(sqlite_site, sqlite_site.layout.root / "outputs" / "copy")
    (unreadable := sqlite_site.blobs.path(next(sqlite_site.blobs.listing()))).unlink()
    unreadable.mkdir()
    with pytest.raises(IsADirectoryError):
        backup.backup(sqlite_site, tmp_path / "copy")
    assert not list((tmp_path / "copy").iterdir()) and not rows(sqlite_site)["submission"]


def test_moved_project_has_every_row_and_file_and_carries_on(stoker, sqlite_site, postgres_url, s3_url):
    with Running(sqlite_site) as running:
        host = half_done(running)
    before, files = rows(sqlite_site), set(sqlite_site.blobs.listing())
    said = stoker("move", "--dir", "project", "--db", postgres_url, "--files", s3_url)
    assert f"Moved {sum(map(len, before.values()))} rows to postgresql://" in said and PASSWORD not in said
    moved = Site.open(layout := sqlite_site.layout)
    assert rows(moved) == before and {key for key in moved.blobs.listing() if not key.startswith("site/")} == files
    assert {"project.before-move.db", "blobs.before-move"} < {path.name for path in layout.root.iterdir()}
    assert not list(layout.root.glob("project.db*")) and not layout.blobs.exists()
    with pytest.raises(StateError, match="has just been moved"):
        sqlite_site.connect()
    assert work_off(moved, host) == ANSWERS  # a new task needs the sequences too
    with moved.connect() as db, pytest.raises(StateError, match="foreign key"):
        db.execute("UPDATE attempt SET host = 99")


def test_database_and_files_may_move_one_after_the_other(sqlite_site, postgres_url, s3_url):
    with Running(sqlite_site) as running:
        host = half_done(running)
    move(layout := sqlite_site.layout, postgres_url, None)
    with pytest.raises(InputError, match="on PostgreSQL already"):
        move(layout, postgres_url, s3_url)
    move(layout, None, s3_url)
    assert work_off(Site.open(layout), host) == ANSWERS


def test_move_refuses_a_project_in_use_and_a_place_that_is_taken(sqlite_site, new_database, s3_url, tmp_path):
    layout, empty, taken = sqlite_site.layout, new_database(), new_database()
    publish(sqlite_site)
    with sqlite_site.connect(), pytest.raises(InputError, match="Stop it first"):
        move(layout, empty, None)
    run = Lock(layout.lock)
    with pytest.raises(InputError, match="Stop it first"):
        move(layout, empty, None)
    run.release()
    Site.open(Layout(tmp_path / "other"), create=True, db=taken, files=s3_url)
    for places in ((taken, None), (empty, s3_url)):
        with pytest.raises(InputError, match="is not empty"):
            move(layout, *places)
    with sqlite_site.connect() as db:
        db.execute("UPDATE job SET failures = 'many'")
    with pytest.raises(StateError, match="invalid input"):
        move(layout, empty, None)
    assert len(rows(Site.open(layout))["job"]) == 1 and not layout.site.exists()
    with Site(layout, empty).database() as db:
        assert not db.tables()
