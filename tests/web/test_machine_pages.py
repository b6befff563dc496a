"""A machine's pages in Chromium, against a real batch and a real client."""

import dataclasses
import re
import sqlite3

import pytest

from tests.run.test_listen import join, listen, started
from tests.support.browser import PHONE
from tests.support.command import alive, eventually, until
from tests.support.driver import card
from tests.web.visitor import Visitor

expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def visit(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def row(page, name):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))


def has_only_our_markup(page):
    return page.locator("main script, main img, h1 script").count() == 0


def test_a_batch_shows_its_cards_and_obeys_the_buttons(stoker, driver, browser):
    driver.install(card(HOSTILE, temperature=61), card(health="failing"), card("Small", total_mib=4096))
    stoker.env |= driver.env
    hold = stoker.gpu_line("held", "--until", "go", "--mib", 6144)
    lines = f"test -e mended || {{ echo '{HOSTILE}' >&2; exit 3; }}", f"echo first; {hold}", "true", until("end")
    run = stoker.start(
        "run", "--dashboard", "--name", "<script>", "--gpus", 1, "--vram", "8G", *stoker.commands(*lines)
    )
    page = browser.open(Visitor(run).link)
    page.on(
        "dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else browser.complaints.append("alert")
    )
    pid = stoker.ready(1)[0]["pid"]
    busy, broken, small = (page.get_by_role("region", name=f"Card {number}") for number in range(3))

    for words in (HOSTILE, "line-2", "61 °C", "6 GiB of 24 GiB"):
        expect(busy).to_contain_text(words)
    expect(broken).to_contain_text("Quarantined until it passes its check")
    expect(small).to_contain_text("needs 8 GiB of GPU memory, and the card has 4 GiB")
    expect(small.locator(".advice")).to_contain_text("--vram")
    assert "token" not in page.url and "<script>" in page.title() and has_only_our_markup(page)

    press(page, "Pause the batch")
    expect(busy.locator(".badge")).to_have_text("suspended")
    expect(page.get_by_role("main")).to_contain_text("0 of 3 cards busy")
    press(page, "Resume the batch")
    press(page, "Drain card 0")
    expect(busy).to_contain_text("draining")
    press(page, "Resume card 0")
    press(page, "Pause card 2")
    expect(small).to_contain_text("paused")
    assert [each["state"] for each in stoker.json("devices")["devices"]] == ["busy", "quarantined", "paused"]

    visit(page, "Timeline")
    expect(page.get_by_role("row").filter(has_text="Card 1").first).to_contain_text("Quarantined")
    page.get_by_role("group", name="Card 0").press("ArrowLeft")
    expect(page.locator(".caption")).to_contain_text("line-2, running")
    page.keyboard.press("ArrowLeft")
    page.locator(".track .bar.failed").click()
    expect(page.locator(".caption")).to_contain_text("line-1, failed")

    visit(page, "Queue")
    page.get_by_role("link", name="line-1").click()
    expect(page.get_by_label("stderr")).to_have_text(HOSTILE)
    assert has_only_our_markup(page)
    stoker.write("mended")
    press(page, "Retry line-1")
    visit(page, "Queue")
    press(page, "Cancel line-3")
    expect(row(page, "line-3")).to_contain_text("It was cancelled")
    press(page, "Cancel line-2")
    expect(row(page, "line-2")).to_contain_text("It was cancelled")
    assert not alive(pid)

    visit(page, "Log")
    page.get_by_role("searchbox").fill("cancelled")
    expect(page.get_by_role("listitem")).to_have_text([re.compile("line-2"), re.compile("line-3")])

    browser.allow("ERR_CONNECTION", "ERR_EMPTY_RESPONSE")
    stoker.write("end")
    assert "2 succeeded, 2 failed" in run.ends(1)
    expect(page.get_by_role("alert")).to_contain_text("No contact with stoker")


def test_a_refresh_disturbs_nothing_and_rests_while_the_tab_is_hidden(stoker, browser):
    talker = f"seq 200; {until('more')}; echo more; {until('most')}; echo most; {until('end')}"
    visitor = Visitor(stoker.start("run", "--dashboard", *stoker.commands(talker)))
    page = browser.open(visitor.link)
    page.get_by_role("link", name="line-1").press("Enter")
    output = page.get_by_label("stdout")
    expect(output).to_contain_text("200")
    from_the_end = "pre => pre.scrollHeight - pre.scrollTop - pre.clientHeight"

    stoker.write("more")
    expect(output).to_contain_text("more")
    assert output.evaluate(from_the_end) < 2

    output.focus()
    output.evaluate("pre => { pre.scrollTop = 40; getSelection().selectAllChildren(pre.children[6]) }")
    stoker.write("most")
    expect(output).to_contain_text("most")
    expect(output).to_be_focused()
    assert output.evaluate("pre => [pre.scrollTop, String(getSelection()).trim()]") == [40, "7"]

    page.clock.install()
    page.evaluate("""async () => {
        Object.defineProperty(document, "hidden", {value: true, configurable: true});
        await (await import("./static/app.js")).refresh();
        const real = fetch;
        window.fetch = (...words) => (window.fetched = true) && real(...words);
    }""")
    page.clock.run_for(60_000)
    assert not page.evaluate("window.fetched")
    with page.expect_request(re.compile("api/job")):
        page.evaluate("() => { delete document.hidden; document.dispatchEvent(new Event('visibilitychange')) }")


