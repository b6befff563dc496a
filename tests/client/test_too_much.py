"""A client that is short of memory and time is sent far more than its limits allow."""

import contextlib
import gzip
import resource

import psutil

from tests.doubles.project import Answer, endless
from tests.support.command import eventually


def test_it_refuses_with_the_cause_and_goes_on(stoker, volunteer, project):
    stoker.env["MALLOC_ARENA_MAX"] = "1"  # or each new thread would reserve 64 MiB of addresses
    project.add_version()
    client = volunteer.start(project)
    client.says("Scheduler request completed")
    room = psutil.Process(client.process.pid).memory_info().vms + (400 << 20)
    resource.prlimit(client.process.pid, resource.RLIMIT_AS, (room, resource.RLIM_INFINITY))
    resource.prlimit(client.process.pid, resource.RLIMIT_CPU, (60, 60))

    def packed(body):
        return lambda _: Answer(gzip.compress(body, 1), headers={"Content-Encoding": "gzip"})

    for change, cause in [
        (packed(bytes(100 << 20)), "the answer is longer than 67,108,864 bytes"),
        (packed(b"<scheduler_reply>" + b"<a/>" * 10_000_000), "more than 1,000,000 tags"),
        (packed(b"<scheduler_reply>" + b"<a>" * 900_000), "open at once"),
        (endless, "the answer is longer than 67,108,864 bytes"),
    ]:
        before = client.output.count(cause)
        project.damage("scheduler", change)
        volunteer.rpc("project_update", project_url=project.url)
        eventually(lambda: client.output.count(cause) > before, cause)  # noqa: B023

    with volunteer.connect() as connection:
        assert "<error>" in connection.ask("<a>" * 30_000)
    with volunteer.connect() as connection, contextlib.suppress(ConnectionError):
        for _ in range(1000):
            connection.socket.sendall(bytes(1 << 20))
        raise AssertionError("it took a request of 1 GB")
    project.add_job()
    volunteer.rpc("project_update", project_url=project.url)
    client.says("got 1 new task")
    assert "Traceback" not in client.output
