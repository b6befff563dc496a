"""Runs real apps in slots, with no project and no scheduler."""

import asyncio
import contextlib
import errno
import functools
import gzip
import hashlib
import os
import shutil
import signal
import subprocess
import time
import types
from xml.etree import ElementTree

import pytest

from stoker._abi.channels import Channels
from stoker._client.apps import Apps, conclusion, outputs, preparation, running, steering
from stoker._client.apps.launch import opencl_index, ordinals, priority, renumbered, split
from stoker._client.context import Context
from stoker._client.datadir import DataDir
from stoker._client.host import HostFacts
from stoker._client.log import Log
from stoker._client.state import State
from stoker._model.devices import Device
from stoker._model.work import Exit
from stoker._runner import Runner, runner
from stoker._settings.records import Options
from stoker._system.files import DRAFT
from stoker._system.processes import Priority
from stoker._wire.records import (
    ABSENT,
    PRESENT,
    Account,
    ActiveTask,
    AppVersion,
    CoprocUse,
    File,
    FileRef,
    Result,
    ResultState,
    Workunit,
)
from tests.doubles.project.keys import SigningKey
from tests.support.command import alive
from tests.support.driver import card
from tests.support.probe import ProbeLog

URL = "http://project.example/"
FINISH = "echo 0 > boinc_finish_called"
WAIT = "touch ready; while [ ! -e go ]; do sleep 0.02; done"
LINKED_OUT = "../../projects/project.example/job0_out"
COPIED = FileRef(file_name="", open_name="out", copy_file=True)


class Host:
    """Plays the rest of the client, and polls much faster than it."""

    def __init__(self, folder, driver):
        self.folder = DataDir(folder / "data")
        self.folder.root.mkdir()
        self.driver, self.probe, self.key = driver, ProbeLog(folder, driver), SigningKey()
        self.context = Context(self.folder, State(self.folder), Log(lambda _: None))
        self.project = self.context.state.add_project(Account(master_url=URL, authenticator="secret"))
        self.project.facts.code_sign_key = self.key.public
        self.project.folder.mkdir(parents=True)
        self.heard = []
        self.runs = {}

    @contextlib.asynccontextmanager
    async def running(self):
        with contextlib.closing(Runner(f"{self.folder.root}:")) as self.runner:
            self.apps = Apps(self.context, self.runner, HostFacts(self.context), self)
            try:
                yield
            finally:
                for app in self.runs:
                    app.kill()
                await asyncio.gather(*self.runs.values(), return_exceptions=True)
                self.context.state.close()

    def restart(self):
        """Forgets all that was not committed."""
        self.context.state.close()
        self.context.state = State(self.folder)
        self.project = self.context.state.find(URL)
        self.apps = Apps(self.context, self.runner, HostFacts(self.context), self)

    def trickled_up(self, project):
        self.heard.append("trickle")

    def upload_wanted(self, project, result, file):
        self.heard.append(("upload", file.name, file.nbytes, file.md5_cksum))

    def file_damaged(self, project, file):
        self.heard.append(("damaged", file.name))

    def file(self, name, content, **ref):
        (self.project.folder / name).write_bytes(content)
        facts = {"nbytes": len(content), "md5_cksum": md5(content), "file_signature": self.key.sign(content)}
        self.project.save(File(name=name, status=PRESENT, download_urls=[URL + name], **facts))
        return FileRef(file_name=name, **ref)

    def version(self, program, **fields):
        """The program is a path, or the text of a shell script."""
        content = f"#!/bin/sh\n{program}\n".encode() if isinstance(program, str) else program.read_bytes()
        name = f"app{len(self.project.versions)}"
        files = [self.file(name, content, main_program=True)]
        self.project.save(version := AppVersion(app_name=name, files=files, **{"api_version": "7.20.5"} | fields))
        return version

    def job(self, version, line="", inputs=(), outputs=None, disk_bound=0.0, **file_fields):
        name = f"job{len(self.project.results)}"
        refs = [
            FileRef(file_name=f"{name}_{ref.open_name}", open_name=ref.open_name, copy_file=ref.copy_file,
                    optional=ref.optional)
            for ref in ([FileRef(file_name="", open_name="out")] if outputs is None else outputs)
        ]  # fmt: skip
        workunit = Workunit(
            name=name, app_name=version.app_name, command_line=line, files=list(inputs), rsc_disk_bound=disk_bound
        )
        result = Result(name=name, wu_name=name, state=ResultState.READY, files=refs)
        files = [File(name=ref.file_name, upload_urls=[URL], **file_fields) for ref in refs]
        self.project.save(workunit, result, *files)
        return result

    def cards(self, count):
        self.driver.install(*[card()] * count)
        for n, uuid in enumerate(map(self.driver.uuid, range(count))):
            self.context.devices[uuid] = Device(
                id=uuid, uuid=uuid, number=n, kind="nvidia", model="X", apis={"cuda": n}
            )
        return list(self.context.devices.values())

    def start(self, result, cards=(), afresh=False):
        name = self.project.workunits[result.wu_name].app_name
        version = next(version for version in self.project.versions.values() if version.app_name == name)
        app = self.apps.start(result.name, self.project, result, version, cards, afresh)
        self.runs[app] = asyncio.create_task(app.run())
        return app

    async def until(self, condition):
        give_up_at = time.monotonic() + 45
        while not (value := condition()):
            assert time.monotonic() < give_up_at, [message.text for message in self.context.log.messages]
            await asyncio.sleep(0.03)
            self.apps.poll(False, 1 << 30)
        return value

    async def event(self, kind, count=1):
        await self.until(lambda: len(self.probe.events(kind)) >= count)
        return self.probe.events(kind)[count - 1]

    async def ending(self, app):
        await self.until(self.runs[app].done)
        return self.runs[app].result()

    async def run(self, result, **how):
        return await self.ending(self.start(result, **how))

    async def ready(self, result):
        """The slot of a script, once it has come to WAIT."""
        await self.until(lambda: any(app.live() for app in self.runs) and (self.slot(result) / "ready").exists())
        return self.slot(result)

    def slot(self, result):
        return self.folder.slot(self.project.active[result.name].slot)

    def output(self, result, name="out"):
        return (self.project.folder / f"{result.name}_{name}").read_bytes()

    def alerts(self):
        return " ".join(notice.description for _, notice in self.context.log.notices.values())


