"""`stoker client`'s side of the extension tags: each card described, tasks kept to their cards, files' SHA-256."""

import hashlib

import pytest

from stoker._abi.markup import block, leaves, parse
from stoker._model.projects import Ask
from stoker._wire.records import PRESENT
from tests.client.test_host import host_with
from tests.client.test_transfers import DATA, Mover
from tests.dispatch.scene import GIB, LINUX, batch, offers, plan, read, variant
from tests.doubles.project import edited
from tests.support import net
from tests.support.driver import card

rig = net.rig


@pytest.fixture
def markup(rig, driver):
    driver.install(card("Old <b>", "6.1", 8192), card("New", "8.9"), card("New", "8.9", mode="prohibited"))
    host = host_with(rig, driver)
    return lambda **ask: host.request_markup({"nvidia": Ask(seconds=1, **ask)})


def heard(markup):
    return read(block("scheduler_request", leaves(platform_name=LINUX), markup))


def test_the_server_sees_every_card_in_tags_that_hold_no_other_tag(markup, driver):
    text = markup(instances=1, card=driver.uuid(0))
    assert [element.children for element in parse(text).all("stoker_card")] == [[], [], []]
    old, new = heard(text).host.gpus
    assert (old.model, old.capability, old.vram_bytes, old.short) == ("Old <b>", (6, 1), 8 * GIB, True)
    assert (new.ids, new.cuda, new.driver, new.short) == ((driver.uuid(1), driver.uuid(2)), (13, 0), (580, 65), False)
    assert (old.apis, old.opencl) == (("cuda", "opencl"), (1, 2)) and old.peak_flops > 1e12


def test_idle_cards_of_two_models_get_their_variants_in_one_call(markup, driver):
    supply = batch(offers(variant("any", gpus=1), variant("new", min_capability=8.0)))
    made = plan(heard(markup(instances=2, card=driver.uuid(1))), supply)
    given = {grant.offer.version.variant: (grant.count, set(grant.usage.cards)) for grant in made.grants}
    assert given == {"any": (1, set(map(driver.uuid, (0, 1, 2)))), "new": (1, set(map(driver.uuid, (1, 2))))}


def test_tasks_run_only_on_the_cards_that_their_version_suits_as_last_said(volunteer, project):
    def only(*numbers):
        ids = "".join(leaves(stoker_card_id=volunteer.driver.uuid(number)) for number in numbers)
        project.damage("scheduler", edited("</app_version>", ids + "</app_version>"))

    volunteer.driver.install(card(), card(), card())
    project.add_version(gpus=1, cpus=0.1)
    only(1)
    project.add_jobs(3, "--seconds 0.2")
    volunteer.start(project)
    project.wait_for_successes()
    assert volunteer.probe.cards() == [1, 1, 1]
    volunteer.boinccmd("--project", project.url, "nomorework")
    only(0, 2)
    project.add_jobs(3, "--until go")
    volunteer.boinccmd("--project", project.url, "allowmorework")
    volunteer.update(project)
    volunteer.probe.wait_until_busy(0, 2)


def test_a_file_with_the_right_md5_and_the_wrong_sha256_is_refused(rig, project):
    mover, right = Mover(rig, project), hashlib.sha256(DATA).hexdigest()
    assert mover.move(mover.offer("good", sha256=right.upper())).status == PRESENT
    bad = mover.move(mover.offer("bad", sha256="0" * 64))
    assert bad.status < 0 and f"its SHA-256 is {right}" in bad.error_msg
    assert not (mover.project.folder / "bad").exists()
