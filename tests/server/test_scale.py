"""Real server processes on PostgreSQL and S3, with simulated hosts on loopback."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

from stoker._store import Layout, Project, Site, accounts
from tests.support.command import eventually
from tests.support.hosts import Host, Http, publish

HOSTS, JOBS = 200, 300


class Balancer(Http):
    """Takes turns between servers, and goes round one that has not answered, as a proxy would."""

    def __init__(self, urls):
        self.urls, self.failures = list(urls), 0

    @property
    def url(self):
        self.urls.append(self.urls.pop(0))
        return self.urls[-1]

    def turn(self, host):
        try:
            host.turn()
        except OSError:
            self.failures += 1
            self.urls.pop()


def test_two_servers_lose_no_job_and_double_none_when_one_is_killed(start_server, postgres_site):
    doomed, survivor = (start_server("--dir", "project") for _ in range(2))
    batch = publish(postgres_site, JOBS).batch
    finished, one_at_a_time = [], threading.Lock()

    def does(task):
        with one_at_a_time:
            finished.append(task.line)
            if len(finished) == JOBS // 3:  # other hosts' calls and uploads are under way
                doomed.process.kill()
        return f"answer to {task.line}".encode()

    with postgres_site.connect() as db, ThreadPoolExecutor(16) as pool:
        with db.transaction():
            keys = [accounts.create_guest(db, f"guest {n}") for n in range(HOSTS)]
        orders = [doomed.url, survivor.url], [survivor.url, doomed.url]
        hosts = [Host(Balancer(orders[n % 2]), key, does) for n, key in enumerate(keys)]

        def all_reported():
            list(pool.map(lambda host: host.link.turn(host), hosts))
            return len(set(finished)) == JOBS and not any(host.tasks or host.reports for host in hosts)

        eventually(all_reported, "the hosts to do every job", seconds=120)
        eventually(lambda: Project(postgres_site.layout, db).counts(batch).done == JOBS, "every job to be accepted")
        tasks = db.execute("SELECT job, stage, host FROM attempt").fetchall()
        accepted = db.execute(
            "SELECT job.id FROM job JOIN attempt ON attempt.id = accepted AND job = job.id"
        ).fetchall()

    every_job = Counter(range(1, JOBS + 1))
    assert doomed.process.wait() == -9 and sum(host.link.failures for host in hosts) > HOSTS // 2
    assert Counter(int(task.line) for host in hosts for task in host.received) == every_job
    assert Counter(job for job, _, _ in tasks) == Counter(job for (job,) in accepted) == every_job
    assert {stage for _, stage, _ in tasks} == {"valid"} and len({host for _, _, host in tasks}) == HOSTS
    for job in every_job:
        assert (postgres_site.layout.results("study") / f"n={job}" / "out").read_text() == f"answer to {job}"
    assert "Error" not in survivor.output and "Traceback" not in survivor.output


def test_batch_goes_through_a_server_whose_files_are_on_s3(stoker, start_server, s3_url, tmp_path):
    server = start_server("--dir", "project", "--files", s3_url)
    site = Site.open(Layout(tmp_path / "project"))
    batch = publish(site, 3, inputs=lambda n: b"input %d" % n).batch

    def does(task):
        source = task.files[task.workunit.files[0].file_name]
        with urlopen(source.download_urls[0], timeout=45) as download:
            return download.read().upper()

    with site.connect() as db:
        with db.transaction():
            host = Host(Http(server.url), accounts.create_guest(db, "guest"), does, cores=3)
        eventually(lambda: host.turn() and Project(site.layout, db).counts(batch).done == 3)
    stoker("results", "study", "--dir", "project", "--to", "out")
    assert [stoker.lines(f"out/n={n}/out") for n in (1, 2, 3)] == [["INPUT 1"], ["INPUT 2"], ["INPUT 3"]]
    kinds = ["in", "out", "out", "out", "site"]  # the app and the results
    eventually(lambda: sorted(key.partition("/")[0] for key in site.blobs.listing()) == kinds, "the rest to go")
    assert not site.layout.blobs.exists() and not site.layout.outputs(1).exists()
