"""A bundle holds no secret, and one from a stranger can do no harm."""

import json
import random
import re
import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from msgspec import Struct

from stoker._doctor.secrecy import Sieve
from stoker._settings.records import AppRule, Proxy
from stoker._store import Layout, Site
from tests.support.command import eventually, until
from tests.support.driver import card
from tests.why.scenes import answer, inside

PERSON = {"USER": "wilhelmina", "HOME": "/home/wilhelmina", "API_TOKEN": "envtoken9f3"}


def bundle_without(stoker, secrets, *where, status=0):
    assert "It holds" in stoker("doctor", "--bundle", "report.json", *where, status=status)
    bundle = (stoker.folder / "report.json").read_text()
    hosts = [socket.gethostname()] * (len(socket.gethostname()) > 8)  # a short one may be part of a word
    for secret in (*secrets, *PERSON.values(), *hosts, str(stoker.folder), stoker.folder.name, "127.0.0.1"):
        assert secret.lower() not in bundle.lower()
    return json.loads(bundle)


def test_a_clients_bundle_holds_no_secret_and_no_damage_to_it_gets_past_an_error(volunteer, project, stoker):
    stoker.env |= PERSON
    volunteer.driver.install(card(), card("Small", total_mib=4096))
    proxy = {"http_server_name": "127.0.0.1", "http_user_name": "proxyuser7", "http_user_passwd": "proxypw7"}
    volunteer.cc_config(
        proxy_info=proxy | {"http_server_port": volunteer.port, "no_proxy": "127.0.0.1"}, device_name="dens-pc"
    )
    volunteer.app_config(project, app_version={"app_name": "probe", "plan_class": "cuda", "cmdline": "--say cmdpw7"})
    said = f"Wilhelmina Quill, {project.email} at 127.8.9.10 or ::ffff:7f08:90a has key {project.key} in /home/quill"
    project.reply_fields |= {"message": said, "user_name": "Wilhelmina Quill"}
    project.add_version(gpus=1, cpus=0.1, gpu_ram=8 << 30)
    project.add_jobs(2, "--until go --say jobpw7")
    client, where = volunteer.start(project), ("--dir", volunteer.dir)
    volunteer.probe.wait("context")
    secrets = [*proxy.values(), "dens-pc", "cmdpw7", "jobpw7", "Quill", "127.8.9", "7f08:", "alpha_probe"]
    secrets += [project.key, project.email, volunteer.password]
    bundle = bundle_without(stoker, secrets, *where)
    assert any("has key" in line for line in bundle["moment"]["log"])
    volunteer.stop(client)
    bundle_without(stoker, secrets, *where)

    statuses = {simulate(stoker, damaged(bundle, random.Random(seed))).exit_code for seed in range(60)}
    assert statuses == {0, 2}
    bundle["moment"]["snapshot"]["cards"][0]["device"]["model"] = "a\x1b[2J\nb"
    assert r"(a\x1b[2J b)" in simulate(stoker, bundle).output


def simulate(stoker, bundle):
    return inside(stoker, "simulate", stoker.write("damaged.json", json.dumps(bundle)), "--days", 0.01)


