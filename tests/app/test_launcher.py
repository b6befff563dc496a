"""The launcher in a slot, with the test as its client."""

import ast
import io
import json
import os
import re
import signal
import subprocess
import time
import zipfile

import psutil
import pytest

from stoker._abi.channels import ABORT, QUIT, RESUME, SUSPEND
from stoker._abi.markup import block
from stoker._batch.batch_file import from_file
from stoker._launcher import cards
from stoker._release.building import build
from stoker._system.files import LARGE_FILE_BYTES
from stoker.app._slot import InitData
from tests.app.conftest import tree
from tests.support.command import alive, eventually


def shell(script, top="", rest=""):
    return f"{top}\n[[variant]]\ncommand = ['sh', '-c', {json.dumps(script)}]\n{rest}"


# One child leaves the session, and its parent dies.
FAMILY = shell("(setsid sleep 600 & echo $! > away); sleep 600 & echo $$ $! $(cat away) > pids; wait")

LOOK_AROUND = """
import json, os, sys
found = {os.path.join(root, name): [os.path.islink(p), os.access(p, os.X_OK), os.path.getsize(p)]
         for root, _, names in os.walk(".") for name in names for p in [os.path.join(root, name)]}
same = "STOKER_JOB STOKER_VARIANT STOKER_THREADS STOKER_DEVICES STOKER_ACCELERATORS OMP_NUM_THREADS GOMAXPROCS"
variables = {name: os.environ[name] for name in same.split() + ["CUDA_VISIBLE_DEVICES", "PYTHONUNBUFFERED"]}
os.makedirs("out/deep")
with open("out/deep/%s.json" % sys.argv[2], "w") as file:
    here = os.path.samefile(os.environ["PWD"], ".")
    json.dump([found, variables, sys.argv, sys.stdin.read(), here], file, sort_keys=True)
open("scratch", "w").write("x")
"""


@pytest.mark.parametrize("outputs", ["", "outputs = ['out/**/{stem}.json']"])
def test_job_meets_the_same_world_as_under_run(submit, host, stoker, outputs):
    toml = f"""{outputs}
        files = ['lib', 'large.bin']
        [[variant]]
        command = ['python3', 'look.py', '{{file}}', '{{stem}}', '{{text}}']
        [jobs]
        each_file = 'data/*.txt'
        grid = {{ text = [" <a> &amp; 'é' \\"\\n$(x) {{stem}} "] }}
    """
    files = {"look.py": LOOK_AROUND, "lib/tool": "#!/bin/sh\n", "lib/empty": "", "data/a b.txt": "own"}
    batch = submit(toml, files | {"large.bin": bytes(LARGE_FILE_BYTES)})
    stoker("run", batch.path)
    stoker("results", "batch", "--to", "local")
    local = tree(stoker.folder / "local" / batch.jobs[0].name)
    assert host.take(batch).start().outputs() == local
    assert ("scratch" in local) == (not outputs)
    assert json.loads(local["out/deep/a b.json"])[0]["./large.bin"] == [True, False, LARGE_FILE_BYTES]


def test_same_batch_gives_the_same_files_and_the_same_upload(submit, hosts):
    toml = shell("mkdir d; for n in $ORDER; do echo $n > d/$n; done", "files = ['a', 'b']")
    one, other = submit(toml, {"a": "1", "b": "2"}), submit(toml, {"b": "2", "a": "1"}, folder="elsewhere")
    assert one.signed == other.signed
    uploads = []
    for order in ("x y z", "z x y"):
        host = hosts().take(one)
        host.env["ORDER"] = order
        assert len(host.start().outputs()) == 3
        uploads.append((host.slot / "stoker_outputs").read_bytes())
    assert uploads[0] == uploads[1]


def test_failure_reports_the_status_and_the_end_of_both_streams(submit, host):
    stderr = host.take(submit(shell("seq 100000; seq 200000 >&2; echo it broke >&2; exit 3"))).start().ends(3)
    assert "\n100000\n--- the end of stderr" in stderr
    assert stderr.endswith("200000\nit broke\nstoker: the command ended with status 3\n")
    assert len(stderr) < 63 << 10


