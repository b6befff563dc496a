"""stoker as a user installs it, away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.command import REPOSITORY
from tests.support.driver import GPU_JOB, card


def call(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, REPOSITORY)
    return next(folder.glob("stoker-*.whl"))


def git_url(folder):
    if not shutil.which("git") or not (REPOSITORY / ".git").exists():
        pytest.skip("needs git, and a clone")
    return f"git+{REPOSITORY.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_installed_copy_runs_gpu_jobs_in_a_folder_that_shadows_modules(source, tmp_path, driver):
    venv, work = tmp_path / "venv", tmp_path / "work"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    call(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-compile", source(tmp_path))
    work.mkdir()
    for name in ("json.py", "stoker.py", "signal.py"):
        (work / name).write_text("raise SystemExit('imported from the current directory')")
    driver.install(card(), card())
    words = ("run", "--gpus", "1", "--each", "n=1,2", "--", *GPU_JOB)
    output = call(venv / "bin/stoker", *words, cwd=work, env=os.environ | driver.env)
    assert "n=1 on card 0" in output and "n=2 on card 1" in output and "2 succeeded" in output
    installed = next(venv.glob("lib/*/site-packages/stoker/_web/static"))
    assert {"machine.js", "style.css", "icon.svg"} <= set(os.listdir(installed))
    assert source is git_url or set(os.listdir(installed)) == set(os.listdir(REPOSITORY / "src/stoker/_web/static"))