@pytest.fixture
def host(tmp_path, driver, monkeypatch):
    host = Host(tmp_path, driver)
    for name, value in (driver.env | {"PROBE_LOG": str(host.probe.path)}).items():
        monkeypatch.setenv(name, value)
    return host


def scenario(test):
    @functools.wraps(test)
    def run(host, **fixtures):
        async def main():
            async with host.running():
                await test(host, **fixtures)

        asyncio.run(main())

    return run


def md5(content):
    return hashlib.md5(content).hexdigest()


def is_stopped(pid):
    with open(f"/proc/{pid}/stat") as file:
        return file.read().rpartition(")")[2].split()[0] == "T"


def disk_full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@scenario
async def test_real_app_runs_from_its_input_to_a_result_that_can_be_reported(host, probe_app):
    inputs = [host.file("data_7", b"numbers\n", open_name="in")]
    result = host.job(host.version(probe_app), "--seconds 0.2 --input in --say 'two words'", inputs)
    assert (await host.run(result)).exit.ok
    start = await host.event("start")
    assert (start["standalone"], start["init"], start["arg"], start["visible"]) == ("0", "-1", "-", "")
    assert (start["nice"], int(start["policy"])) == ("19", os.SCHED_IDLE)
    assert os.sched_getscheduler(0) != os.SCHED_IDLE

    await host.apps.conclude(host.project, result, 0, None)
    file = host.project.files["job0_out"]
    assert host.output(result) == b"task job0\nnumbers\n"
    assert (file.status, file.nbytes, file.md5_cksum) == (PRESENT, 18, md5(b"task job0\nnumbers\n"))
    assert result.stderr_out.startswith("<core_client_version>8.2.0</core_client_version>\n<![CDATA[\n<stderr_txt>\n")
    assert "two words\n" in result.stderr_out and "called boinc_finish(0)" in result.stderr_out
    assert result.final_elapsed_time > 2 > result.final_cpu_time > 0
    assert result.final_peak_working_set_size > 0 and result.final_peak_disk_usage > 8192
    host.apps.clear_slot(0)
    await host.until(lambda: not os.listdir(host.folder.slot(0)))


@pytest.mark.parametrize(("api", "argument"), [("7.20.5", "-"), ("7.4.9", "0"), ("", "0")])
@scenario
async def test_task_lands_on_its_card_whichever_way_it_picks_one(host, probe_app, api, argument):
    cards = host.cards(4)
    version = host.version(probe_app, api_version=api, coproc=CoprocUse(type="NVIDIA"))
    results = [host.job(version, f"--pick {pick} --seconds 0 --fast-exit") for pick in ("init", "arg", "zero")]
    for app in [host.start(result, [each]) for result, each in zip(results, cards[1:], strict=True)]:
        assert (await host.ending(app)).exit.ok
    assert [host.probe.cards(result.name) for result in results] == [[1], [2], [3]]
    assert {(start["arg"], start["nice"], start["policy"]) for start in host.probe.events("start")} == {
        (argument, "10", "0")
    }
    assert sorted(active.slot for active in host.project.active.values()) == [0, 1, 2]