def test_missing_output_and_missing_program_are_named(submit, hosts):
    batch = submit(shell("touch a", "outputs = ['a', 'b.json']"))
    assert "status 0, but did not write b.json" in hosts().take(batch).start().ends(195)
    host = hosts().take(submit("[[variant]]\ncommand = ['sort']", folder="other"))
    host.env["PATH"] = host.env["PATH"].partition(":")[0]
    assert "could not start sort on this host" in host.start().ends(127)


def test_pattern_for_everything_leaves_out_hidden_files_as_under_run(submit, host):
    assert host.take(submit(shell("touch a .b", "outputs = ['**']"))).start().outputs() == {"a": b""}


@pytest.mark.parametrize(
    ("files", "commands", "served"),
    [
        ("'kernel.cubin'", ["sort"], ["x86_64 aarch64"]),
        ("'x86'", ["sh -c 'make'"], ["x86_64"]),
        ("'x86', 'arm'", ["sort"], ["aarch64 x86_64"]),
        ("", ["./x86", "sh -c 'true; ./arm'", "sort"], ["x86_64", "aarch64", "x86_64 aarch64"]),
    ],
)
def test_compiled_files_go_only_to_hosts_of_their_kind(submit, files, commands, served):
    machines = {"x86": 62, "arm": 183, "kernel.cubin": 190}
    compiled = {name: b"\x7fELF\2\1".ljust(18, b"\0") + bytes([number, 0]) for name, number in machines.items()}
    toml = f"files = [{files}]\n" + "".join(f'[[variant]]\ncommand = "{command}"\n' for command in commands)
    built = build(from_file(submit(toml, compiled).path, {}, served=True))
    platforms = [[v.platform for v in built.release.versions if v.variant == each.id] for each in built.batch.variants]
    assert [" ".join(platform.partition("-")[0] for platform in each) for each in platforms] == served


def test_old_python_is_told_apart(submit, host):
    host.take(submit(shell("true")))
    pretend = "import runpy, sys; sys.version_info = (3, 6, 9); runpy.run_path(sys.argv[1], run_name='__main__')"
    argv = ["python3", "-c", pretend, host.project / "file_stoker_launcher"]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert (result.returncode, "needs Python 3.8 or later" in result.stderr) == (206, True)


def test_launcher_holds_nothing_that_python_3_8_is_known_to_lack(submit):
    """To be sure, run these tests with STOKER_TEST_PYTHON."""
    with zipfile.ZipFile(io.BytesIO(submit(shell("true")).signed["stoker_launcher"])) as archive:
        for name in archive.namelist():
            source = archive.read(name).decode()
            ast.parse(source, name, feature_version=(3, 8))
            assert "->" not in source or "from __future__ import annotations" in source, name
            assert not re.findall(r"strict=|root_dir=|[*+]\+|StrEnum|functools\.cache|\w\[\w+\]\(\)", source), name


def test_cpu_time_of_children_is_reported(submit, host):
    host.init["wu_cpu_time"] = 100.0
    host.take(submit(shell("sh -c 'while :; do :; done' & wait"))).start()
    assert host.report(lambda report: report.current_cpu_time > 100.3).checkpoint_cpu_time == 100


def test_suspend_resume_and_quit_reach_every_process(submit, host):
    pids = [int(pid) for pid in host.take(submit(FAMILY)).start().written("pids").split()]
    host.tell(SUSPEND)
    eventually(lambda: {psutil.Process(pid).status() for pid in pids} == {"stopped"})
    host.tell(RESUME)
    eventually(lambda: "stopped" not in {psutil.Process(pid).status() for pid in pids})
    host.tell(SUSPEND)
    host.tell(QUIT)
    host.ends(0)
    assert not host.finished and not host.processes()


def test_abort_is_sigterm_and_five_seconds_later_sigkill(submit, host):
    host.take(submit(shell("trap 'echo term >&2' TERM; echo > ready; while :; do sleep 600 & wait; done")))
    host.start().written("ready")
    began = time.monotonic()
    host.tell(ABORT)
    assert host.ends(194).count("term\n") == 1
    assert time.monotonic() - began >= 5
    assert not host.processes()


