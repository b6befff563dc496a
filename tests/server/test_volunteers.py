"""From a batch file to accepted outputs, with nothing but the commands that a scientist and a volunteer type."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest

from tests.doubles.build import SOURCES
from tests.support.command import eventually
from tests.support.driver import card

both_clients = pytest.mark.parametrize("start", ["start_stock", "start"], ids=["stock", "stoker"])

SQUARES = """
name = "squares"
files = ["square.sh"]
outputs = ["square.txt"]
jobs.grid.n = [2, 3]
[[variant]]
command = ["sh", "square.sh", "{n}"]
"""
SQUARE = 'echo "squaring $1" >&2; echo $(($1 * $1 + ${SKEW:-0})) > square.txt'


class Scientist:
    def __init__(self, stoker, server):
        self.stoker, self.server, self.url = stoker, server, server.url
        stoker.write("square.sh", SQUARE)
        shutil.copy(SOURCES / "gpu_job.py", stoker.folder)

    def submit(self, batch):
        self.stoker("submit", self.stoker.write("batch.toml", batch))

    def member(self, name="Ada"):
        """What a client needs in order to attach."""
        key = json.loads(self.stoker("account", "add", name, "--json"))["key"]
        return SimpleNamespace(url=self.url, key=key, name="stoker")

    def results(self, batch, count):
        """The text of each output, once that many jobs are done."""
        folder = self.stoker.folder
        eventually(lambda: len(list(folder.glob(f".stoker/results/{batch}/*"))) == count, f"{count} jobs done", 90)
        self.stoker("results", batch, "--to", batch)
        return {str(path.relative_to(folder / batch)): path.read_text() for path in folder.glob(f"{batch}/*/*")}


@pytest.fixture
def scientist(stoker, start_server, volunteer):
    yield Scientist(stoker, server := start_server("--accounts", "invite"))
    server.process.terminate()
    print(log := server.ends())
    assert "Error" not in log


def gpu_batch(stoker, jobs, *variants):
    """Each variant is its name and its needs. Its jobs hold their cards until the file `go` is there."""
    words = ["python3", "gpu_job.py", "--log", f"{stoker.folder}/gpu.log", "--until", f"{stoker.folder}/go", "--name"]
    tables = [
        f"[[variant]]\ncommand = {json.dumps([*words, f'{name} {{n}}'])}\ngpus = 1\n{needs}\n"
        for name, needs in variants
    ]
    return f'name = "cards"\nfiles = ["gpu_job.py"]\njobs.grid.n = "1..{jobs}"\n{"".join(tables)}'


@both_clients
def test_a_volunteer_makes_an_account_attaches_and_works_and_then_gets_a_new_batch(scientist, volunteer, stoker, start):
    scientist.submit(SQUARES)
    volunteer.cc_config(ncpus=2)
    getattr(volunteer, start)()
    code = re.search(r"NAME#(\w+)", scientist.server.output)[1]
    made = volunteer.boinccmd("--create_account", scientist.url, "ada@example.org", "secret", f"Ada#{code}")
    key = re.search(r"account key: (\w{32})", made)[1]
    volunteer.boinccmd("--project_attach", scientist.url, key)
    assert scientist.results("squares", 2) == {"n=2/square.txt": "4\n", "n=3/square.txt": "9\n"}
    assert "squaring 3" in stoker("logs", "n=3")
    [host] = stoker.json("status")["hosts"]
    assert (host["account_name"], host["cores"], host["tasks"]) == ("Ada", 2, 0)
    assert host["credit"] > 0
    scientist.server.says("Batch squares: ")
    assert key not in scientist.server.output

    scientist.submit(SQUARES.replace("squares", "more").replace("2, 3", "4"))
    assert scientist.results("more", 1) == {"n=4/square.txt": "16\n"}


@both_clients
def test_four_cards_on_two_cores_all_get_work_and_each_task_has_its_own(scientist, volunteer, stoker, start):
    scientist.submit(gpu_batch(stoker, 4, ("any", "cpus = 0.1")))
    volunteer.driver.install(*[card()] * 4)
    volunteer.cc_config(ncpus=2)
    getattr(volunteer, start)(scientist.member())
    assert sorted(job["uuids"] for job in stoker.ready(4)) == sorted([volunteer.driver.uuid(n)] for n in range(4))
    status = stoker.json("status")
    assert (status["active"], status["jobs"]["running"]) == (True, 4)
    assert sum(cards["count"] for cards in status["hosts"][0]["cards"]) == 4
    stoker.write("go")
    scientist.results("cards", 4)
    assert len(stoker.gpu_events("start")) == len(stoker.gpu_events("done")) == 4


def test_unlike_cards_each_get_the_variant_that_fits(scientist, volunteer, stoker):
    scientist.submit(gpu_batch(stoker, 8, ("new", 'min_capability = "8.0"'), ("old", 'plan.max_capability = "7.5"')))
    volunteer.driver.install(card(), card("Fake GTX 1080", "6.1", 8192))
    volunteer.cc_config(ncpus=2)
    volunteer.start(scientist.member())
    stoker.ready(2)
    stoker.write("go")
    scientist.results("cards", 8)
    ran = {(job["name"].split()[0], *job["uuids"]) for job in stoker.gpu_events("ready")}
    assert ran == {("new", volunteer.driver.uuid(0)), ("old", volunteer.driver.uuid(1))}


@both_clients
def test_a_volunteers_own_build_gets_work(scientist, volunteer, stoker, probe_app, start):
    shutil.copy(probe_app, stoker.folder / "probe.exe")
    stoker.write("data/a.txt", "an input")
    scientist.submit("""
        name = "probe"
        outputs = ["out"]
        jobs.each_file = "data/*.txt"
        [[variant]]
        platform = "windows_x86_64"
        command = ["probe.exe", "--seconds", "0", "--fast-exit", "--input", "{file}"]
    """)
    volunteer.app_info(project := scientist.member())
    getattr(volunteer, start)(project)
    [output] = scientist.results("probe", 1).values()
    assert "an input" in output
    assert stoker.json("status")["hosts"][0]["platform"] == "anonymous"


def test_a_host_that_returns_wrong_outputs_is_outvoted(scientist, volunteer, stoker):
    scientist.submit("quorum = 2" + SQUARES.replace("2, 3", "5"))

    def attempts():
        return stoker.json("why", "n=5")["attempts"]

    for turn, (name, skew) in enumerate({"Liar": "1", "Ada": "0", "Bea": "0"}.items(), 1):
        volunteer.dir, stoker.env["SKEW"] = stoker.folder / name, skew
        volunteer.cc_config()
        volunteer.preferences()
        client = volunteer.start(scientist.member(name))
        eventually(lambda turn=turn: sum(bool(each["detail"]) for each in attempts()) == turn, f"{name}'s result")
        volunteer.stop(client)
    assert scientist.results("squares", 1) == {"n=5/square.txt": "25\n"}
    assert [each["outcome"] for each in attempts()] == ["failed", "succeeded", "succeeded"]
    credited = {host["account_name"]: host["credit"] > 0 for host in stoker.json("status")["hosts"]}
    assert credited == {"Liar": False, "Ada": True, "Bea": True}