@scenario
async def test_device_in_the_users_command_line_is_overruled_and_the_user_is_told(host, probe_app):
    version = host.version(probe_app, cmdline="--device 1", coproc=CoprocUse(type="NVIDIA"))
    assert (await host.run(host.job(version, "--pick arg --seconds 0 --fast-exit"), cards=host.cards(3)[2:])).exit.ok
    assert host.probe.cards() == [2]
    assert "--device in the command line of app0 is overruled" in host.alerts()


@scenario
async def test_task_with_two_cards_is_told_of_both_and_is_stored_before_it_starts(host):
    cards = host.cards(4)[2:]
    host.project.facts.user_name = "A <b> & c"
    script = f'echo "$0 $*" > argv; env > env; {WAIT}'
    result = host.job(
        host.version(script, api_version="7.2", cmdline="-v", coproc=CoprocUse(type="CUDA", count=2.0)), "-w"
    )
    host.start(result, cards)
    slot = await host.ready(result)
    assert (slot / "argv").read_text() == "../../projects/project.example/app0 -w -v --device 0 --device 1\n"
    env = dict(line.partition("=")[::2] for line in (slot / "env").read_text().splitlines())
    assert env["CUDA_VISIBLE_DEVICES"] == env["STOKER_DEVICES"] == f"{cards[0].id},{cards[1].id}"
    assert env["LD_LIBRARY_PATH"] == f"../../projects/project.example:.:../..:{os.environ['LD_LIBRARY_PATH']}"
    assert env.get("OMP_NUM_THREADS") == os.environ.get("OMP_NUM_THREADS")

    init = ElementTree.parse(slot / "init_data.xml").getroot()
    expected = {"gpu_type": "NVIDIA", "gpu_device_num": "0", "gpu_opencl_dev_index": "0", "gpu_usage": "2.000000"}
    expected |= {"user_name": "A <b> & c", "authenticator": "secret", "client_pid": str(os.getpid()), "shm_key": "-1"}
    assert {tag: init.findtext(tag) for tag in expected} == expected
    assert [each.text for each in init.findall("gpu_device_nums")] == ["0", "1"]
    assert init.findtext("host_info/coprocs/coproc_cuda/count") == "2"
    assert init.findtext("global_preferences/disk_interval") == "60.000000"
    assert (slot / "init_data.xml").stat().st_mode & 0o777 == 0o600
    with contextlib.closing(State(host.folder)) as stored:
        active = stored.find(URL).active["job0"]
    assert (active.cards, active.model) == ((cards[0].id, cards[1].id), "X")


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"kind": "amd", "apis": {"rocm": 1, "opencl": 1}}, ([0], 0)),
        ({"kind": "intel", "apis": {"level_zero": 1, "opencl": 1}}, ([0], 0)),
        ({"kind": "amd", "apis": {"opencl": 3}}, ([1], 3)),
        ({"kind": "fpga", "declared": True, "apis": {"fpga": 1}}, ([1], 1)),
    ],
)
def test_only_a_card_that_cannot_be_singled_out_keeps_its_own_number(host, fields, told):
    first = Device(id="a", number=0, model="X", **fields | {"apis": dict.fromkeys(fields["apis"], 0)})
    second = Device(id="b", number=1, model="X", **fields)
    host.context.numbers.update([first, second])
    assert (ordinals(host.context, [second]), opencl_index(host.context, second)) == told
    host.context.state.close()


def test_command_line_is_split_with_no_shell_and_no_escapes():
    assert split("""a\t'b c'  "d 'e"f g"h i" $j\\ k '' 'l m""") == [
        *("a", "b c", "d 'e", "f", 'g"h', 'i"', "$j\\", "k", "", "l m")
    ]
    assert renumbered(split("3 --device 2 --device=3 --devices 4 --device gpu5"), [0, 1]) == split(
        "3 --device 0 --device=1 --devices 4 --device gpu5"
    )
    assert renumbered(["--device", "2"], []) == ["--device", "2"]


def test_users_priorities_take_the_place_of_the_usual_ones():
    options = Options(process_priority=1, process_priority_special=2)
    assert (priority(options, special=False), priority(options, special=True)) == (Priority(10), Priority(0))
    assert priority(Options(no_priority_change=True), special=False) is None