@pytest.mark.parametrize("victim", ["launcher", "keeper", "client"])
def test_no_orphan_is_left_when_a_process_is_killed(submit, host, victim):
    with subprocess.Popen(["sleep", "600"]) as client:
        host.init["client_pid"] = client.pid
        pids = host.take(submit(FAMILY)).start().written("pids").split()
        host.tell(SUSPEND)
        keeper = psutil.Process(host.process.pid).children()[0]
        try:
            {"launcher": host.process, "keeper": keeper, "client": client}[victim].kill()
            eventually(lambda: not any(map(alive, pids)) and not host.processes())
        finally:
            client.kill()
    assert host.finished == (victim == "keeper")


def test_signal_from_outside_is_no_verdict_and_the_job_then_starts_afresh(submit, host):
    host.take(submit(shell('echo start >> log; test -n "$GO" || sleep 600'))).start().written("log")
    host.process.terminate()
    host.ends(-signal.SIGTERM)
    assert not host.finished
    host.env["GO"] = "1"
    assert host.start().outputs() == {"log": b"start\n"}


def test_timeout_counts_running_time_only(submit, hosts):
    batch = submit(shell("echo > ready; until test -e go; do sleep 0.05; done", "timeout = 2"))
    paused, running = hosts().take(batch).start(), hosts().take(batch)
    paused.written("ready")
    paused.tell(SUSPEND)
    assert "ran past its timeout of 2 s" in running.start().ends(197)
    assert not running.processes()
    paused.tell(RESUME)
    paused.report(lambda report: True)
    (next(paused.slot.glob("stoker-*/job")) / "go").touch()
    paused.ends(0)


def test_card_is_counted_within_the_inherited_mask(submit, host):
    host.init |= {"gpu_type": "NVIDIA", "gpu_device_num": 2}
    host.env |= {"CUDA_VISIBLE_DEVICES": "GPU-a,5,GPU-c", "LD_LIBRARY_PATH": "../../projects/p:.:../..:/opt/cuda:"}
    host.take(submit(shell("echo $CUDA_VISIBLE_DEVICES $LD_LIBRARY_PATH > seen")))
    host.words += ["--device", "2", "--device", "1"]
    assert host.start().outputs() == {"seen": b"GPU-c,5 /opt/cuda\n"}


ALL = ("coproc_cuda", "coproc_ati", "coproc_intel_gpu")
MASKS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")


@pytest.mark.parametrize(
    ("kind", "coprocs", "inherited", "masks"),
    [
        ("", ALL, {}, ["", "", "-1", "9999"]),
        ("", (), {}, ["", None, None, None]),
        ("NVIDIA", ALL, {}, ["1", "", "-1", "9999"]),
        ("ATI", ALL, {"ROCR_VISIBLE_DEVICES": "4,5,6", "GPU_DEVICE_ORDINAL": "0,2"}, ["", "6", "0", "9999"]),
        ("ATI", ("coproc_ati",), {}, [None, "1", "0", None]),
        ("intel_gpu", ALL, {"ZE_AFFINITY_MASK": "2, 3.1"}, ["", "", "-1", "3.1"]),
        ("NVIDIA", ALL, {"STOKER_DEVICES": "GPU-b", "CUDA_VISIBLE_DEVICES": "GPU-b"}, ["GPU-b", None, None, None]),
    ],
)
def test_other_vendors_cards_are_hidden_too(tmp_path, kind, coprocs, inherited, masks):
    hardware = block("host_info", block("coprocs", map(block, coprocs)))
    card = f"<gpu_type>{kind}</gpu_type><gpu_device_num>{1 if kind else -1}</gpu_device_num>"
    (tmp_path / "init_data.xml").write_text(block("app_init_data", card, hardware))
    init = InitData.read(tmp_path)
    environ = inherited | cards.hiding(init, cards.ordinals(init, []), inherited)
    assert [environ.get(name) for name in MASKS] == masks


def test_second_start_waits_until_the_first_has_ended(submit, host):
    script = "trap '' TERM; echo $$ > ../../pid; test -n \"$GO\" || exec sleep 600"
    host.take(submit(shell(script))).start()
    first = eventually(lambda: (host.slot / "pid").exists() and (host.slot / "pid").read_text())
    os.kill(host.process.pid, signal.SIGKILL)
    host.process.wait()
    host.env["GO"] = "1"
    host.start().ends(0)
    assert not alive(first)
