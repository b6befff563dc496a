"""A project's pages in Chromium, against a real server that simulated hosts work for.

Each test names `browser` last, so that its pages are closed before their server ends.
"""

import re
import tarfile

import pytest

from stoker._model.plans import PlanClass
from tests.support.browser import PHONE
from tests.support.hosts import Host, Http, publish
from tests.support.watched import Watched, cards

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = "<script>alert(1)</script><img src=x>"
NEEDS_A_BIG_CARD = PlanClass(name="big", gpu_type="nvidia", api="cuda", min_vram_bytes=40 << 30)


@pytest.fixture
def project(stoker, sqlite_site):
    return Watched.start(stoker, sqlite_site, "--name", "Drift search")


def signed_in(browser, project, **options):
    return browser.open(f"{project.url}dashboard#token={project.token}", **options)


def stat(page, label):
    return page.locator(".stats > div", has=page.get_by_text(label, exact=True)).locator("b")


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def test_a_new_user_gets_in_and_watches_a_batch_to_its_outputs(stoker, site, browser):
    project = Watched.start(stoker, site)
    page = browser.open(stoker.json("dashboard", "--dir", site.layout.root)["url"])
    expect(page.get_by_text("There is no batch yet")).to_be_visible()
    assert "token" not in page.url
    publish(site, 3)
    follow(page, "study")
    expect(page.locator(".banner")).to_contain_text("No host has called the project yet.")
    host = project.host()
    host.do()
    (task,) = host.fetch()
    expect(stat(page, "Done")).to_have_text("1")
    expect(stat(page, "Time left")).to_have_text(re.compile(r"\d+ (s|min)"))
    expect(page.get_by_role("row", name="n=2")).to_contain_text("It is with host 1 (sim).")
    host.finish(task)
    host.do()
    expect(stat(page, "Done")).to_have_text("3")
    expect(page.get_by_role("img", name="3 results succeeded and 0 failed in the last hour")).to_be_visible()

    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    with page.expect_download() as whole:
        page.get_by_role("button", name="Download outputs").click()
    with tarfile.open(whole.value.path()) as archive:
        assert archive.getnames() == [f"study/n={n}/out" for n in (1, 2, 3)]
    follow(page, "n=2")
    with page.expect_download() as one:
        page.get_by_role("button", name="Download out", exact=True).click()
    assert (whole.value.suggested_filename, one.value.suggested_filename) == ("study.tar", "out")
    assert one.value.path().read_text() == "answer to 2\n"
    assert not [each for each in addresses if page.evaluate("Object.values(localStorage)")[0] in each]


