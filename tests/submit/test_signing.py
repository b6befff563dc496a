"""Where the signing key lives, who can sign, and how the key is replaced."""

import hashlib
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from stoker import api
from stoker._abi.markup import parse
from stoker._release.signing import files_of
from stoker._server.desk import Desk
from stoker._store import set_setting
from stoker._submit import keyring
from stoker._wire import signatures
from tests.server.conftest import start_server  # noqa: F401
from tests.support.command import eventually
from tests.support.net import captured

OWN = Path("../config/stoker/keys")


def key_files(folder):
    return sorted(Path(folder).rglob("*.key"))


def is_signed_for(host, task):
    programs = [file for file in task.files.values() if file.file_signature]
    md5 = hashlib.md5(Path("app").read_bytes()).hexdigest()
    return [signatures.verify(host.signing_key, md5, file.file_signature) for file in programs] == [True]


def test_keys_and_signatures_are_laid_out_as_a_stock_servers():
    key, md5 = signatures.new_key(), hashlib.md5(b"app").hexdigest()
    public, signature = signatures.public_text(key), signatures.sign(key, md5)
    stock_key = parse(captured("10-sched-first-contact-no-work.reply")).root("scheduler_reply").get("code_sign_key")
    stock_file = parse(captured("11-sched-cpu-work.reply")).root("scheduler_reply").all("file_info")[0]
    for ours, theirs in ((public, stock_key), (signature, stock_file.get("file_signature"))):
        assert list(map(len, ours.splitlines())) == list(map(len, theirs.split()))
        assert signatures.is_exact(ours) and signatures.is_exact(f"{theirs.strip()}\n")
    digits = "".join(signatures.private_text(key).split()[1:-1])
    n, e, d = (int(digits[at : at + 256], 16) for at in (0, 256, 512))
    p, q, *rest = (int(digits[at : at + 128], 16) for at in range(768, 1408, 128))
    assert (n, e, rest) == (p * q, 65537, [d % (p - 1), d % (q - 1), pow(q, -1, p)])
    assert pow(int("".join(signature.split()[:-1]), 16), e, n).to_bytes(128) == b"\0\1%s\0%s" % (
        b"\xff" * 93,
        md5.encode(),
    )


def test_a_private_project_keeps_its_key_and_is_told_to_move_it_once_public(me, lab):
    me("submit", me.native(), *lab.places["dir"])
    [path] = key_files(lab.folder)
    assert path.stat().st_mode & 0o777 == 0o600 and not key_files(OWN)
    assert f"Copy {path.name} into" in me("submit", "sweep.toml", *lab.places["url"], status=2)
    lab.with_db(set_setting, "public_url", "https://project.example/")
    assert f"rm {path}" in me("submit", "sweep.toml", *lab.places["dir"])
    OWN.mkdir(parents=True)
    shutil.move(path, OWN)
    for place in lab.places.values():
        assert "Warning" not in me("submit", "sweep.toml", *place)
    assert me.json("key", "show", *lab.places["url"])["file"] == str((OWN / path.name).resolve())


def test_a_server_that_goes_public_warns_of_the_key_in_its_folder(me, stoker, start_server):  # noqa: F811
    me("submit", me.native(), "--dir", stoker.folder / "project")
    server = start_server("--dir", "project", "--url", "https://project.example/", "--no-url-check")
    server.says("Warning: The project is public, but its private signing key is in")


@pytest.mark.parametrize("way", ["url", "dir"])
def test_a_remote_or_public_project_never_gets_the_private_key(me, lab, way):
    if way == "dir":
        lab.with_db(set_setting, "public_url", "https://project.example/")
    me("submit", me.native(), *lab.places[way])
    [path] = key_files(OWN)
    secret = path.read_bytes().split()[10]
    assert not [each for each in lab.folder.rglob("*") if each.is_file() and secret in each.read_bytes()]
    host = lab.host()
    assert is_signed_for(host, host.fetch()[0])


