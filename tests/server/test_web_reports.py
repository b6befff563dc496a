"""`stoker status`, `why` and `logs` on a served project."""

import pytest

from stoker._server import presence
from stoker._store import accounts
from tests.support.hosts import Host, Http, publish

CLEAR = "\x9b2J"  # clears a terminal, and passes through markup
CARDS = (
    f"<coproc_cuda><count>2</count><name>Big&#10;{CLEAR}</name><totalGlobalMem>{8 << 30}</totalGlobalMem></coproc_cuda>"
)


@pytest.fixture
def say(stoker):
    def say(*words, **options):
        said = stoker(*words, "--dir", "project", **options)
        assert CLEAR not in said
        return said

    return say


def test_hosts_and_their_tasks_are_shown_and_their_words_stay_text(served, stoker, say):
    publish(served.site, 3)
    key = served.with_db(accounts.create_guest, "Ada")
    worker = Host(Http(served.url), key, cores=2, name=f"one\n{CLEAR}", coprocs=CARDS)
    failed, _ = worker.fetch(2)
    worker.finish(failed, 7, stderr=f"out of luck {CLEAR}")
    worker.call()
    assert not Host(Http(served.url), key, name="two", platform="windows_x86_64").fetch()

    with presence.alone(served.site):
        status = stoker.json("status", "--dir", "project")
        assert (status["active"], status["jobs"]["running"], status["jobs"]["waiting"]) == (True, 1, 2)
        rows = [line for line in say("status").splitlines() if line.startswith("host ")]
        assert "windows_x86_64" in rows[0]
        assert all(words in rows[1] for words in ("host 1", "Ada", "2 x Big", "(8 GiB)", "1 task"))
        assert "running. It is with host 1 (one" in say("why", "n=2")
        assert "waits for its turn" in say("why", "n=3")
    assert "x86_64-pc-linux-gnu" in say("why", "host", 2).partition("it was told:")[2]
    assert "There is no host 3" in say("why", "host", 3, status=2)
    assert "out of luck" in say("logs", "n=1")
    assert "n=2 has as yet no text from host 1" in say("logs", "n=2")

    assert "No `stoker server` is running" in say("why")
    assert [job["state"] for job in stoker.json("status", "--jobs", "--dir", "project")][1:] == ["running", "waiting"]
