"""A volunteer's idle cards, staged with the real client. Each answer is read, and its bundle gives the same again."""

import shutil
import subprocess

from tests.doubles.project import ALWAYS, Answer
from tests.support.driver import card
from tests.why.scenes import answer, reasons, replayed


def test_cards_that_are_too_small_reserved_or_excluded(volunteer, project, stoker):
    volunteer.driver.install(card(), card("Small", total_mib=4096), card(), card())
    game = shutil.copy(shutil.which("sleep"), stoker.folder / "spacegame")
    volunteer.cc_config(
        reserve_gpu={"device_num": 2, "program": "spacegame"}, exclude_gpu={"url": project.url, "device_num": 3}
    )
    project.add_version(gpus=1, cpus=0.1, gpu_ram=8 << 30)
    project.add_jobs(3, "--until go")
    where = "--dir", volunteer.dir
    with subprocess.Popen([game, "600"]) as playing:
        try:
            volunteer.start(project)
            volunteer.probe.wait("context")
            said = answer(stoker, "excluded for this app", *where)
            found = replayed(stoker, *where)
            assert stoker.json("why", "card", 2, *where)["state"] == "reserved"
        finally:
            playing.kill()
    assert "card 1 (Small) is idle: the job needs 8 GiB of GPU memory, and the card has 4 GiB" in said
    assert "reserved for spacegame, which is running\n  End spacegame, or remove its <reserve_gpu>" in said
    assert "Remove the card's <exclude_gpu>" in said and "--vram" not in said
    assert reasons(found) == ["in_use", "card_too_small", "reserved", "excluded"]
    assert found["days"]["now"]["projects"]["alpha"]["tasks_per_day"] > 0


def test_an_empty_queue_is_followed_to_each_project(volunteer, projects, stoker):
    volunteer.driver.install(card())
    picky, down = projects("picky"), projects("down")
    picky.add_version(gpus=1, cpus=0.1)
    picky.reply_fields["message"] = "Your driver is too old"
    down.replace("scheduler", Answer(status=503), ALWAYS)
    volunteer.start(picky, down)
    where = "--dir", volunteer.dir
    answer(stoker, "picky: it sent no such work (it said: Your driver is too old)", "card", 0, *where)
    sentence, advice = answer(stoker, "failed (", "card", 0, *where).splitlines()
    assert "is idle: there is no task for it, and no work is being fetched for it" in sentence and "503" in sentence
    assert f"do so and run `boinccmd --project {picky.url} update`" in advice
    assert f"web site, and run `boinccmd --project {down.url} update`" in advice
    assert reasons(replayed(stoker, *where)) == ["no_work"]
    volunteer.rpc("project_nomorework", project_url=picky.url)
    answer(stoker, f"Run `boinccmd --project {picky.url} allowmorework`", "picky", *where)
    answer(stoker, "allowmorework", picky.url.removesuffix("/"), *where)
    assert answer(stoker, "allowmorework", *where).count("allowmorework") == 1


def test_a_cap_a_pause_and_a_stopped_client(volunteer, project, stoker):
    volunteer.driver.install(card(), card())
    volunteer.app_config(project, app={"name": "probe", "max_concurrent": 1})
    project.generous = True
    project.add_version(gpus=1, cpus=0.1)
    project.add_jobs(2, "--until go")
    client, where = volunteer.start(project), ("--dir", volunteer.dir)
    volunteer.probe.wait("context")
    said = answer(stoker, "is idle: your settings allow 1 task of probe at a time", *where)
    assert said.count("Raise the app's <max_concurrent>") == 1 and "boinccmd --read_cc_config" in said
    assert reasons(replayed(stoker, *where)) == ["in_use", "capped"]
    volunteer.rpc("set_gpu_mode", never=True, duration=0)
    assert "`boinccmd --set_gpu_mode auto`" in answer(stoker, "GPU computing is paused at your request", *where)
    volunteer.stop(client)
    assert "card 1 (Fake RTX 4090) is idle: no `stoker client` is running here" in stoker("why", *where)
    assert reasons(replayed(stoker, *where)) == ["all_paused"] * 2


def test_a_client_that_was_told_to_use_no_gpu_says_so(volunteer, stoker):
    volunteer.driver.install(card())
    volunteer.start(flags=["--no_gpus"])
    said = stoker("why", "card", 0, "--dir", volunteer.dir)
    assert "told to use no GPU" in said and "without `--no_gpus`" in said