@scenario
async def test_app_is_suspended_resumed_and_quit_by_messages_and_carries_on_from_its_checkpoint(host, probe_app):
    result = host.job(host.version(probe_app), "--until go --checkpoint 0.3 --fast-exit")
    app = host.start(result)
    await host.until(lambda: app.progress.saved_fraction)
    app.suspend()
    await host.event("suspended")
    elapsed_s = app.progress.elapsed_s
    assert app.live().suspended and not is_stopped(app.live().pid)
    app.resume()
    app.suspend()
    assert app.progress.elapsed_s == pytest.approx(elapsed_s, abs=0.5)
    app.quit()
    assert (await host.ending(app)).exit == Exit(stopped=True)
    assert host.probe.events("exit") and app.live() is None

    saved_s = host.project.active["job0"].checkpoint_elapsed_time
    state = ElementTree.parse(host.slot(result) / "boinc_task_state.xml").getroot()
    assert float(state.findtext("checkpoint_elapsed_time")) == pytest.approx(saved_s, abs=1e-5) and saved_s > 0
    host.probe.release()
    app = host.start(result)
    assert app.progress.elapsed_s == saved_s
    assert (await host.ending(app)).exit.ok
    assert float((await host.event("start", 2))["resumed"]) >= 0.3


@scenario
async def test_restart_is_not_taken_for_a_checkpoint(host, probe_app):
    result = host.job(host.version(probe_app), "--until go")
    host.project.save(ActiveTask(result_name="job0", slot=3, checkpoint_cpu_time=1234.56789012, restarts=7))
    app = host.start(result)
    await host.until(lambda: app.progress.fraction)
    assert (app.progress.saved_s, host.project.active["job0"].restarts) == (0, 7)
    assert app.progress.cpu_s == pytest.approx(1234.6, abs=1)


@scenario
async def test_app_that_ignores_everything_gets_its_grace_then_sigterm_then_sigkill(host, probe_app, monkeypatch):
    monkeypatch.setattr(runner, "GRACE_S", 1.0)
    host.context.options.quit_grace_seconds = 1.0
    app = host.start(host.job(host.version(probe_app), "--until go --ignore-quit --ignore-term"))
    await host.until(lambda: app.progress.fraction)
    asked_at, pid = time.time(), app.live().pid
    app.abort()
    assert app.live().aborting
    assert (await host.ending(app)).exit == Exit(stopped=True)
    assert [event.kind for event in host.probe.events()] == ["start", "abort", "term"]
    assert (await host.event("term")).time >= asked_at + 1 and time.time() >= asked_at + 2
    assert not alive(pid)


@scenario
async def test_plain_program_is_steered_by_signals_and_is_never_silent(host):
    result = host.job(host.version(f"sleep 600 & echo $! > child; {WAIT}"))
    app = host.start(result)
    child = int((await host.ready(result) / "child").read_text())
    await host.until(lambda: app.progress.elapsed_s > 0.3)
    assert app.progress.silent_s == 0
    app.suspend()
    await host.until(lambda: is_stopped(child))
    app.resume()
    await host.until(lambda: not is_stopped(child))
    app.suspend()
    app.quit()
    assert (await host.ending(app)).exit == Exit(stopped=True)
    assert not alive(child)


@scenario
async def test_app_that_takes_no_control_messages_is_suspended_by_a_signal(host, monkeypatch):
    monkeypatch.setattr(steering, "_DEAF_S", 0.1)
    take_heartbeat = "dd if=/dev/zero of=boinc_mmap_file bs=1 seek=4096 count=1 conv=notrunc"
    result = host.job(host.version(f"{take_heartbeat}; touch ready; exec sleep 600"))
    app = host.start(result)
    slot = await host.ready(result)
    app.suspend()
    assert (slot / "boinc_mmap_file").read_bytes().startswith(b"\1<suspend/>\0")
    await host.until(lambda: is_stopped(app.live().pid))
    app.resume()
    await host.until(lambda: not is_stopped(app.live().pid))


@scenario
async def test_app_that_has_attached_is_sent_messages_before_it_has_taken_a_heartbeat(host):
    result = host.job(host.version(f"exec 3<> boinc_mmap_file; {WAIT}"))
    app = host.start(result)
    slot = await host.ready(result)
    app.quit()
    assert (slot / "boinc_mmap_file").read_bytes().startswith(b"\1<quit/>\0")


@pytest.mark.parametrize("order", ["quit", "abort", "kill"])
@scenario
async def test_app_can_be_ended_at_every_step_of_its_start(host, order):
    result = host.job(host.version("exec sleep 600"))
    for turns in range(1000):
        app = host.start(result)
        for _ in range(turns):
            await asyncio.sleep(0.0005)
        live = app.live()
        getattr(app, order)()
        assert (await host.runs[app]).exit == Exit(stopped=True)
        if live:
            break
    assert not alive(live.pid) and not host.runner.census()


@scenario
async def test_app_that_is_suspended_before_it_starts_stands_still(host):
    app = host.start(host.job(host.version("exec sleep 600")))
    app.suspend()
    await host.until(lambda: app.live() and is_stopped(app.live().pid))
    assert app.progress.elapsed_s == 0


@scenario
async def test_cancelled_run_leaves_no_process(host):
    app = host.start(host.job(host.version("exec sleep 600")))
    pid = (await host.until(app.live)).pid
    host.runs[app].cancel()
    await host.until(lambda: not alive(pid) and not host.runner.census())


