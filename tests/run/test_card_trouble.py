import json

import pytest

from stoker._system import processes
from tests.support.command import alive, eventually
from tests.support.driver import card


def states(stoker):
    return [device["state"] for device in stoker.json("devices")["devices"]]


def is_suspended(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(")")[2].split()[0] == "T"


@pytest.mark.parametrize(("health", "state"), [("lost", "lost"), ("failing", "quarantined")])
def test_card_that_goes_bad_in_mid_batch_costs_no_job_and_returns_by_itself(stoker, any_gpus, health, state):
    any_gpus.install(card(), card())
    run = stoker.start("run", "--gpus", 1, "--each", "n=1..10", "--", *stoker.gpu_job("--until", "go"))
    stoker.ready(2)
    any_gpus.change(0, health=health)
    run.says("card 0: quarantined")
    eventually(lambda: states(stoker) == [state, "busy"])
    any_gpus.change(0, health="ok")
    assert stoker.ready(3)[2]["uuids"] == [any_gpus.uuid(0)]
    stoker.write("go")
    assert "10 succeeded, 0 failed" in run.ends()
    assert len(stoker.gpu_events("start")) == 11


def test_cards_keep_their_identity_when_the_first_is_lost(stoker, any_gpus):
    any_gpus.install(card(), card(), card())
    run = stoker.start("run", "--gpus", 1, "--each", "n=1..12", "--", *stoker.gpu_job("--until", "go"))
    stoker.ready(3)
    any_gpus.change(0, health="lost")
    run.says("card 0: quarantined")
    stoker.write("go")
    run.ends()
    assert set(stoker.peak_per_card().values()) == {1}
    for job in stoker.gpu_events("done")[-3:]:
        assert stoker.json("why", f"n={job['name']}")["attempts"][-1]["cards"] == job["uuids"]


def test_card_that_fails_in_silence_costs_no_job_and_is_quarantined(stoker, gpus):
    gpus.install(card(), card())
    run = stoker.start("run", "--gpus", 1, "--each", "n=1..12", "--", *stoker.gpu_job("--until", "go"))
    stoker.ready(2)
    gpus.change(0, health="silent")
    eventually(lambda: len(stoker.gpu_events("error")) >= 3)
    stoker.write("go")
    output = run.ends()
    assert "card 0: quarantined for 30 s, as 3 jobs that failed on it succeeded elsewhere" in output
    assert [job["uuids"] for job in stoker.gpu_events("done")] == [[gpus.uuid(1)]] * 12


def test_card_that_is_bad_from_the_start_gets_no_job(stoker, any_gpus):
    any_gpus.install(card(health="failing"), card())
    stoker("run", "--gpus", 1, "--each", "n=1..4", "--", *stoker.gpu_job())
    assert not stoker.gpu_events("error")
    assert [device["health"] for device in stoker.json("devices")["devices"]] == ["quarantined", "ok"]


def test_a_dozen_broken_jobs_put_no_card_out_of_use(stoker, any_gpus):
    any_gpus.install(card(), card())
    good = [stoker.gpu_line(f"good{number}", "--until", "go") for number in range(4)]
    run = stoker.start("run", "--gpus", 1, *stoker.commands(*["echo no such dataset >&2; exit 2"] * 12, *good))
    assert {job["uuids"][0] for job in stoker.ready(2)} == {any_gpus.uuid(0), any_gpus.uuid(1)}
    stoker.write("go")
    output = run.ends(1)
    assert "4 succeeded, 12 failed" in output and "| no such dataset" in output and "quarantined" not in output


def test_program_that_needs_a_newer_card_than_it_says_is_kept_off_the_old_model(stoker, any_gpus):
    any_gpus.install(card(model="Old", capability="6.1"), card())
    job = stoker.gpu_job("--min-capability", 7.5, "--until", "go")
    run = stoker.start("run", "--gpus", 1, "--each", "n=1..8", "--", *job)
    eventually(lambda: len(stoker.gpu_events("error")) >= 3)
    stoker.write("go")
    assert "variant gpu is kept off Old" in run.ends()


def test_jobs_use_both_variants_and_survive_a_broken_one(stoker, gpus):
    gpus.install(card())
    for gpu_command, variants in (("true", {"gpu", "cpu"}), ("false", {"cpu"})):
        batch = f"""
            [[variant]]
            command = ["{gpu_command}"]
            gpus = 1
            [[variant]]
            command = ["true"]
            [jobs]
            grid = {{ n = "1..4" }}
        """
        stoker("run", stoker.write("both.toml", batch))
        assert {stoker.json("why", number)["attempts"][-1]["variant"] for number in range(1, 5)} == variants


def test_pause_suspends_then_frees_the_card_and_resume_goes_on(stoker, gpus):
    gpus.install(card())
    run = stoker.start("run", "--gpus", 1, "--each", "n=1", "--", *stoker.gpu_job("--until", "go"))
    pid = stoker.ready(1)[0]["pid"]
    assert "Suspended: n=1" in stoker("devices", "pause", 0, "--keep", "1h")
    eventually(lambda: is_suspended(pid))
    stoker("devices", "resume", gpus.uuid(0)[:12])
    eventually(lambda: not is_suspended(pid))
    stoker("devices", "pause", gpus.pci(0), "--keep", 0)
    eventually(lambda: not alive(pid))
    run.says("n=1 waits. Card 0: paused")
    stoker.write("go")
    stoker("devices", "resume", 0)
    run.ends()
    assert [attempt["outcome"] for attempt in stoker.json("why", 1)["attempts"]] == ["stopped", "succeeded"]


def test_drain_lets_the_job_finish_and_holds_for_the_next_run(stoker, gpus):
    gpus.install(card(), card())
    command = ("run", "--gpus", 1, "--each", "n=1..6", "--restart", "--", *stoker.gpu_job("--until", "go"))
    run = stoker.start(*command)
    stoker.ready(2)
    assert json.loads(stoker("devices", "drain", 0, "--json"))["jobs"] == ["n=1"]
    assert states(stoker) == ["draining", "busy"]
    stoker.write("go")
    run.ends()
    stoker(*command)
    assert [job["uuids"] for job in stoker.gpu_events("done")].count([gpus.uuid(0)]) == 1
    assert states(stoker) == ["drained", "idle"]
    stoker("devices", "resume", 0)
    assert states(stoker) == ["idle", "idle"]
    assert "The cards here are 0 and 1" in stoker("devices", "drain", 7, status=2)


def test_hot_card_has_its_job_suspended_until_it_cools(stoker, gpus):
    gpus.install(card())
    run = stoker.start("run", "--gpus", 1, "--max-temp", 85, "--each", "n=1", "--", *stoker.gpu_job("--until", "go"))
    pid = stoker.ready(1)[0]["pid"]
    gpus.change(0, temperature=90)
    eventually(lambda: is_suspended(pid))
    assert "rests until it is down to 75 °C" in stoker("why", "n=1")
    stoker.write("go")
    gpus.change(0, temperature=70)
    run.ends()
    assert [job["pid"] for job in stoker.gpu_events("done")] == [pid]


def test_card_that_is_added_in_mid_batch_is_used(stoker, gpus):
    gpus.install(card())
    run = stoker.start("run", "--gpus", 1, "--each", "n=1,2", "--", *stoker.gpu_job("--until", "go"))
    stoker.ready(1)
    gpus.install(card(), card())
    assert stoker.ready(2)[1]["uuids"] == [gpus.uuid(1)]
    stoker.write("go")
    run.ends()


def test_leftover_process_is_gone_before_its_card_is_handed_on(stoker, gpus):
    gpus.install(card(mode="exclusive"))
    leftover = (
        f"setsid {stoker.gpu_line('leftover', '--until', 'never')} & until grep -q ready gpu.log; do sleep 0.05; done"
    )
    stoker("run", "--gpus", 1, *stoker.commands(leftover, stoker.gpu_line("next")))
    assert not stoker.gpu_events("error")
    assert processes.read(stoker.gpu_events("ready")[0]["pid"]) is None


def test_only_card_that_starts_failing_every_job_is_pointed_at(stoker, gpus):
    gpus.install(card())
    output = stoker("run", "--gpus", 1, *stoker.commands("true", *["false"] * 5), status=1)
    assert "5 jobs in a row have failed on card 0, with no other card to try them on" in output


def test_cards_that_are_all_lost_at_the_start_are_named(stoker, any_gpus):
    any_gpus.install(card(health="lost"))
    assert "lost" in stoker("run", "--gpus", 1, "--", "true", status=1)
