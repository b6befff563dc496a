"""A real server that can be killed and started again at the same address, and what must be true of it in the end."""

import contextlib
import socket
from collections import Counter

import psutil

from stoker._store import Layout, Site, accounts
from tests.support.command import eventually
from tests.support.hosts import Host, Http, honest
from tests.support.mishaps import kill_points


class Server:
    def __init__(self, stoker, site=None):
        self.stoker = stoker
        self.site = site or Site.open(Layout(stoker.folder / ".stoker"), create=True)
        # Bound but not listening, so that nothing else is given the port while the server is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port = self._reservation.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        self.lives = []
        self.finished = set()  # the name and line of each task that a host has worked on

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._reservation.close()
        assert "Traceback" not in self.output, self.output

    @property
    def output(self):
        return "".join(life.output for life in self.lives)

    @property
    def is_up(self):
        return self.lives[-1].process.poll() is None

    @property
    def has_greeted(self):
        return "Serving " in self.lives[-1].output

    def start(self, mishap=None, wait=True):
        with mishap.on(self.stoker) if mishap else contextlib.nullcontext():
            self.lives.append(self.stoker.start("server", "--dir", self.site.layout.root, "--port", self.port))
        if wait:
            eventually(lambda: self.has_greeted or not self.is_up, "the server to start")

    def kill(self):
        for life in self.lives[-1:]:
            life.process.kill()
            life.process.wait()

    def rows(self, query, *values):
        with self.site.connect() as db:
            return db.execute(query, values).fetchall()

    def done(self):
        return self.rows("SELECT count(*) FROM job WHERE state = 'done'")[0][0]

    def host(self, **options):
        def does(task):
            self.finished.add((task.name, task.line))
            return honest(task)

        with self.site.connect() as db, db.transaction():
            return Host(Http(self.url), accounts.create_guest(db, "guest"), does, **options)

    def is_at_rest(self):
        busy = "SELECT 1 FROM job WHERE state <> 'done' UNION SELECT 1 FROM chore"
        return not self.rows(f"{busy} UNION SELECT 1 FROM litter WHERE key LIKE 'up/%'")

    def work_off(self, *hosts, revive=None):
        """The hosts call until all is done and tidy. `revive` is called whenever the server has died."""

        def is_over():
            if not self.is_up:
                assert revive and self.lives[-1].process.returncode == -9, self.output
                revive()
            with contextlib.suppress(OSError):
                for host in hosts:
                    host.turn()
                return not any(host.tasks or host.reports for host in hosts) and self.is_at_rest()

        eventually(is_over, "every job to be done", seconds=120)

    def check_accepted_once(self, jobs, copies=1):
        every_job = Counter([job for (job,) in self.rows("SELECT id FROM job WHERE state = 'done'")] * copies)
        assert len(every_job) == jobs
        assert Counter(job for (job,) in self.rows("SELECT job FROM attempt WHERE stage = 'valid'")) == every_job
        winners = "SELECT count(*) FROM job JOIN attempt ON attempt.id = accepted AND job = job.id AND stage = 'valid'"
        assert self.rows(winners) == [(jobs,)]
        [(earned, paid)] = self.rows("SELECT (SELECT sum(credit) FROM attempt), (SELECT sum(credit) FROM host)")
        assert abs(earned - paid) <= 1e-6 * earned, "credit was granted twice, or not at all"
        assert not [key for key in self.site.blobs.listing() if key.startswith("up/")]

    def check_nothing_was_lost(self, jobs, copies=1):
        """Of the simulated hosts' work: none had to be done again, and each job has its own output."""
        self.check_accepted_once(jobs, copies)
        assert sorted(int(line) for _, line in self.finished) == sorted([*range(1, jobs + 1)] * copies)
        for n in () if self.site.files_url else range(1, jobs + 1):
            assert (self.site.layout.results("study") / f"n={n}/out").read_text() == f"answer to {n}\n"


def at_every_step(scenes, mishaps, scenario, sample):
    """Plays it once undisturbed, to count its steps, and then with a kill at each chosen one."""
    scenario(scenes(), calm := mishaps())
    steps = calm.steps()
    assert len(steps) >= 2
    for step, after in kill_points(len(steps), sample):
        print("Killing", "after" if after else "before", step, steps[step - 1])
        scenario(scenes(), mishaps(step, after))


def ends_or_is_killed(stoker, mishap, *words):
    with mishap.on(stoker):
        command = stoker.start(*words)
    assert command.process.wait(120) in (0, -9), command.output


def processes_in(folder):
    """Those that are alive and work in or below it."""
    found = psutil.process_iter(["cwd", "cmdline"])
    return [each.info["cmdline"] for each in found if f"{each.info['cwd']}/".startswith(f"{folder.resolve()}/")]