@scenario
async def test_what_an_app_leaves_running_is_gone_before_its_run_ends(host):
    result = host.job(host.version(f"setsid sleep 600 & echo $! > left; echo done > out; {FINISH}"))
    await host.runs[host.start(result)]
    assert not alive((host.slot(result) / "left").read_text())


@scenario
async def test_frozen_app_is_silent_except_while_it_is_suspended(host, probe_app):
    app = host.start(host.job(host.version(probe_app), "--until go"))
    await host.until(lambda: app.progress.fraction)
    os.kill(app.live().pid, signal.SIGSTOP)
    await host.until(lambda: app.progress.silent_s > 1.5)
    app.suspend()
    host.apps.poll(False, 0)
    silent_s, since = app.progress.silent_s, time.monotonic()
    await host.until(lambda: time.monotonic() > since + 0.2)
    assert app.progress.silent_s == silent_s


@scenario
async def test_throttle_holds_cpu_tasks_for_their_part_of_the_time_and_spares_the_others(host):
    versions = [host.version("exec sleep 600", dont_throttle=spared) for spared in (False, True, False)]
    apps = [host.start(host.job(each), cards) for each, cards in zip(versions, ([], [], host.cards(1)), strict=True)]
    await host.until(lambda: all(app.live() for app in apps))
    host.apps.throttle(25)
    await host.until(lambda: is_stopped(apps[0].live().pid))
    assert not any(is_stopped(app.live().pid) for app in apps[1:]) and not apps[0].live().suspended
    before = [app.progress.elapsed_s for app in apps]
    await host.until(lambda: apps[0].progress.elapsed_s > before[0] + 0.5)
    ran = [app.progress.elapsed_s - earlier for app, earlier in zip(apps, before, strict=True)]
    assert ran[0] < 0.6 * ran[1]
    host.apps.throttle(100)
    await host.until(lambda: not is_stopped(apps[0].live().pid))


@scenario
async def test_cpu_time_of_a_plain_program_is_counted_without_a_poll(host):
    result = host.job(host.version(f"(i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done); {FINISH}"), outputs=[])
    assert (await host.runs[host.start(result)]).exit.ok
    counted_s = host.apps.cpu_s
    host.apps.poll(False, 0)
    assert host.apps.cpu_s == counted_s == result.final_cpu_time > 0.01


@pytest.mark.parametrize(
    ("script", "code", "retry_s", "status", "message", "final"),
    [
        ("exit 7", 7, None, 7, "process exited with code 7 (0x7, -249)", False),
        (f"{FINISH}; exit 7", 7, None, 7, "code 7", False),
        ("kill -SEGV $$", -11, None, 11, "process got signal 11", False),
        ("kill -KILL $$", 0, 1, 194, "ended from outside, by SIGKILL", False),
        ("exit 0", 0, 1, 194, "exited without finishing", False),
        (r"printf '45\nno licence\n' > boinc_temporary_exit", 0, 45, 194, "asked to wait: no licence", False),
        ("echo -5 > boinc_temporary_exit", 0, 300, 194, "asked to wait", False),
        ("mkfifo boinc_finish_called boinc_temporary_exit", 0, 1, 194, "exited without finishing", False),
        (FINISH, 0, None, -161, "did not write its output out", False),
        (f"ln -s ../../client.db out; {FINISH}", 0, None, -161, "did not write its output out", False),
        (f"echo far too long > out; {FINISH}", 0, None, -131, "has 13 bytes, and may have 10", True),
    ],
)
@scenario
async def test_each_way_not_to_succeed_has_its_meaning(host, script, code, retry_s, status, message, final):
    result = host.job(host.version(script), outputs=[COPIED], max_nbytes=10)
    ending = await host.run(result)
    assert (ending.exit.status, ending.exit.retry_after_s, ending.status, ending.final) == (
        code,
        retry_s,
        status,
        final,
    )
    assert message in ending.message and not ending.exit.ok
    assert host.apps.recover() == []


@scenario
async def test_finished_work_counts_though_the_app_was_told_to_quit(host):
    result = host.job(host.version(f"echo 1 > out; {FINISH}; {WAIT}"), outputs=[COPIED])
    app = host.start(result)
    await host.ready(result)
    app.quit()
    assert (await host.ending(app)).exit.ok


@scenario
async def test_app_that_stays_after_finishing_is_ended_and_its_work_counts(host, monkeypatch):
    monkeypatch.setattr(running, "FINISH_LIMIT_S", 0)
    script = rf"printf '0\nfound one\nnotice\n' > boinc_finish_called; {WAIT}"
    assert (await host.run(host.job(host.version(script), outputs=[]))).exit.ok
    assert "A task says: found one" in host.alerts()


