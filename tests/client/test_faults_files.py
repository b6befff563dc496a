"""A slip in a user's file is named with its line, and costs nothing."""

import re

from tests.support.command import eventually
from tests.support.driver import card


def complaint(client, path, words):
    """What the log says about the line of the file that has those words."""
    number = next(number for number, line in enumerate(path.read_text().splitlines(), 1) if words in line)
    place = f"{path.name}:{number}: "
    client.says(place)
    return " ".join(re.findall(f"{re.escape(place)}(.*)", client.output))


def test_typo_in_app_info_is_named_and_loses_neither_tasks_nor_the_program(volunteer, project):
    path = volunteer.app_info(project)
    names = project.add_jobs(3, "--checkpoint 0.5 --until go")
    project.generous = True
    client = volunteer.start(project)
    started = volunteer.probe.wait("checkpoint")[0].task
    volunteer.wait_for_tasks(3)
    volunteer.stop(client)

    good = path.read_text()
    path.write_text(good.replace("</app_name>", "<app_name>"))
    client = volunteer.start()
    assert re.search(r"<app_name>.*, so \w", complaint(client, path, "<app_name>"))
    volunteer.update(project)
    assert sorted(volunteer.tasks()) == names
    assert not project.reports
    assert path.with_name("own_build").exists()

    path.write_text(good)
    volunteer.boinccmd("--read_cc_config")
    volunteer.probe.release()
    project.wait_for_successes()
    assert float(volunteer.probe.events("start", started)[-1]["resumed"]) >= 0.5


def test_misspelt_gpu_usage_gets_a_suggestion_and_a_decimal_comma_is_read(volunteer, project):
    volunteer.driver.install(card())
    project.add_version(gpus=1, cpus=0.1)
    project.add_jobs(3, "--until go")
    path = volunteer.app_config(project, app={"name": "probe", "gpu_versions": {"gpu_useage": 0.5, "cpu_usage": 0.1}})
    client = volunteer.start(project)
    assert re.search(r"(?i)did you mean \W?gpu_usage", complaint(client, path, "gpu_useage"))
    volunteer.probe.wait_until_busy(0)

    volunteer.app_config(project, app={"name": "probe", "gpu_versions": {"gpu_usage": "0,5", "cpu_usage": 0.1}})
    volunteer.boinccmd("--read_cc_config")
    eventually(lambda: len(volunteer.probe.busy_cards()) > 1, "the card to be shared")
    volunteer.probe.release()
    project.wait_for_successes()
    assert volunteer.probe.peak_per_card() == {0: 2}


def test_status_checks_an_edit_before_the_client_reads_it(volunteer, project, stoker):
    path = volunteer.app_info(project)
    volunteer.app_config(project, projekt_max_concurrent=1)
    client = volunteer.start(project)
    path.write_text(path.read_text().replace("</app_name>", "<app_name>"))

    def places():
        problems = stoker.json("status", "--dir", volunteer.dir)["problems"]
        return re.findall(r"/(\w+\.xml:\d+): ", "\n".join(problems))

    named = places()
    assert named.count("app_config.xml:2") == 1 and "app_info.xml:10" in named
    volunteer.stop(client)
    assert places() == named
