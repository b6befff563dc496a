import pytest

from tests.support.command import eventually
from tests.support.hosts import Running, publish


@pytest.fixture
def server(site):
    with Running(site) as running:
        yield running


def test_a_job_goes_from_publishing_to_accepted_outputs(server):
    batch = publish(server.site, 3).batch
    host = server.host(cores=3)
    host.turn(), host.turn()
    eventually(lambda: server.project.counts(batch).done == 3, seconds=10)
    assert (server.site.layout.results("study") / "n=2/out").read_text() == "answer to 2\n"
    eventually(lambda: not [key for key in server.site.blobs.listing() if key.startswith("up/")], seconds=10)