@scenario
async def test_finish_file_that_an_earlier_step_left_for_a_while_does_not_end_a_later_one(host, monkeypatch):
    now = time.monotonic()
    monkeypatch.setattr(running, "time", types.SimpleNamespace(monotonic=lambda: now))
    result = host.job(host.version(WAIT), outputs=[])
    app = host.start(result)
    finished = await host.ready(result) / "boinc_finish_called"
    for step in (finished.touch, finished.unlink, finished.touch):
        step()
        now += running.FINISH_LIMIT_S
        await host.until(iter([0, 0, 0, 0, 1]).__next__)
    assert app.live() and not any("does not exit" in message.text for message in host.context.log.messages)


@scenario
async def test_app_is_given_up_after_a_hundred_restarts_without_a_checkpoint(host, probe_app):
    result = host.job(host.version(probe_app), "--come-back 5")
    host.project.save(ActiveTask(result_name="job0", slot=0, restarts=99))
    assert (await host.run(result)).exit.retry_after_s == 5
    ending = await host.run(result)
    assert (ending.status, ending.final) == (-226, True) and "asked to come back" in ending.message


@scenario
async def test_app_over_its_disk_bound_is_aborted_for_good(host, probe_app):
    ending = await host.run(host.job(host.version(probe_app), "--until go --disk-mib 2", disk_bound=1e6))
    assert (ending.status, ending.final) == (196, True) and "may use 1,000,000" in ending.message


@scenario
async def test_failed_task_can_be_retried_in_its_slot_or_afresh(host):
    script = f"echo try >> log; echo said >&2; echo part >> {LINKED_OUT}; cat log > seen; exit 1"
    result = host.job(host.version(script))
    for _ in range(2):
        await host.run(result)
    assert (host.slot(result) / "seen").read_text() == "try\ntry\n"
    assert (host.slot(result) / "stderr.txt").read_text() == "said\nsaid\n"
    host.project.active["job0"].checkpoint_elapsed_time = 500.0
    app = host.start(result, afresh=True)
    await host.ending(app)
    assert (host.slot(result) / "seen").read_text() == "try\n" and host.output(result) == b"part\n"
    assert app.progress.saved_s == 0 and result.final_elapsed_time < 500


@pytest.mark.parametrize("symlinks", [False, True])
@scenario
async def test_files_are_linked_or_copied_under_their_logical_names(host, symlinks):
    host.project.facts.use_symlinks = symlinks
    inputs = [host.file("a", b"A"), host.file("b", b"B", open_name="x/y/b")]
    inputs.append(host.file("c", b"C", open_name="x/c", copy_file=True))
    result = host.job(host.version("printf changed >> x/c; exit 1"), inputs=inputs)
    for _ in range(2):
        await host.run(result)
    slot = host.slot(result)
    assert ((slot / "x/c").read_text(), (host.project.folder / "c").read_text()) == ("Cchangedchanged", "C")
    for logical, name in {"a": "a", "x/y/b": "b", "out": "job0_out"}.items():
        if symlinks:
            assert (slot / logical).resolve() == host.project.folder / name
        else:
            assert (slot / logical).read_text() == f"<soft_link>../../projects/project.example/{name}</soft_link>\n"


@scenario
async def test_file_prefix_copies_inputs_and_outputs_through_its_folder(host):
    version = host.version(f"cat shared/in > shared/out; {FINISH}", file_prefix="shared")
    refs = [FileRef(file_name="", open_name="out"), FileRef(file_name="", open_name="extra", optional=True)]
    result = host.job(version, inputs=[host.file("a", b"A", open_name="in")], outputs=refs)
    assert (await host.run(result)).exit.ok
    await host.apps.conclude(host.project, result, 0, None)
    assert host.output(result) == b"A"
    assert [host.project.files[name].status for name in ("job0_out", "job0_extra")] == [PRESENT, ABSENT]


@scenario
async def test_links_that_an_app_leaves_in_its_slot_are_not_followed(host, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("mine")
    names = "stderr.txt init_data.xml boinc_mmap_file boinc_finish_called"
    script = f"echo noise >&2; for n in {names}; do ln -sf {outside}/kept $n; done; ln -sfn {outside} d; exit 1"
    result = host.job(host.version(script))
    for _ in range(2):
        assert (await host.run(result)).status == 1
    await host.apps.conclude(host.project, result, 1, None)
    host.apps.clear_slot(0)
    await host.until(lambda: not os.listdir(host.folder.slot(0)))
    assert "mine" not in result.stderr_out
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("kept", "mine")]


