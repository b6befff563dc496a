import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import pytest

from stoker._server import passwords
from stoker._server.accounts import Accounts, Denied
from stoker._server.settings import Admission
from stoker._store import Store, accounts
from stoker._wire.accounts import password_hash, read_project_config
from stoker._wire.urls import scheduler_urls

UNKNOWN, TAKEN, TOO_OFTEN, BAD_NAME, BAD_ADDRESS, BAD_PASSWORD, DISABLED = -136, -137, -183, -188, -205, -206, -208
MARKUP = '"><script>alert(1)</script><scheduler>http://127.0.0.1:1/</scheduler>'


def is_key(answer):
    return re.fullmatch("[0-9a-f]{32}", str(answer))


def tags(page):
    found = set()
    reader = HTMLParser()
    reader.handle_starttag = lambda tag, attributes: found.add(tag)
    reader.feed(page)
    return found


def test_an_account_is_made_once_and_found_again(serve, site):
    served = serve(site)
    assert is_key(key := served.create("Ada@Example.org"))
    assert served.create() == served.look_up() == key
    assert served.create(password="another") == TAKEN
    assert served.look_up(password="another") == BAD_PASSWORD
    assert served.look_up("nobody@example.org") == UNKNOWN
    assert [member.email for member in served.with_db(accounts.members)] == ["ada@example.org"]


def test_one_request_sent_many_times_at_once_makes_one_account(serve, site):
    served = serve(site, accounts=Admission.INVITE)
    code = served.with_db(accounts.invite)
    with ThreadPoolExecutor(8) as threads:
        [key] = set(threads.map(lambda _: served.create(invite_code=code), range(8)))
    assert is_key(key)


@pytest.mark.parametrize(
    ("fields", "number"),
    [
        ({"email_addr": "ada"}, BAD_ADDRESS),
        ({"email_addr": "a\0@example.org"}, BAD_ADDRESS),
        ({"email_addr": "a" * 300 + "@example.org"}, BAD_ADDRESS),
        ({"passwd_hash": ""}, BAD_PASSWORD),
        ({"passwd_hash": "é" * 32}, BAD_PASSWORD),
        ({"user_name": " "}, BAD_NAME),
        ({"user_name": "Ada\x1b[2J"}, BAD_NAME),
        ({"user_name": "é" * 101}, BAD_NAME),
    ],
)
def test_bad_fields_make_no_account(served, fields, number):
    good = {"email_addr": "ada@example.org", "passwd_hash": "0" * 32, "user_name": "Ada"}
    answer = served.call("create_account", **good | fields)
    assert (answer.tag, int(answer.get("error_num"))) == ("error", number)
    assert answer.get("error_msg")
    assert not served.with_db(accounts.members)


def test_the_database_holds_no_key_and_no_password(served):
    key, hashed = served.create(), password_hash("ada@example.org", "secret")
    weak = served.call("am_get_info", account_key=key).get("weak_auth")
    [row] = served.with_db(lambda db: db.execute("SELECT * FROM account").fetchall())
    assert not [secret for secret in (key, weak.partition("_")[2], hashed) if secret in repr(row)]
    parts = [part for value in row for part in str(value).split(":")]
    assert not [part for part in parts for tried in (part, f"1_{part}") if served.with_db(accounts.authenticate, tried)]


def test_a_record_keeps_the_cost_that_it_was_made_with(monkeypatch):
    record = passwords.seal("secret", key := accounts.new_key())
    assert record.startswith("scrypt:16384:")
    monkeypatch.setattr(passwords, "COST", 16)
    assert (passwords.unseal("secret", record), passwords.unseal("Secret", record)) == (key, None)


@pytest.mark.parametrize(
    ("settings", "admission"),
    [
        ({}, "open"),
        ({"url": "http://localhost:8000/"}, "open"),
        ({"url": "https://example.org/"}, "invite"),
        ({"behind_proxy": True}, "invite"),
        ({"url": "https://example.org/", "accounts": Admission.OPEN}, "open"),
    ],
)
def test_only_a_private_project_is_open_by_default(serve, settings, admission):
    served = serve(**settings)
    assert (served.create() == DISABLED) == (admission == "invite")
    config = read_project_config(served.ask("get_project_config.php").body)
    assert (config.master_url, config.client_account_creation_disabled) == (served.url, admission == "invite")


