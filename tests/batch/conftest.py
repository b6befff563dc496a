import hashlib
from pathlib import Path
from typing import NamedTuple

import pytest

from stoker._batch.batch_file import from_file
from stoker._batch.commands import from_grid, from_lines
from stoker._batch.needs import READERS
from stoker._model.batch import Batch, NewJob
from stoker._model.errors import InputError


class Read(NamedTuple):
    batch: Batch
    jobs: list[NewJob]
    warnings: tuple[str, ...]

    @property
    def keys(self):
        return [job.key for job in self.jobs]

    @property
    def names(self):
        return [job.name for job in self.jobs]

    @property
    def parameters(self):
        return [job.work.parameters for job in self.jobs]

    @property
    def files(self):
        return [file.name for file in self.batch.files]


class User:
    """Writes files in the current directory, and has them read as `stoker run` does."""

    def write(self, name, content="", *, executable=False):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(0o755 if executable else 0o644)
        return path

    def toml(self, content, **flags):
        return _resolve(from_file(self.write("b.toml", content), _needs(flags)))

    def batch(self, command='["echo"]', jobs=None, top="", **flags):
        return self.toml(f"{top}\n[[variant]]\ncommand = {command}\n" + (f"[jobs]\n{jobs}\n" if jobs else ""), **flags)

    def lines(self, content, **flags):
        return _resolve(from_lines(self.write("list.txt", content), _needs(flags)))

    def each(self, each, command, **flags):
        words = command.split() if isinstance(command, str) else command
        return _resolve(from_grid(each, words, _needs(flags)))

    def refusal(self, read, *args, **kwargs):
        with pytest.raises(InputError) as caught:
            read(*args, **kwargs)
        return str(caught.value)


def _needs(flags):
    return {key: READERS[key](text) for key, text in flags.items()}


def _resolve(plan):
    batch, jobs = plan.resolve(
        lambda path, stat: hashlib.sha256(path.read_bytes()).hexdigest(), Path(".stoker"), spare_small=True
    )
    return Read(batch, list(jobs), plan.warnings)


@pytest.fixture
def user(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return User()