@scenario
async def test_program_that_has_changed_or_is_unsigned_does_not_run_and_damaged_files_are_fetched_again(host):
    result = host.job(host.version("touch ran"), inputs=[host.file("a", b"A")])
    (host.project.folder / "app0").write_text("#!/bin/sh\ntouch RAN\n")
    (host.project.folder / "a").unlink()
    assert (await host.run(result)).exit.retry_after_s == 1
    assert host.heard == [("damaged", "app0"), ("damaged", "a")]

    result = host.job(host.version("touch ran"))
    program = host.project.files["app1"]
    program.file_signature, program.download_urls = "", []
    ending = await host.run(result)
    assert ending.final and "it has no signature" in ending.message and not host.project.active
    program.users_own = True
    await host.run(result)
    assert (host.slot(result) / "ran").exists()


@pytest.mark.parametrize(("content", "cause"), [(b"\0\1", "Exec format error"), (b"#!/no/such\n", "an interpreter")])
@scenario
async def test_program_that_this_machine_cannot_run_fails_at_once(host, tmp_path, content, cause):
    (tmp_path / "program").write_bytes(content)
    ending = await host.run(host.job(host.version(tmp_path / "program")))
    assert (ending.status, ending.final) == (-185, True) and cause in ending.message


@scenario
async def test_full_disk_makes_a_task_wait_at_its_start_and_at_its_end(host, monkeypatch):
    result = host.job(host.version(f"echo 1 > out; {FINISH}"), outputs=[COPIED])
    with monkeypatch.context() as patch:
        patch.setattr(Channels, "create", disk_full)
        ending = await host.run(result)
    assert ending.exit.retry_after_s and not ending.final and "No space left" in host.alerts()
    assert (await host.run(result)).exit.ok and not host.alerts()

    monkeypatch.setattr(conclusion, "MACHINE_RETRY_S", 0.01)
    with monkeypatch.context() as patch:
        patch.setattr(outputs, "sync", disk_full)
        concluding = asyncio.create_task(host.apps.conclude(host.project, result, 0, None))
        await host.until(lambda: "No space left" in host.alerts())
    await concluding
    assert host.output(result) == b"1\n" and not host.alerts()


@scenario
async def test_trickles_go_both_ways_and_an_output_is_uploaded_early(host, probe_app):
    refs = [FileRef(file_name="", open_name=name) for name in ("out", "part")]
    result = host.job(host.version(probe_app), "--until go --trickle hello --upload part --fast-exit", outputs=refs)
    app = host.start(result)
    host.apps.trickle_down(host.project, result, "before")
    await host.until(lambda: len(host.heard) == 2)
    assert host.heard == ["trickle", ("upload", "job0_part", 6, md5(b"early\n"))]
    (trickle,) = host.project.folder.glob("trickle_up_job0_*.xml")
    assert trickle.read_text() == "<variety>probe</variety>\nhello"

    await host.event("trickle")
    app.trickle_down("after")
    file = host.project.files["job0_part"]
    file.uploaded = True
    (host.project.folder / file.name).unlink()
    app.upload_done(file, 0)
    await host.event("uploaded")
    await host.event("trickle", 2)
    assert [event["text"] for event in host.probe.events("trickle")] == ["before", "after"]
    host.probe.release()
    assert (await host.ending(app)).exit.ok


@scenario
async def test_reread_gives_the_app_the_new_settings(host):
    result = host.job(host.version(WAIT))
    app = host.start(result)
    slot = await host.ready(result)
    host.context.prefs.disk_interval = 7.0
    app.reread()
    assert "<checkpoint_period>7.000000<" in (slot / "init_data.xml").read_text()
    assert (slot / "boinc_mmap_file").read_bytes().startswith(b"\1<reread_app_info/>\0")


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("copied", [False, True])
@scenario
async def test_finished_task_survives_a_crash_before_and_after_its_outputs_are_moved(host, copied, packed):
    script = f"echo work > {'out' if copied else LINKED_OUT}; echo log >&2; {FINISH}"
    result = host.job(host.version(script), outputs=[COPIED] if copied else None, gzip_when_done=packed)
    assert (await host.run(result)).exit.ok
    for _ in range(2):
        host.restart()
        ((project, result, ending),) = host.apps.recover()
        assert ending.exit.ok
        await host.apps.conclude(project, result, 0, None)
        content = host.output(result)
        assert (gzip.decompress(content) if packed else content) == b"work\n"
        assert project.files["job0_out"].md5_cksum == md5(content) and "log\n" in result.stderr_out


@scenario
async def test_a_failure_on_a_card_just_before_a_crash_is_not_yet_the_tasks(host):
    host.job(host.version(""))
    host.project.save(active := ActiveTask(result_name="job0", slot=0, cards=("GPU-1",)))
    host.folder.slot(0).mkdir(parents=True)
    (host.folder.slot(0) / "boinc_finish_called").write_text("1\n")
    assert host.apps.recover() == []
    active.cards = ()
    assert [ending.status for _, _, ending in host.apps.recover()] == [1]


