"""A batch's idle cards, and a project's idle hosts."""

import json
from types import SimpleNamespace

from tests.support.command import until
from tests.support.driver import card
from tests.support.hosts import Running, publish
from tests.why.scenes import answer, inside, reasons, replayed

STEERING = "a\x1b[2J\x1b]0;x\x07\x9bb"


def test_each_idle_card_of_a_batch_has_its_numbers_and_its_mend(stoker, gpus):
    gpus.install(
        card(), card(free_mib=7800), card(mode="prohibited"), card(health="failing"), card(), card("Old", "6.1")
    )
    where = "--dir", "state"
    stoker("devices", "drain", 4, *where)
    needs = "--gpus", 1, "--vram", "12G", "--min-capability", "8.0"
    run = stoker.start("run", *where, *needs, "--each", "n=1..3", "--", *stoker.gpu_job("--until", "go"))
    stoker.ready(1)
    said = answer(stoker, "card 5", *where)
    assert "needs 12 GiB of GPU memory, and 7.62 GiB is free (other programs hold 16.37 GiB)\n  End the other" in said
    assert f"`nvidia-smi -i {gpus.uuid(2)} -c DEFAULT`" in said and "`stoker doctor --dir state`" in said
    assert "`stoker devices resume 4 --dir state`" in said and "lower `--min-capability`" in said
    assert said.count("stoker devices resume") == 1
    assert "--vram" in stoker.json("why", "n=3", *where)["why"]["advice"]
    expected = ["in_use", "needs_vram", "prohibited", "probe_failed", "draining", "needs_capability"]
    contexts = [each for each in gpus.contexts() if each.gpu != 3]  # the run itself keeps trying that one
    assert reasons(replayed(stoker, *where, status=1)) == expected
    assert [each for each in gpus.contexts() if each.gpu != 3] == contexts
    run.process.terminate()
    run.process.wait()
    assert reasons(replayed(stoker, *where, status=1)) == expected


def test_a_batch_that_asks_for_no_gpu_is_told_so_and_its_names_stay_text(stoker, gpus):
    gpus.install(card())
    script = f'test "$0" = waits && {until("go")}; echo "$0" >&2; exit 1'
    run = stoker.start("run", "--each", f"n={STEERING},waits", "--", "sh", "-c", script, "{n}")
    run.says("exit status 1")
    said = stoker("why")
    assert "is idle: the batch asks for no GPU\n  Give `--gpus 1`" in said
    said += stoker("why", 1) + stoker("status", "--jobs") + stoker("status") + stoker("doctor", "--dir", STEERING)
    assert r"a\x1b[2J" in said and "`stoker logs 1`" in said
    assert not set(said) & set("\x1b\x07\x9b")
    stoker.write("go")
    run.ends(1)
    batch = json.loads(inside(stoker, "why", 1, "--json").stdout)["batch"]
    assert f"`stoker logs 1 --batch {batch}`" in inside(stoker, "why", 1, "--batch", batch).output


def test_owner_and_volunteer_both_learn_why_a_host_gets_no_work(stoker, volunteer, start_server):
    volunteer.driver.install(card("Old", "6.1"))
    server = start_server()
    stoker("submit", "--name", "sweep", "--gpus", 1, "--min-capability", "8.0", "--each", "n=1", "--", "echo", "{n}")
    assert "stoker client --attach_project" in answer(stoker, "No host has called")
    key = json.loads(stoker("account", "add", "Ada", "--json"))["key"]
    volunteer.start(SimpleNamespace(url=server.url, key=key, name="stoker"))
    refusal = "needs compute capability 8.0 or later, but the Old has 6.1"
    answer(stoker, refusal, "card", 0, "--dir", volunteer.dir)
    assert "change min_capability" in answer(stoker, refusal, "host", 1)
    assert "change min_capability" in answer(stoker, refusal, "n=1")


def test_a_batch_and_a_host_can_be_asked_about_by_name(stoker, sqlite_site):
    with Running(sqlite_site) as server:
        for name in ("older", "n=2", "newer"):
            publish(sqlite_site, 2, name=name)
        for name in ("twin", "twin", "only"):
            server.host(name=name).call()

    def why(*words):
        return inside(stoker, "why", *words, "--dir", "project").output

    assert why("older").startswith("Batch older: 0 of 2") and "other batches (--batch NAME): n=2 and older" in why()
    assert why("n=2").startswith("Job 2, n=2")
    assert why("host", "only").startswith("Host 3, only") and "only when it asks" in why("host", 3)
    assert "Hosts 2 and 1 have that name" in stoker("why", "host", "twin", "--dir", "project", status=2)