def test_invitations(serve):
    served = serve(accounts=Admission.INVITE)
    standing, single = served.with_db(accounts.standing_code), served.with_db(accounts.invite)
    assert served.create() == served.create(invite_code="0" * 16) == DISABLED
    assert served.create(name="", invite_code=single) == BAD_NAME
    assert is_key(key := served.create(invite_code=single))
    assert served.create(invite_code=single) == key  # the first reply may have been lost
    assert served.create("b@example.org", invite_code=single) == DISABLED
    assert is_key(served.create("b@example.org", name=f"Bea#{standing}"))
    assert is_key(served.create("c@example.org", name="Cy", invite_code=standing))
    served.with_db(accounts.standing_code, renew=True)
    assert served.create("d@example.org", invite_code=standing) == DISABLED
    assert [member.name for member in served.with_db(accounts.members)] == ["Ada", "Bea", "Cy"]


def test_a_closed_project_still_lets_its_members_in(serve):
    key = serve().create()
    closed = serve(accounts=Admission.CLOSED)
    assert closed.create("b@example.org", invite_code=closed.with_db(accounts.standing_code)) == DISABLED
    assert closed.look_up() == key


def test_a_blocked_account_has_no_way_in(served):
    key = served.create()
    served.with_db(accounts.set_blocked, 1, True)
    assert served.look_up() == served.create() == -1
    assert not [each for each in (key, accounts.weak_key(1, key)) if served.with_db(accounts.authenticate, each)]


def test_200_accounts_from_this_machine_are_not_throttled(served):
    with ThreadPoolExecutor(50) as threads:
        keys = set(threads.map(lambda n: served.create(f"{n}@example.org"), range(200)))
    assert len(keys) == 200
    assert all(map(is_key, keys))


def test_guesses_sent_at_once_are_cut_off_whatever_address_they_claim(served):
    served.create()
    with ThreadPoolExecutor(20) as threads:
        answers = list(threads.map(lambda n: served.look_up(password=f"{n}", address=f"192.0.2.{n}"), range(40)))
    assert 10 <= answers.count(BAD_PASSWORD) <= 12
    assert set(answers) == {BAD_PASSWORD, TOO_OFTEN}


def test_a_stranger_behind_the_same_proxy_cannot_lock_the_owner_out(serve):
    served = serve(behind_proxy=True, accounts=Admission.OPEN)
    key = served.create(address="192.0.2.1")
    guesses = [served.look_up(password="guess", address=f"192.0.2.1, 2001:db8::{n}") for n in range(12)]
    assert guesses == [BAD_PASSWORD] * 10 + [TOO_OFTEN] * 2
    assert [served.look_up(password="guess", address="192.0.2.2") for _ in range(4)] == [BAD_PASSWORD] * 3 + [TOO_OFTEN]
    assert served.look_up(address="192.0.2.1") == key


def test_an_address_gets_only_so_many_failures_and_accounts_until_time_has_passed(sqlite_site, monkeypatch):
    monkeypatch.setattr(passwords, "COST", 16)
    now = 0.0

    async def outcome(call):
        try:
            return bool(await call)
        except Denied as denied:
            return denied.number

    async def scenario():
        nonlocal now
        people = Accounts(store := Store(sqlite_site), Admission.OPEN, lambda: now)
        failed = [await outcome(people.look_up("192.0.2.1", f"{n}@example.org", "0" * 32)) for n in range(21)]
        assert failed == [UNKNOWN] * 20 + [TOO_OFTEN]
        made = [await outcome(people.create("192.0.2.2", f"{n}@example.org", "0" * 32, "N", "")) for n in range(101)]
        assert made == [True] * 100 + [TOO_OFTEN]
        now += 10
        assert await people.look_up("192.0.2.1", "0@example.org", "0" * 32)
        assert await people.look_up("192.0.2.2", "0@example.org", "0" * 32)
        await store.close()

    asyncio.run(scenario())