def damaged(bundle, chance):
    def leaves(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield from leaves(node[key]) if isinstance(node[key], dict | list) else [(node, key)]

    copy = json.loads(json.dumps(bundle))
    places = list(leaves([copy["moment"]["snapshot"], copy["scenario"]]))
    for node, key in chance.sample(places, 6):
        if type(node[key]) in (int, float):
            node[key] = chance.choice([0, -1, 1 << 62, *([1e308, 1e-308] * (type(node[key]) is float))])
        elif isinstance(node[key], str) and chance.random() < 0.3:
            node[key] = chance.choice(["", "../..", "{0}\0"])
    return copy


def test_a_runs_bundle_holds_no_command_parameter_or_output(stoker, gpus):
    stoker.env |= PERSON
    gpus.install(card())
    script = 'echo stderrpw7 >&2; test "$0" = parampw7 && exit 1; until [ -e go ]; do sleep 0.05; done # cmdpw7'
    run = stoker.start("run", "--gpus", 1, "--each", "n=parampw7,secondpw7", "--", "sh", "-c", script, "{n}")
    run.says("exit status 1")
    secrets = ["stderrpw7", "parampw7", "secondpw7", "cmdpw7"]
    assert any("exit status 1" in line for line in bundle_without(stoker, secrets)["moment"]["log"])
    stoker.write("go")
    run.ends(1)
    assert any("exit status 1" in line for line in bundle_without(stoker, secrets)["moment"]["log"])


def test_a_runs_bundle_holds_no_command_even_if_it_is_in_ordinary_words(stoker):
    run = stoker.start("run", *stoker.commands(f": password 47113 ; touch began; {until('go')}"))
    eventually((stoker.folder / "began").exists)
    assert any("on the CPU" in line for line in bundle_without(stoker, ["password 47113"])["moment"]["log"])
    stoker.write("go")
    run.ends()


def test_a_servers_bundle_holds_no_key_token_account_or_password(stoker, volunteer, start_server):
    stoker.env |= PERSON
    server = start_server("--name", "Quill's project")
    stoker("submit", "--gpus", 1, "--each", "n=parampw7", "--", "echo", "{n}")
    account = json.loads(stoker("account", "add", "Ottoline", "--json"))
    volunteer.cc_config(device_name="dens-pc")
    volunteer.start(SimpleNamespace(url=server.url, key=account["key"], name="stoker"))
    answer(stoker, "was refused")
    signing = next(stoker.folder.glob(".stoker/keys/*.key")).read_text().split()[1:-1]
    secrets = [account["key"], "Ottoline", "Quill", "dens-pc", "parampw7", *(x for x in signing if x.strip("0"))]
    assert bundle_without(stoker, secrets)["project"]["hosts"] == 1


def test_a_bundle_holds_nothing_of_a_database_or_bucket_that_refuses(stoker, postgres_url, s3_url):
    site = Site.open(Layout(stoker.folder / ".stoker"), create=True, db=postgres_url, files=s3_url)
    site.files_url = re.sub(r"//[^@]*@", "//s3key7:s3pw7@", s3_url)
    site.remember()
    found = bundle_without(stoker, ["s3key7", "s3pw7", urlsplit(s3_url).hostname], status=1)["findings"]
    assert [each["check"] for each in found if each["status"] == "failed"] == ["files"]
    site.database_url = re.sub(r"//[^@]*@", "//volunteer:dbpw7@", postgres_url)  # an ordinary word, which errors quote
    site.remember()
    bundle_without(stoker, ["volunteer", "dbpw7", urlsplit(postgres_url).path[1:]], status=1)


def test_a_field_that_nobody_listed_is_blanked_and_an_ordinary_name_is_held_back():
    class Later(Struct):
        added: dict[str, tuple[str, int]]

    assert Sieve([]).sift(Later({"key": ("the card", 7)})) == Later({"…": ("…", 7)})
    assert Sieve(["Mark"]).sentence("mark has card 1 (/home/x/cc_config.xml:3).") == "… has card 1 (…/cc_config.xml:3)."


def test_a_password_that_is_spelt_like_a_vendor_is_blanked():
    assert Sieve([]).sift(Proxy(http_user_passwd="nvidia")) == Proxy(http_user_passwd="…")


def test_apps_whose_names_are_held_back_stay_apart():
    apps = Sieve([]).sift([AppRule(name=name) for name in ("fold.a", "fold.b", "fold.a", "fold")])
    assert [app.name for app in apps] == ["name-1", "name-2", "name-1", "fold"]


@pytest.mark.parametrize(
    ("content", "words"),
    [("", "not a whole bundle"), ("[" * 100_000, "not a whole bundle"), ('{"stoker_bundle": 2}', "Upgrade stoker")],
    ids=["empty", "deep", "newer"],
)
def test_a_file_that_is_no_bundle_is_refused(stoker, content, words):
    result = inside(stoker, "simulate", stoker.write("report.json", content))
    assert result.exit_code == 2 and words in result.output


def test_a_bundle_is_not_written_over_another_file(stoker):
    result = inside(stoker, "doctor", "--bundle", stoker.write("notes.txt", "mine"))
    assert result.exit_code == 2 and "is not a bundle" in result.output
    assert stoker.lines("notes.txt") == ["mine"]
