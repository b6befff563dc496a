import json
import os
import secrets
import sqlite3
from types import SimpleNamespace

import pytest

from stoker._doctor import cards, drivers, permissions
from stoker._model.devices import Inventory
from stoker._store import Layout, Site
from tests.core.world import gpu
from tests.doubles.sysfs import write
from tests.support.driver import card
from tests.support.engines import PASSWORD
from tests.why.scenes import inside


def findings(stoker, *words, status=0):
    if stoker.env:
        found = stoker.json("doctor", *words, status=status)
    else:
        found = json.loads(inside(stoker, "doctor", "--json", *words).stdout)
    assert found["ok"] == (status == 0)
    assert all(each["mend"] for each in found["findings"] if each["status"] != "ok")
    return [f"{each['status']} {each['check']}: {each['text']} {each['mend']}" for each in found["findings"]]


def has(lines, start, words=""):
    return any(line.startswith(start) and words in line for line in lines)


def test_a_sound_machine_passes_and_is_left_as_it_was(stoker, gpus):
    gpus.install(card(), card(mode="exclusive"), card(free_mib=500))
    found = findings(stoker)
    assert has(found, "ok card 0", "a context opens") and has(found, "ok drivers", "580.65 supports CUDA")
    assert has(found, "ok card 1", "shut other programs out")
    assert 1 not in {context.gpu for context in gpus.contexts()}
    assert not list(stoker.folder.iterdir())


def test_bad_cards_nodes_masks_and_folders_are_each_named_with_a_mend(stoker, gpus):
    gpus.install(card(), card(health="failing"), card(mode="prohibited"), card())
    (gpus.root / "dev/nvidiactl").chmod(0)
    (stoker.folder / "shut").mkdir(0o555)
    stoker.env["CUDA_VISIBLE_DEVICES"] = "0,1,2"
    stoker.obey_permissions()
    found = findings(stoker, "--dir", "shut/state", status=1)
    assert has(found, "failed card 1") and has(found, "warning card 2", "-c DEFAULT")
    assert has(found, "warning environment", "hides card 3") and has(found, "failed device nodes", "/dev/nvidiactl")
    assert has(found, "failed directory", "cannot write in")


@pytest.mark.parametrize(
    ("library", "status"),
    [
        ("lib/libcuda.so.550.54.14", "ok"),
        ("lib/libcuda.so.580.65.06", "failed"),
        ("compat/libcuda.so.580.65.06", "ok"),
        ("stubs/libcuda.so", "failed"),
    ],
)
def test_a_library_is_held_against_the_kernels_module(tmp_path, library, status):
    write(tmp_path / "proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.14  Thu")
    write(path := tmp_path / library, "")
    path.with_name("libcuda.so.1").symlink_to(path)
    found = drivers.check_drivers(tmp_path, {"LD_LIBRARY_PATH": str(path.parent)}, Inventory(()))
    assert [each.status for each in found if "libcuda" in each.text] == [status]


def test_a_card_that_nouveau_has_is_noticed(tmp_path):
    folder = tmp_path / "sys/bus/pci/devices/0000:01:00.0"
    for name, value in {"vendor": "0x10de", "class": "0x030000", "nouveau": ""}.items():
        write(folder / name, value)
    (folder / "driver").symlink_to("nouveau")
    assert any("nouveau driver has it" in each.text for each in drivers.check_drivers(tmp_path, {}, Inventory(())))


@pytest.mark.parametrize(("kind", "warned"), [("ext4", False), ("nfs4", True), ("lustre", True), ("fuse.sshfs", True)])
def test_a_network_disk_draws_a_warning(tmp_path, monkeypatch, kind, warned):
    monkeypatch.setattr(permissions, "_file_system", lambda path: kind)
    assert any(f"it is on {kind}" in each.text for each in permissions.check_folder(tmp_path, False)) is warned