def test_a_batch_that_has_ended_on_a_phone_with_the_token_typed_in(stoker, browser):
    stoker("run", *stoker.commands(*(f"test {number} != 58" for number in range(1, 61))), status=1)
    with sqlite3.connect(stoker.folder / ".stoker/project.db") as db:  # a batch file cannot give such a name
        db.execute("UPDATE job SET name = ? WHERE number = 58", (HOSTILE,))
    db.close()
    visitor = Visitor(stoker.start("dashboard"))
    browser.allow("401")
    page = browser.open(visitor.url, color_scheme="dark", **PHONE)

    for token, words in (("wrong", "That token was not accepted"), (visitor.token, "This batch has ended")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("main")).to_contain_text(words)
    expect(page.locator(".track .bar.failed")).to_have_count(1)

    colour = "getComputedStyle(document.body).backgroundColor"
    dark = page.evaluate(colour)
    press(page, "Theme: auto")
    page.reload()
    expect(page.get_by_role("button", name="Theme: light")).to_be_visible()
    assert page.evaluate(colour) != dark

    for name, words in (("Timeline", "Idle time"), ("Log", "exit status 1"), ("Queue", "1\u201350 of 60")):
        visit(page, name)
        expect(page.get_by_role("main")).to_contain_text(words)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    expect(page.get_by_role("link", name=HOSTILE)).to_be_visible()
    assert has_only_our_markup(page)
    press(page, "Next")
    expect(page.get_by_role("link", name="line-60")).to_be_visible()
    press(page, "Retry failed")
    expect(page.get_by_role("status")).to_contain_text("Queued 1 job again")
    assert stoker.json("status")["jobs"]["waiting"] == 1

    press(page, "Sign out")
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_job_that_a_guest_holds_is_shown_cancelled_and_retried(stoker, browser):
    run, line = listen(stoker, 2)
    page = browser.open(Visitor(stoker.start("dashboard")).link)
    page.on("dialog", lambda dialog: dialog.accept())
    expect(page.get_by_role("region", name="CPU")).to_contain_text("n=1")
    join(stoker, line, "guest")
    eventually(lambda: started(stoker, "guest"))
    expect(page.get_by_role("main")).to_contain_text("1 on other machines")
    assert "\n1 host so far" in stoker("why")

    visit(page, "Queue")
    expect(row(page, "n=2")).to_contain_text("It is with host 1")
    page.get_by_role("link", name="n=2").click()
    expect(page.get_by_role("heading", name="Attempts")).to_be_visible()
    press(page, "Cancel n=2")
    run.says("its job was cancelled")
    expect(page.get_by_role("row").filter(has_text="host 1")).to_contain_text("stopped")
    press(page, "Retry n=2")
    expect(page.get_by_role("status")).to_have_text("Queued n=2 again.")
    stoker.write("go-home")
    stoker.write("go-guest")
    assert "2 succeeded, 0 failed" in run.ends()


def test_a_client_shows_its_projects_and_deadlines_and_obeys_the_buttons(volunteer, projects, browser):
    volunteer.driver.install(card())
    alpha, beta = projects("alpha"), projects("beta")
    alpha.add_version(gpus=1, cpus=0.1)
    beta.add_version()
    beta.set_project_preferences(resource_share=300)
    alpha.add_job("--until go --say marker", estimate=10**7, deadline=600)
    alpha.jobs[0] = dataclasses.replace(alpha.jobs[0], name="<script>")
    calm = beta.add_job("--until go")
    page = browser.open(Visitor(volunteer.start(alpha, beta, flags=["--dashboard"])).link)
    page.on(
        "dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else browser.complaints.append("alert")
    )

    expect(page.get_by_role("region", name="Card 0")).to_contain_text("<script>")
    expect(page.get_by_role("region", name="CPU")).to_contain_text(calm)
    press(page, "Pause all tasks")
    eventually(lambda: volunteer.rpc("get_cc_status").findtext("cc_status/task_mode") == "3", "the pause")
    press(page, "Resume all tasks")
    eventually(lambda: volunteer.rpc("get_cc_status").findtext("cc_status/task_mode") == "2", "the end of the pause")

    page.get_by_role("link", name="See which").click()
    expect(row(page, "<script>")).to_contain_text("at risk")
    expect(row(page, calm)).to_have_count(0)
    page.get_by_role("link", name="<script>").click()
    expect(page.get_by_label("stderr")).to_contain_text("marker")
    assert has_only_our_markup(page)

    visit(page, "Projects")
    panel = page.get_by_role("region", name="beta")
    expect(panel).to_contain_text(re.compile(r"Wanted75%Received[<\d.]+%"))
    press(page, "Drain beta")
    expect(panel.get_by_text(f"boinccmd --project {beta.url} allowmorework")).to_have_count(1)
    calls = len(beta.requests)
    press(page, "Call now beta")
    eventually(lambda: len(beta.requests) > calls, "the call")

    visit(page, "Queue")
    press(page, f"Pause {calm}")
    eventually(lambda: volunteer.tasks()[calm].find("suspended_via_gui") is not None, "the pause")
    press(page, f"Resume {calm}")
    eventually(lambda: volunteer.tasks()[calm].find("suspended_via_gui") is None, "the end of the pause")
    press(page, f"Cancel {calm}")
    assert not beta.wait_for_reports()[0].succeeded

    visit(page, "Log")
    expect(page.get_by_role("main")).to_contain_text("Starting task <script>")
    assert "token" not in volunteer.rpc_text("get_messages", seqno=0)
