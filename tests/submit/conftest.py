"""A scientist in a folder of their own, and a project that is served in this process."""

import functools
import json
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from stoker._cli.root import root
from stoker._server.desk import tokens
from stoker._store import accounts, served
from tests.server.conftest import no_proxy, serve  # noqa: F401
from tests.support.hosts import LINUX, Host, Http


class Scientist:
    def __call__(self, *words, status=0):
        """Runs a command in this process. Returns stdout and stderr together."""
        return self._run(words, status).output

    def json(self, *words, status=0):
        return json.loads(self._run((*words, "--json"), status).stdout)

    def _run(self, words, status):
        result = CliRunner().invoke(root, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def write(self, name, content="", mode=0o644):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        return name

    def native(self, jobs='grid.n = "1..3"', top="", arguments='"{n}"', name="sweep"):
        """A batch file that simulated hosts can work on."""
        self.write("app", "a program with API_VERSION_7.20.5 in it")
        variant = f'[[variant]]\nplatform = "{LINUX}"\ncommand = ["./app", {arguments}]'
        return self.write(f"{name}.toml", f'outputs = ["out"]\n{top}\n{variant}\n[jobs]\n{jobs}\n')

    def texts(self, folder):
        return {str(path.relative_to(folder)): path.read_text() for path in Path(folder).rglob("*") if path.is_file()}


class Lab:
    def __init__(self, server):
        self.server, self.url, self.site, self.with_db = server, server.url, server.site, server.with_db
        self.folder = self.site.layout.root
        self.token = server.with_db(tokens.create, time.time(), "tests")
        self.places = {"dir": ("--dir", self.folder), "url": ("--url", self.url, "--token", self.token)}

    def host(self, *does, **options):
        return Host(Http(self.url), self.with_db(accounts.create_guest, "guest"), *does, **options)

    def release(self, batch=1):
        return self.with_db(served.newest_release, batch)

    def contents(self):
        """All that a refused submission must leave as it was."""
        tables = ("batch", "job", "release", "input", "setting")
        return self.with_db(lambda db: [db.execute(f"SELECT * FROM {table}").fetchall() for table in tables])


@pytest.fixture
def me(tmp_path, monkeypatch):
    (tmp_path / "desk").mkdir()
    monkeypatch.chdir(tmp_path / "desk")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("STOKER_TOKEN", raising=False)
    return Scientist()


@pytest.fixture
def lab(serve, me):  # noqa: F811
    return Lab(serve())


@pytest.fixture(params=["dir", "url"])
def there(request, lab, me):
    """Runs a command on the lab's project, by its folder or by its URL."""
    place = lab.places[request.param]

    def run(run_with, *words, status=0):
        return run_with(*words, *place, status=status)

    command = functools.partial(run, me)
    command.json = functools.partial(run, me.json)
    return command