def test_a_full_or_noexec_disk_small_shared_memory_and_few_files(tmp_path, monkeypatch):
    facts = SimpleNamespace(f_bavail=8, f_frsize=1 << 20, f_files=9, f_favail=9, f_flag=os.ST_NOEXEC)
    monkeypatch.setattr(os, "statvfs", lambda path: facts)
    failures = [each.text for each in permissions.check_folder(tmp_path, True) if each.status == "failed"]
    assert failures[0] == "only 8 MiB is free" and "noexec" in failures[1]
    assert "--shm-size" in permissions.check_shared_memory(tmp_path).mend
    assert "ulimit -n" in permissions.check_open_files(cores=1 << 40).mend


def test_a_clients_bad_file_is_named_by_line(stoker, volunteer, project):
    volunteer.attach(project)
    volunteer.write("cc_config.xml", "<cc_config>\n<options>\n<ncpus>many</ncpus>\n</options></cc_config>")
    volunteer.write("global_prefs_override.xml", "<global_preferences><end_hour>x</end_hour></global_preferences>")
    found = findings(stoker, "--dir", volunteer.dir, status=1)
    assert has(found, "failed settings", "cc_config.xml:3")
    assert has(found, "failed settings", "`boinccmd --read_global_prefs_override`")


def test_a_store_that_is_damaged_or_newer_fails_and_is_not_touched(stoker):
    stoker("run", *stoker.commands("true"))
    store = stoker.folder / ".stoker/project.db"
    assert has(findings(stoker), "ok store", "is sound")
    sound = store.read_bytes()
    store.write_bytes(damaged := sound[:8192] + b"\xff" * (len(sound) - 8192))
    assert has(findings(stoker, "--bundle", "report.json", status=1), "failed store", "`stoker repair --dir")
    assert store.read_bytes() == damaged
    store.write_bytes(b"")
    assert has(findings(stoker, status=1), "failed store", "it is empty")
    store.write_bytes(sound)
    (db := sqlite3.connect(store)).execute("PRAGMA user_version = 99")
    db.close()
    assert has(findings(stoker, status=1), "failed store", "Upgrade stoker")


def test_a_servers_missing_certificate_and_wrong_key_fail(stoker):
    stoker("submit", "--each", "n=1", "--", "echo", "{n}")
    stoker.write(".stoker/server.json", '{"tls_cert": "gone.pem", "tls_key": "gone.key"}')
    next(stoker.folder.glob(".stoker/keys/*.key")).write_text("nonsense")
    found = findings(stoker, status=1)
    assert has(found, "failed server", "gone.pem") and has(found, "failed keys", "is not the project's key")


def test_each_way_that_a_projects_database_or_bucket_is_wrong_fails_and_shows_no_password(
    stoker, postgres_url, new_database, s3_url
):
    site = Site.open(Layout(stoker.folder / ".stoker"), create=True, db=postgres_url, files=s3_url)
    found = findings(stoker)
    assert has(found, "ok store") and has(found, "ok files")
    reader = f"reader_{secrets.token_hex(6)}"
    with site.connect() as db:
        db.execute(f"CREATE ROLE {reader} LOGIN")
        db.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {reader}")
    for database, files, check, words in [
        (new_database(), s3_url, "store", "is empty"),
        (postgres_url.replace("/test_", "/other_"), s3_url, "store", "site.json"),
        (f"{postgres_url}&options=-cdefault_transaction_read_only%3Don", s3_url, "store", "read-only"),
        (postgres_url.replace("//stoker:", f"//{reader}:"), s3_url, "store", "may not both read and write"),
        (postgres_url, s3_url.replace(PASSWORD, f"{PASSWORD}-not"), "files", "403"),
        (postgres_url, s3_url.replace("/project", "/other"), "files", "does not hold"),
        (postgres_url, None, "files", "--files"),
    ]:
        site.layout.site.write_text(json.dumps({"db": database, "files": files}))
        found = findings(stoker, "--bundle", "report.json", status=1)
        assert has(found, f"failed {check}", words), found
        assert PASSWORD not in str(found) + (stoker.folder / "report.json").read_text()


def test_no_context_is_opened_on_a_card_with_nothing_free():
    assert cards._spared(gpu("a", used=24)) and not cards._spared(gpu("a", used=1))