def test_a_key_from_elsewhere_can_be_the_first_and_then_no_other_will_do(me, lab, there):
    stock, other = signatures.new_key(), signatures.new_key()
    me.write("code_sign_private", signatures.private_text(stock).replace("\n", "\r\n"))
    there("submit", me.native(), "--key", "code_sign_private")
    assert there.json("key", "show")["public_key"] == signatures.public_text(stock)
    before, other_file = lab.contents(), me.write("other", signatures.private_text(other))
    assert "stoker key rotate" in there("submit", me.native("grid.n = 7"), "--key", other_file, status=2)
    assert lab.contents() == before


def test_after_a_rotation_waiting_jobs_run_on_old_hosts_and_on_new(me, lab, there):
    there("submit", me.native('grid.n = "1..4"'))
    old, absent = lab.host(), lab.host()
    old.do(), absent.do()
    first = old.signing_key
    there("key", "rotate")
    for host in (old, lab.host()):
        assert is_signed_for(host, host.do()) and host.signing_key != first
    assert there.json("submit", "sweep.toml", "--restart")["new_version"] is False
    there("key", "rotate")
    reply = absent.call(1)
    assert not reply.results and "key" in reply.messages[0].text


def test_a_lost_key_is_replaced_only_on_the_projects_machine(me, lab):
    me("submit", me.native(), *lab.places["url"])
    (old := lab.host()).do()
    shutil.rmtree(OWN)
    assert "If it is lost" in me("key", "rotate", *lab.places["dir"], status=2)
    assert "only on the project's own machine" in me("key", "rotate", "--lost", *lab.places["url"], status=2)
    me("key", "rotate", "--lost", "--new-key", "new.key", *lab.places["dir"])
    new = lab.host()
    assert is_signed_for(new, new.do()) and not old.fetch()
    me("submit", "sweep.toml", "--key", "new.key", *lab.places["url"])


def test_a_rotation_signs_nothing_that_the_old_key_had_not(me, lab):
    me("submit", me.native(), *lab.places["url"])
    [file] = files_of(lab.release()[1])
    planted = hashlib.md5(b"planted").hexdigest()
    lab.with_db(lambda db: db.execute("UPDATE release SET body = replace(body, ?, ?)", (file.blob.md5, planted)))
    assert f"{planted} is not signed" in me("key", "rotate", *lab.places["url"], status=2)
    assert len(key_files(OWN)) == 1


def test_the_stock_client_works_before_and_after_a_rotation(me, lab, volunteer):
    def done():
        return me.json("results", "--to", "out", *lab.places["dir"])["collected"]

    me.write("greet.sh", 'echo "hello $1" > greeting')
    command = ("--", "sh", "greet.sh", "{n}")
    me("submit", *lab.places["dir"], "--each", "n=1", *command)
    volunteer.start_stock(SimpleNamespace(url=lab.url, key=lab.host().key, name="stoker"))
    eventually(lambda: done() == 1, "the first job", 90)
    me("key", "rotate", *lab.places["dir"])
    me("submit", *lab.places["dir"], "--each", "n=1,2", *command)
    volunteer.boinccmd("--project", lab.url, "update")
    eventually(lambda: done() == 2, "the second job", 90)
    assert me.texts("out") == {"n=1/greeting": "hello 1\n", "n=2/greeting": "hello 2\n"}
    query = "SELECT number FROM attempt JOIN release ON release.id = release ORDER BY attempt.id"
    assert lab.with_db(lambda db: db.execute(query).fetchall()) == [(1,), (2,)]


def test_of_two_first_submissions_at_once_the_later_takes_the_others_key(me, lab, there, monkeypatch):
    fresh, rival = keyring.fresh, me.native(name="rival")

    def overtaken(*given):
        monkeypatch.setattr(keyring, "fresh", fresh)
        api.Project(lab.folder if isinstance(given[0], Desk) else lab.url, token=lab.token).submit(rival)
        return fresh(*given)

    monkeypatch.setattr(keyring, "fresh", overtaken)
    assert "Another submission came first" in there("submit", me.native())
    assert len(key_files(OWN) + key_files(lab.folder)) == 1
    host = lab.host(cores=6)
    assert [is_signed_for(host, task) for task in host.fetch(6)] == [True] * 6