def test_a_volunteer_joins_in_a_browser_and_the_client_finds_the_same_account(serve):
    served = serve(accounts=Admission.INVITE)
    code = served.with_db(accounts.standing_code)
    assert code not in served.ask("").text
    assert f'value="{code}"' in served.ask(f"?invite_code={code}").text
    fields = {"email": "Ada@example.org", "password": "secret", "name": "Ada"}
    assert "needs an invitation code" in served.form("", **fields).text
    assert "at least 6 characters" in served.form("", **fields | {"password": "abc"}, invite_code=code).text
    page = served.form("", **fields, invite_code=code).text
    assert f"boinccmd --project_attach {served.url} {served.look_up()}" in page
    assert served.with_db(accounts.authenticate, re.search(r"1_\w{32}", page)[0]).weak
    assert served.form("", email="ada@example.org", password="secret").text == page


def test_names_stay_text_in_pages_and_replies(serve):
    served = serve(name=MARKUP)
    welcome = served.form("", email="a@example.org", password="secret", name=MARKUP)
    refusal = served.form("", email=MARKUP, password="secret", name=MARKUP)
    for page in (served.ask("?name=%22%3E%3Cscript%3E"), welcome, refusal):
        assert "&lt;script&gt;" in page.text
        assert "script" not in tags(page.text)
        assert scheduler_urls(page.body) == [f"{served.url}cgi"]
    assert served.call("am_get_info", account_key=served.look_up("a@example.org")).get("name") == MARKUP
    assert served.call("get_project_config").get("name") == MARKUP


def test_preferences_are_set_with_the_full_key_only(serve, site):
    served = serve(site)
    key, other = served.create(), served.create("b@example.org")
    weak = served.call("am_get_info", account_key=key).get("weak_auth")
    share = "<project_preferences><resource_share>50</resource_share><no_cpu/></project_preferences>"
    general = (
        "<global_preferences><mod_time>9e9</mod_time><max_ncpus_pct>12.5</max_ncpus_pct>"
        "<day_prefs><day_of_week>1</day_of_week></day_prefs></global_preferences>"
    )
    for page in ("am_set_info", "am_get_info"):
        assert "weak key" in served.call(page, account_key=weak, project_prefs=share).get("error_msg")
        assert served.call(page, account_key="0" * 32, project_prefs=share).get("error_num") == str(UNKNOWN)
    assert served.with_db(accounts.authenticate, key).project_preferences == ""

    times = []
    for _ in range(2):
        answer = served.form("am_set_info.php", account_key=key, project_prefs=share, global_prefs=general)
        assert answer.root.find("success")
        times.append((account := served.with_db(accounts.authenticate, weak)).preferences_at)
    assert times[0] < times[1] < 9e9
    assert account.project_preferences == "<resource_share>50</resource_share>\n<no_cpu/>\n"
    assert account.global_preferences == (
        f"<mod_time>{times[1]:.0f}</mod_time>\n<max_ncpus_pct>12.500000</max_ncpus_pct>\n"
        "<day_prefs>\n<day_of_week>1</day_of_week>\n</day_prefs>\n"
    )
    assert served.with_db(accounts.authenticate, other).global_preferences == ""


@pytest.mark.parametrize(
    "inner",
    [
        "<resource_share>lots</resource_share>",
        "<resource_share>-1</resource_share>",
        "<resource_share>nan</resource_share>",
        "<resource_share>1",
        "<master_url>http://127.0.0.1:1/</master_url>",
        "<result><name>1</name></result>",
        "<a>1</a>" * 2000,
    ],
    ids=lambda inner: inner[:30],
)
def test_bad_preferences_change_nothing(served, inner):
    key = served.create()
    good, bad = (
        "<global_preferences><a>1</a></global_preferences>",
        f"<project_preferences>{inner}</project_preferences>",
    )
    answer = served.form("am_set_info.php", account_key=key, global_prefs=good, project_prefs=bad).root
    assert answer.get("error_msg").startswith("project_prefs ")
    account = served.with_db(accounts.authenticate, key)
    assert account.global_preferences == account.project_preferences == ""
