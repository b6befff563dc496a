"""stoker.app: standalone, under the launcher, and as a native app."""

import os
import signal
import subprocess
import sys

import pytest

from stoker._abi.channels import NEW_TRICKLE_UP, QUIT, Channel
from stoker._release.api_versions import python_program
from tests.support.command import eventually

BARE = os.environ.get("STOKER_TEST_PYTHON") or os.path.realpath(sys.executable)  # with -S, it has no stoker

# It gets half way and waits to be stopped. Started again, it finishes.
HALVES = """
import sys, time
from stoker import app

task = app.start()
saved = task.load()
if saved is None:
    task.path("log").write_text("first half\\n")
    task.progress(0.5)
    task.trickle_up("note", "half way")
    while not task.quit_requested:
        time.sleep(0.02)
    if task.checkpoint_due:
        task.save(b"half")
    sys.exit(0)
with task.path("log").open("a") as log:
    print(saved.decode(), task.device, task.threads, task.standalone, task.trickles_down(), file=log)
"""


def stop_half_way_and_finish(host):
    host.init |= {"gpu_type": "NVIDIA", "gpu_device_num": 1}
    host.start()
    assert host.report(lambda report: report.fraction_done == 0.5).checkpoint_cpu_time == 0
    assert eventually(lambda: host.channels.receive(Channel.TRICKLE_UP)) == NEW_TRICKLE_UP
    assert (host.slot / "trickle_up.xml").read_text() == "<variety>note</variety>\nhalf way\n"
    host.tell(QUIT)
    host.ends(0)
    assert not host.finished and host.report(lambda report: True).checkpoint_cpu_time > 0
    (host.slot / "trickle_down_5").write_text("go on")
    host.start().ends(0)
    assert host.finished


def test_under_the_launcher_a_checkpoint_keeps_the_folder(submit, host):
    stop_half_way_and_finish(host.take(submit("[[variant]]\ncommand = 'python3 job.py'", {"job.py": HALVES})))
    assert host.outputs() == {"log": b"first half\nhalf 0 1 False ['go on']\n"}


def test_as_a_native_app_it_resolves_names_and_is_told_its_card(host, tmp_path):
    (tmp_path / "job.py").write_text(HALVES)
    host.put({"job": python_program(tmp_path / "job.py"), "log": b""})
    host.words = ["job"]
    stop_half_way_and_finish(host)
    assert (host.project / "file_log").read_text() == "first half\nhalf 1 1 False ['go on']\n"


def test_native_app_that_raises_fails_its_task(host, tmp_path):
    (tmp_path / "job.py").write_text("import stoker.app\nstoker.app.start()\n1 / 0")
    host.put({"job": python_program(tmp_path / "job.py")})
    host.words = ["job"]
    assert host.start().process.wait(45) == 1 and "ZeroDivisionError" in host.stderr


@pytest.mark.parametrize("checkpoint", ["", "saved"])
def test_by_hand_it_keeps_a_checkpoint_only_if_told_where(tmp_path, checkpoint):
    argv, env = [sys.executable, "-c", HALVES], os.environ | {"STOKER_CHECKPOINT": checkpoint, "STOKER_THREADS": "3"}
    with subprocess.Popen(argv, cwd=tmp_path, env=env) as process:
        eventually(lambda: (tmp_path / "log").exists())
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert {path.name for path in tmp_path.iterdir()} == {"log", checkpoint} - {""}
    if checkpoint:
        subprocess.run(argv, cwd=tmp_path, env=env, check=True)
        assert (tmp_path / "log").read_text() == "first half\nhalf None 3 True []\n"


def test_under_run_it_is_standalone_and_knows_what_it_was_given(stoker):
    script = "from stoker import app; t = app.start(); print(t.standalone, t.device, t.threads, t.load(), t.path('a'))"
    flags = "--each", "n=1", "--declare", "fpga=1", "--gpu-type", "fpga"
    stoker("run", *flags, "--", BARE, "-S", "-c", script, "{n}")
    assert stoker.json("logs", "n=1")["stdout"] == "True 0 1 None a\n"


def test_run_lends_it_only_to_jobs_that_import_it_and_have_none(stoker):
    stoker.env.pop("PYTHONPATH", None)
    stoker.write("job.py", "from stoker import app\nprint(getattr(app, 'whose', 'lent'))")
    stoker.write("own/stoker/__init__.py"), stoker.write("own/stoker/app.py", "whose = 'own'")
    stoker.write("other.py", "import sys\nsys.path.append('own')\nfrom stoker import app\nprint(app.whose)")
    lines = f"{BARE} -S job.py\n{BARE} -S other.py\necho ${{PYTHONPATH-unset}}\n"
    stoker("run", "--from", stoker.write("lines.txt", lines))
    assert [stoker.json("logs", n)["stdout"] for n in "123"] == ["lent\n", "own\n", "unset\n"]
    batch = f"files = ['job.py']\n[[variant]]\ncommand = ['{BARE}', '-S', '-c', 'import job']"
    stoker("run", stoker.write("batch.toml", batch))
    assert stoker.json("logs", "1")["stdout"] == "lent\n"


def test_importing_it_brings_only_the_standard_library():
    script = "import sys; old = set(sys.modules); import stoker.app; print(*set(sys.modules) - old)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"stoker"}
    assert "asyncio" not in loaded
