"""Each task runs on a card that suits it, and on that card only. Where it ran is taken from the app."""

import pytest

from tests.support.driver import card

GIB = 1 << 30


def test_three_unlike_cards_are_all_used(volunteer, project):
    volunteer.driver.install(
        card(model="Small", capability="8.9", total_mib=8192),
        card(model="Large", capability="8.6", total_mib=24576),
        card(model="Old", capability="6.1", total_mib=11264),
    )
    project.add_version(gpus=1, cpus=0.1)
    project.add_jobs(3, "--until go")
    volunteer.start(project)
    volunteer.probe.wait_until_busy(0, 1, 2)
    volunteer.probe.release()
    project.wait_for_successes()


def test_app_that_needs_a_newer_card_than_it_says_fails_no_task_and_is_kept_off_the_old_model(volunteer, project):
    volunteer.driver.install(card(model="Old", capability="6.1"), card())
    volunteer.cc_config(use_all_gpus=1, fetch_on_update=1)
    project.add_version(gpus=1, cpus=0.1, min_capability=(7, 5))
    project.add_jobs(6, "--min-cc 75 --until first")
    volunteer.start(project)
    volunteer.probe.wait("error", 3)
    volunteer.probe.release("first")
    project.wait_for_successes()

    errors = volunteer.probe.events("error")
    project.add_jobs(2, "--min-cc 75 --until second")
    volunteer.update(project)
    volunteer.wait_for_reason("kept off Old")
    volunteer.probe.release("second")
    project.wait_for_successes()
    assert volunteer.probe.events("error") == errors


def test_tasks_that_need_much_gpu_memory_go_only_to_the_large_card(volunteer, project):
    volunteer.driver.install(card(model="Small", total_mib=8192), card(model="Large", total_mib=24576))
    volunteer.cc_config(use_all_gpus=1)
    project.add_version(gpus=1, cpus=0.1, gpu_ram=12 * GIB)
    project.add_jobs(3, "--need-mib 12000 --until go")
    volunteer.start(project)
    volunteer.wait_for_reason("needs 12 GiB of GPU memory, and the card has 8 GiB")
    volunteer.probe.release()
    project.wait_for_successes()
    assert volunteer.probe.cards() == [1, 1, 1]
    assert not volunteer.probe.events("error")


def test_card_whose_memory_is_held_at_the_start_is_used_as_soon_as_a_task_fits(volunteer, project):
    volunteer.driver.install(card(total_mib=12288, free_mib=3072), card(total_mib=12288))
    project.add_version(gpus=1, cpus=0.1, gpu_ram=6 * GIB)
    project.add_jobs(3, "--need-mib 6000 --until go")
    volunteer.start(project)
    volunteer.probe.wait_until_busy(1)
    volunteer.wait_for_reason("other programs hold 9 GiB")
    volunteer.driver.change(0, free_mib=None)
    volunteer.probe.wait_until_busy(0, 1)
    volunteer.probe.release()
    project.wait_for_successes()
    assert not volunteer.probe.events("error")


@pytest.mark.parametrize("api_version", ["7.20.5", "7.4.0"])
def test_each_task_runs_on_the_card_shown_for_it_whichever_way_it_picks_one(volunteer, project, api_version):
    volunteer.driver.install(*[card()] * 4)
    project.add_version(gpus=1, cpus=0.1, api_version=api_version)
    names = [project.add_job(f"--pick {pick} --until go") for pick in ("arg", "arg", "zero", "init")]
    volunteer.start(project)
    volunteer.probe.wait("context", 4)
    assert volunteer.probe.busy_cards() == [0, 1, 2, 3]
    tasks = volunteer.tasks()
    for name in names:
        assert f"(device {volunteer.probe.cards(name)[0]})" in tasks[name].findtext("resources")


def test_task_that_needs_two_cards_sees_exactly_its_two(volunteer, project):
    volunteer.driver.install(*[card()] * 4)
    project.add_version(gpus=2, cpus=0.1)
    names = project.add_jobs(2, "--pick all --until go")
    volunteer.start(project)
    volunteer.probe.wait("context", 4)
    volunteer.probe.release()
    project.wait_for_successes()
    assert [len(volunteer.probe.cards(name)) for name in names] == [2, 2]
    assert sorted(volunteer.probe.cards()) == [0, 1, 2, 3]


def test_eight_cards_run_on_four_cores_though_each_task_reserves_one(volunteer, project):
    volunteer.driver.install(*[card()] * 8)
    volunteer.cc_config(ncpus=4)
    project.add_version(gpus=1, cpus=1)
    project.add_jobs(8, "--until go")
    volunteer.start(project)
    volunteer.probe.wait_until_busy(*range(8))
    assert project.requests[0].markup.number("p_ncpus") == 4


def test_cpu_tasks_near_their_deadline_idle_no_card_and_no_more_of_them_are_fetched(volunteer, project):
    volunteer.driver.install(*[card()] * 4)
    volunteer.cc_config(ncpus=6, fetch_on_update=1)
    volunteer.preferences(work_buf_min_days=2)
    project.add_version("graphics", gpus=1, cpus=1)
    project.add_jobs(4, "--until go", app="graphics")
    project.add_version("urgent")
    urgent = set(project.add_jobs(40, "--seconds 3600", app="urgent", estimate=3600, deadline=4000))
    project.jobs_per_reply = 12
    volunteer.start(project)
    volunteer.probe.wait_until_busy(0, 1, 2, 3)
    volunteer.probe.wait("start", 6)
    assert volunteer.update(project).wants("CPU").seconds == 0
    # Only its first jobs can tell a client how short the deadlines are. After that, a core has time for one job.
    batches = [count for request in project.requests if (count := len(urgent.intersection(request.sent)))]
    assert sum(batches) <= max(batches[0], 6)
    assert volunteer.probe.busy_cards() == [0, 1, 2, 3]
    assert sum(start.task in urgent for start in volunteer.probe.running()) == 2


def test_cap_on_one_of_two_apps_idles_no_card(volunteer, project):
    volunteer.driver.install(*[card()] * 4)
    volunteer.app_config(project, app={"name": "capped", "max_concurrent": 1})
    project.add_version("capped", gpus=1, cpus=0.1)
    project.add_version("free", gpus=1, cpus=0.1)
    capped = project.add_jobs(8, "--until go", app="capped", deadline=86400)
    project.add_jobs(7, "--until go", app="free")
    project.generous = True
    volunteer.start(project)
    volunteer.wait_for_tasks(15)
    volunteer.probe.wait_until_busy(0, 1, 2, 3)
    ending = [start.task for start in volunteer.probe.running() if start.task not in capped][:3]
    for name in ending:
        volunteer.probe.release(name)
    project.wait_for_successes(ending)
    volunteer.probe.wait_until_busy(0, 1, 2, 3)
    assert sum(start.task in capped for start in volunteer.probe.running()) == 1
