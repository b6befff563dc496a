"""Asking a project about itself and its accounts, and attaching by an account file."""

import contextlib
import hashlib
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree

import pytest

from stoker._client.takeover import adopt_accounts
from stoker._client.talk import read_account
from stoker._client.talk.accounts import account, project_config
from stoker._model.projects import Errand
from tests.client.caller import Caller
from tests.doubles.project import PLATFORM, Answer, edited

NOISE = "<br />\n<b>Warning</b>: Undefined index & more in <b>/srv/x.php</b><br>\n"


@pytest.fixture
def client(volunteer):
    with contextlib.closing(Caller(volunteer.dir)) as caller:
        yield caller


def ask(client, url, create=False, **fields):
    return ElementTree.fromstring(client.run(account(client.web, url, create, fields)))


def login(project, password=None):
    digest = hashlib.md5(((password or project.password) + project.email).encode()).hexdigest()
    return {"email_addr": project.email, "passwd_hash": digest}


def test_project_config_is_clean_whatever_php_adds(client, project):
    project.damage("config", edited("<name>", f"{NOISE}<terms_of_use>Be <i>kind</i> & fair</terms_of_use><name>"))
    config = ElementTree.fromstring(client.run(project_config(client.web, project.url.removesuffix("/"))))
    assert (config.findtext("name"), config.findtext("platforms/platform/platform_name")) == ("alpha", PLATFORM)
    assert config.findtext("terms_of_use") == "Be <i>kind</i> & fair"


def test_looking_up_gives_the_key_or_the_projects_error(client, project):
    project.damage("account", edited("<account_out>", f"{NOISE}<account_out>{NOISE}"))
    assert ask(client, project.url, **login(project)).findtext("authenticator") == project.key
    refused = ask(client, project.url, **login(project, "wrong"))
    assert (refused.findtext("error_num"), refused.findtext("error_msg")) == ("-206", "Invalid password")


def test_every_value_reaches_the_project_as_it_was_typed(client, project):
    fields = {"email_addr": "a+b@example.org", "passwd_hash": "1", "user_name": "Zoë & co=#1 ?"}
    assert ask(client, project.url, create=True, **fields).findtext("authenticator") in project.accounts
    assert dict(parse_qsl(urlsplit(project.calls_to("account")[0].target).query)) == fields


def test_account_pages_may_be_at_another_address(client, project, projects):
    other = projects("beta")
    project.damage("config", edited(f"<web_rpc_url_base>{project.url}", f"<web_rpc_url_base>{other.url}"))
    assert ask(client, project.url, **login(other)).findtext("authenticator") == other.key


def test_a_password_is_not_led_from_https_to_http(client, projects):
    secure, plain = projects("beta", https=True), projects("gamma")
    (client.folder.root / "ca-bundle.crt").write_bytes(secure.certificate.read_bytes())
    secure.damage("config", edited(f"<web_rpc_url_base>{secure.url}", f"<web_rpc_url_base>{plain.url}"))
    assert ask(client, secure.url, **login(secure)).findtext("authenticator") == secure.key
    assert not plain.calls


@pytest.mark.parametrize(
    ("answer", "number"), [(Answer(status=503), "-184"), ("<html/>", "-112"), ("<account_out></account_out>", "-112")]
)
def test_trouble_has_a_stock_error_number_and_shows_no_password(client, project, answer, number):
    project.replace("account", answer)
    failed = ask(client, project.url, **login(project))
    assert failed.findtext("error_num") == number
    assert login(project)["passwd_hash"] not in failed.findtext("error_msg")


def test_only_web_addresses_are_asked(client):
    assert ask(client, "ftp://127.0.0.1/").findtext("error_num") == "-189"


def test_an_account_file_attaches_its_project_and_wins_over_the_store(client, volunteer, project):
    volunteer.attach(project)
    adopt_accounts(client.context)
    client.restart()
    ours = client.state.find(project.url)
    assert (ours.account.authenticator, ours.standing.errand) == (project.key, Errand.ATTACH)
    path = client.folder.about(project.url, "account")
    share = "<project_preferences><resource_share>7</resource_share></project_preferences></account>"
    path.write_text(path.read_text().replace(project.key, "1_weak").replace("</account>", share))
    adopt_accounts(client.context)
    assert (ours.account.authenticator, ours.facts.resource_share) == ("1_weak", 7)


def test_a_missing_or_damaged_account_file_is_written_again(client, project):
    ours = client.attach(project)
    path = client.folder.about(project.url, "account")
    adopt_accounts(client.context)
    assert read_account(path) == ours.account
    path.write_text("<account>\n<master_url>oops")
    adopt_accounts(client.context)
    assert read_account(path) == ours.account
    assert f"{path}:2: it ends before </account>" in client.said[-1]
    assert path.with_name(f"{path.name}.damaged").read_text().endswith("oops")


@pytest.mark.parametrize(
    ("name", "url", "cause"),
    [
        ("account_...xml", "http://../", "holds `..`"),
        ("account_copy.xml", "http://a.example/", "account_a.example.xml"),
    ],
)
def test_an_account_file_that_cannot_be_right_attaches_nothing(client, volunteer, name, url, cause):
    volunteer.write(name, f"<account><master_url>{url}</master_url><authenticator>k</authenticator></account>")
    adopt_accounts(client.context)
    assert not client.state.projects
    assert cause in client.notices