@pytest.mark.parametrize("look", [{"color_scheme": "dark"}, PHONE], ids=["dark", "phone"])
def test_other_peoples_words_stay_text_and_fit_every_page(project, look, browser):
    batch, long = publish(project.site, 2, retries=0).batch, MARKUP + "W" * 40
    project.write(lambda db: db.execute("UPDATE job SET name = ? || number", ("<script>" + "W" * 60,)))
    host = project.host(name=long, account=MARKUP, coprocs=cards("&lt;script&gt;" + "W" * 60))
    (task,) = host.fetch()
    host.finish(task, 1, f"first\n{long * 3}")
    assert host.fetch()
    page = signed_in(browser, project, **look)
    job = "<script>" + "W" * 60
    for address, words in {
        "": ["study"],
        f"batch?id={batch}": [f"{job}1", MARKUP],
        "job?id=1": [f"{job}1", f"host 1 ({long})", f"first\n{long * 3}"],
        "failures": [f"{job}1", "It exited with status 1.", f"first\n{long * 3}"],
        "hosts": [long, f"1 × {job}"],  # noqa: RUF001
        "host?id=1": [long, f"{job}2"],
    }.items():
        page.goto(f"{project.url}dashboard/#/{address}")
        for each in words:
            expect(page.locator("main")).to_contain_text(each)
        assert page.locator("main script, main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], address
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == ("color_scheme" in look)


def test_by_keyboard_a_token_is_given_and_a_job_is_found_cancelled_and_retried(project, browser):
    publish(project.site, 120)
    browser.allow("401")
    page = browser.open(f"{project.url}dashboard")
    expect(page.get_by_text("stoker token create")).to_be_visible()

    def press(target, key="Enter"):
        expect(target).to_be_visible()
        for _ in range(200):
            if target.evaluate("element => element === document.activeElement"):
                return page.keyboard.press(key)
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {target}")

    press(page.get_by_label("Token"), "x")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    press(page.get_by_label("Token"), "Control+a")
    page.keyboard.type(f"{project.token}\n")
    press(page.get_by_role("link", name="study"))
    press(page.get_by_role("searchbox"), "7")
    page.keyboard.type("7")
    expect(page.locator("tbody tr")).to_have_count(1)
    press(page.get_by_role("button", name="Cancel n=77"))
    expect(page.locator("tbody")).to_contain_text("It was cancelled.")
    press(page.get_by_role("button", name="Retry n=77"))
    expect(page.get_by_role("status")).to_have_text("Queued 1 job again.")
    expect(stat(page, "Failed")).to_have_text("0")


def test_a_large_batch_is_paged_and_is_cancelled_only_when_that_is_confirmed(project, browser):
    publish(project.site, 120)
    page = signed_in(browser, project)
    follow(page, "study")
    for button, shown in [
        ("Next", "51\u2013100"),
        ("Next", "101\u2013120"),
        ("Previous", "51\u2013100"),
        ("First", "1\u201350"),
    ]:
        page.get_by_role("button", name=button).click()
        expect(page.locator(".pager span")).to_have_text(f"Jobs {shown}")
    page.once("dialog", lambda question: question.dismiss())
    page.get_by_role("button", name="Cancel batch").click()
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Cancel batch").click()
    expect(page.get_by_role("status")).to_have_text("Cancelled 120 jobs.")
    page.get_by_role("button", name="Waiting").click()
    expect(page.get_by_text("No job matches.")).to_be_visible()
    page.get_by_role("button", name="Retry failed").click()
    expect(page.locator("tbody tr")).to_have_count(50)


def test_a_host_says_why_it_gets_no_work_and_a_stopped_server_is_noticed(project, browser):
    publish(project.site, classes=[NEEDS_A_BIG_CARD])
    page = signed_in(browser, project)
    follow(page, "Hosts")
    expect(page.get_by_text("No host has called yet")).to_be_visible()
    project.host(name="small", coprocs=cards("RTX 3060", gib=12)).fetch()
    expect(page.get_by_role("row", name="small")).to_contain_text(re.compile("RTX 3060 .12 GiB.*needs 40"))
    follow(page, "small")
    expect(page.locator(".banner code")).to_have_text("--vram")
    browser.allow("ERR_CONNECTION", "ERR_EMPTY_RESPONSE")
    project.process.process.terminate()
    expect(page.get_by_role("alert")).to_contain_text("No contact")


def test_the_pages_work_under_the_path_of_a_public_url(stoker, sqlite_site, browser):
    project = Watched.start(stoker, sqlite_site, "--url", "https://example.org/search/", "--no-url-check")
    batch = publish(sqlite_site).batch
    project.host().do()
    project.settle(batch, done=1)
    page, paths = browser.open(f"{project.url}search/"), set()
    page.on("request", lambda request: paths.add(request.url.removeprefix(project.url).partition("/")[0]))
    follow(page, "Dashboard")
    page.get_by_label("Token").fill(project.token)
    page.keyboard.press("Enter")
    follow(page, "study")
    with page.expect_download() as whole:
        page.get_by_role("button", name="Download outputs").click()
    assert tarfile.is_tarfile(whole.value.path()) and paths == {"search"}


def test_a_volunteer_joins_on_a_phone_without_javascript(project, browser):
    publish(project.site)
    page = browser.open(project.url, java_script_enabled=False, **PHONE)
    expect(page.get_by_role("heading", name="Drift search")).to_be_visible()
    expect(page.locator(".panel").first).to_have_css("border-top-width", "1px")
    for password in ("short", "long enough"):
        for label, value in {"E-mail address": "ada@example.org", "Password": password, "Your name": "<b>Ada"}.items():
            page.get_by_label(label).fill(value)
        page.get_by_role("button", name="Get my key").click()
        if password == "short":
            browser.allow("400")
            expect(page.get_by_role("alert")).to_contain_text("at least 6 characters")
    expect(page.get_by_role("heading", name="Welcome, <b>Ada")).to_be_visible()
    *_, url, key = page.locator("pre").first.inner_text().split()
    assert Host(Http(url), key).fetch()