@scenario
async def test_recovery_takes_the_last_checkpoint_from_the_slot_and_empties_slots_that_no_task_owns(host):
    host.job(host.version(""))
    host.project.save(active := ActiveTask(result_name="job0", slot=1, checkpoint_elapsed_time=3.0))
    for number in (0, 1):
        (host.folder.slot(number) / "inner").mkdir(parents=True)
    (host.folder.slot(1) / "boinc_task_state.xml").write_text(
        f"<active_task><project_master_url>{URL}</project_master_url><result_name>job0</result_name>"
        "<checkpoint_elapsed_time>15.1</checkpoint_elapsed_time><fraction_done>0.05</fraction_done></active_task>"
    )
    assert host.apps.recover() == []
    assert (active.checkpoint_elapsed_time, active.checkpoint_fraction_done) == (15.1, 0.05)
    assert [(host.folder.slot(number) / "inner").exists() for number in (0, 1)] == [False, True]


@scenario
async def test_orphans_of_a_stock_client_are_ended_but_not_a_shell_that_sits_in_a_slot(host, probe_app):
    host.version(probe_app)
    host.version("sleep 600 & echo $! > child; touch ready; wait")
    for program in host.project.folder.iterdir():
        program.chmod(0o755)
    (slot := host.folder.slot(0)).mkdir(parents=True)
    (slot / "init_data.xml").write_text("<app_init_data>\n<shm_key>-1</shm_key>\n</app_init_data>\n")
    Channels.create(slot).close()
    commands = [
        [probe_app, "--until", "go"],
        ["../../projects/project.example/app1"],
        ["sh", "-c", "read line"],
        ["tail", "-f", "../../projects/project.example/app1", "boinc_mmap_file"],
    ]
    started = [subprocess.Popen(argv, cwd=slot, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) for argv in commands]
    try:
        await host.event("start")
        await host.until((slot / "ready").exists)
        child = int((slot / "child").read_text())
        host.apps.recover()
        assert [alive(process.pid) for process in started] == [False, False, True, True]
        assert started[0].wait() == 0, "the real app is asked to quit, not signalled"
        assert not alive(child)
    finally:
        for process in started:
            process.kill()
            process.communicate()


@scenario
async def test_stderr_is_reported_safely_whatever_the_app_wrote(host):
    nasty = r"printf '\000\003\377 ]]> </stderr_txt></stderr_out></result> last'"
    result = host.job(host.version(f"(echo first; head -c 100000 /dev/zero; {nasty}) >&2; exit 3"))
    ending = await host.run(result)
    await host.apps.conclude(host.project, result, ending.status, "why ]]> " * 1000)
    text = "".join(ElementTree.fromstring(f"<stderr_out>{result.stderr_out}</stderr_out>").itertext())
    assert text.endswith(" last\n</stderr_txt>\n") and "<message>\nwhy" in text and "first" not in text
    assert 63 << 10 < len(result.stderr_out.encode()) < 64 << 10
    assert "</result>" not in text and "</stderr_out>" not in text


@scenario
async def test_task_that_never_started_is_concluded_with_its_message_alone(host):
    result = host.job(host.version(""))
    await host.apps.conclude(host.project, result, 203, "aborted by user")
    assert result.stderr_out.endswith("<![CDATA[\n<message>\naborted by user</message>\n]]>")


@scenario
async def test_task_whose_project_is_reset_while_it_runs_leaves_no_record(host):
    result = host.job(host.version(f"{WAIT}; {FINISH}"), outputs=[])
    app = host.start(result)
    slot = await host.ready(result)
    host.project.drop(result, *host.project.active.values(), *host.project.workunits.values())
    (slot / "go").touch()
    assert (await host.ending(app)).exit.stopped
    assert not host.project.results and not host.project.active


@scenario
async def test_an_app_that_fails_on_a_full_disk_waits_for_room(host, monkeypatch):
    result = host.job(host.version("exit 2"))
    usage = shutil.disk_usage(host.folder.root)
    with monkeypatch.context() as full:
        full.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
        assert (await host.run(result)).exit.retry_after_s
    assert (await host.run(result)).status == 2


@scenario
async def test_a_reset_while_the_slot_is_made_ready_only_stops_the_task(host, monkeypatch):
    result = host.job(host.version(FINISH))
    monkeypatch.setattr(preparation, "_FEW_LINKS", 0)  # so that there is a wait
    monkeypatch.setattr(
        preparation, "unlock_tree", lambda _: host.project.drop(result, *host.project.workunits.values())
    )
    assert (await host.run(result)).exit.stopped


@scenario
async def test_half_an_output_that_a_crash_left_is_removed(host):
    (host.project.folder / f"{DRAFT}3c515c211108").touch()
    host.file("data", b"kept")
    host.apps.recover()
    assert os.listdir(host.project.folder) == ["data"]
