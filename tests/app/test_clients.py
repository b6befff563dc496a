"""Launched and native apps under both real clients, served by the project double."""

import json
import os
import sys

import pytest
from msgspec.structs import replace

from stoker._model.batch import Work
from stoker._model.release import Policy, Release
from stoker._release.api_versions import detect_api_version, served_api_version
from stoker._release.launched import API_VERSION
from stoker._release.sheets import sheet, unpack
from tests.app.conftest import LAUNCHED, VERSION, tree
from tests.doubles.project.records import File, Output
from tests.support.command import eventually
from tests.support.driver import card

TEXT = "</command_line> &lt; 'é' \"\n" + "x" * 40_000
TOML = f"""
[[variant]]
command = ['python3', 'job.py', '{{file}}', '{{text}}']
gpus = 1
[jobs]
each_file = '*.txt'
grid = {{ text = [{json.dumps(TEXT)}] }}
"""
JOB = """
import ctypes, json, sys, time
from stoker import app

task = app.start()
if task.load() is None:
    task.progress(0.25)
    task.save(b"saved")
    while not task.quit_requested:
        time.sleep(0.02)
    sys.exit()
cuda, count, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(32)
cuda.cuInit(0), cuda.cuDeviceGetCount(ctypes.byref(count)), cuda.cuDeviceGetPCIBusId(address, 32, task.device)
with open("out.json", "w") as out:
    json.dump([task.load().decode(), open(sys.argv[1]).read(), sys.argv[2], count.value, address.value.decode()], out)
print("all is well")
"""


@pytest.mark.parametrize("start", ["start", "start_stock"])
def test_launched_jobs_checkpoint_quit_and_resume_each_on_its_own_card(volunteer, project, submit, tmp_path, start):
    batch = submit(TOML, {"job.py": JOB, "a.txt": "a", "b.txt": "b"})
    program, files = batch.signed["stoker_launcher"], [File("small", batch.signed["stoker_files"], "stoker_files")]
    project.add_version(program=program, files=files, gpus=1, cpus=0.1, api_version=API_VERSION)
    names = []
    for index, made in enumerate(batch.sheets):
        inputs = [File(f"data{index}", content, name) for name, content in batch.inputs(index).items()]
        outputs = [Output(name, copy=made.copy_outputs) for name in made.outputs]
        names.append(project.add_job(made.command_line, fast_exit=False, inputs=inputs, outputs=outputs))
    volunteer.driver.install(card(), card())
    volunteer.stoker.env["PATH"] = f"{os.path.dirname(os.path.realpath(sys.executable))}:/usr/bin:/bin"
    getattr(volunteer, start)(project)

    def figures(name):
        return [float(task.findtext(f"active_task/{name}", "0")) for task in volunteer.tasks().values()]

    eventually(lambda: figures("fraction_done") == [0.25, 0.25] and all(figures("checkpoint_cpu_time")), "checkpoints")
    volunteer.rpc("set_gpu_mode", never=True)
    eventually(lambda: not any(figures("active_task_state")), "the tasks to quit")
    volunteer.rpc("set_gpu_mode", always=True)
    project.wait_for_successes()
    results = []
    for name in names:
        (tmp_path / "upload").write_bytes(project.output(name, "stoker_outputs"))
        unpack(LAUNCHED, {"stoker_outputs": tmp_path / "upload"}, tmp_path / name)
        results.append(json.loads(tree(tmp_path / name)["out.json"]))
        assert "all is well" in project.reports[name].stderr
    assert [result[:4] for result in results] == [["saved", "a", TEXT, 1], ["saved", "b", TEXT, 1]]
    assert {result[4].lower() for result in results} == {volunteer.driver.pci(0), volunteer.driver.pci(1)}


def test_app_that_reads_only_the_device_argument_gets_its_own_card_from_a_stock_client(volunteer, project, probe_app):
    version = replace(VERSION, arguments=("--pick", "arg", "--until", "go", "--fast-exit", "--say", "{word}"))
    made = sheet(Release(launched=False, versions=(version,), policy=Policy()), version, Work({"word": "it's é&"}), "j")
    served = served_api_version(detect_api_version(probe_app), device_argument=True)
    project.add_version(gpus=1, cpus=0.1, api_version=served)
    project.add_jobs(2, made.command_line, fast_exit=False)
    volunteer.driver.install(card(), card())
    volunteer.start_stock(project)
    volunteer.probe.wait_until_busy(0, 1)
    assert "<shm_key>-1<" in (volunteer.dir / "slots/0/init_data.xml").read_text()
    assert (volunteer.dir / "slots/0/stderr.txt").read_text().count("it's é&") == 1
    volunteer.probe.release()
