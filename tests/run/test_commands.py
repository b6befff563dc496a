"""The command line itself: help, wrong usage, and what is printed to pipes and terminals."""

import os
import pty
import re
import subprocess
import sys

import click
import pytest

from stoker._cli.root import root
from tests.support.command import eventually, until
from tests.support.driver import card

COMMANDS = ["run", "status", "why", "logs", "results", "devices"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_an_example_and_json(stoker, command):
    text = stoker(command, "--help")
    assert re.search(rf"Examples?:\n  stoker {command}", text) and "--json" in text and "--dir" in text


def test_the_list_of_commands_names_each_in_one_whole_line(stoker):
    listed = re.findall(r"^  (\w+)  +[A-Z].*[^.]\.$", stoker("--help"), re.MULTILINE)
    context = click.Context(root)
    assert sorted(listed) == [root.get_command(context, name).name for name in root.list_commands(context)]


@pytest.mark.parametrize(("word", "unneeded"), [("--help", {"msgspec", "sqlite3"}), ("status", {"asyncio", "rich"})])
def test_quick_commands_do_not_load_what_they_do_not_need(stoker, tmp_path, word, unneeded):
    stoker("run", "--dir", tmp_path / ".stoker", "--", "true")
    words = [sys.executable, "-X", "importtime", "-m", "stoker", word]
    loaded = set(subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True).stderr.split())
    assert "click" in loaded and not loaded & unneeded


@pytest.mark.parametrize(
    ("words", "mend"),
    [
        ("run", "Say what to run"),
        ("run missing.toml", "there is no file `missing.toml`"),
        ("run --from missing.txt", "there is no file `missing.txt`"),
        ("run --each seed=1 -- touch ran{sede}", "did you mean {seed}?"),
        ("run --each n=1 touch ran --fast", "put -- before the command"),
        ("run --vram 6 -- touch ran", "add a unit"),
        ("run --gpus 1.5 -- touch ran", "whole number of cards"),
        ("run --max-cpus 0 -- touch ran", "Leave it out"),
        ("run --declare fpga -- touch ran", "fpga=2"),
        ("run --from a --each n=1", "Give no batch file"),
        ("status", "No batch has been run"),
        ("logs 1", "No batch has been run"),
        ("devices pause", "Say which card"),
        ("why card 3", "There is no card"),
    ],
)
def test_wrong_usage_exits_2_with_the_mend_and_leaves_nothing(stoker, words, mend):
    assert mend in stoker(*words.split(), status=2)
    assert not list(stoker.folder.iterdir())


def test_jobs_are_found_by_name_number_or_part(stoker):
    stoker("run", "--each", "lr=0.1,0.01", "--each", "seed=7", "--", "sh", "-c", "echo {lr}; echo warned >&2")
    assert {stoker("logs", name, "--stdout") for name in ("lr=0.01,seed=7", "2", "0.01")} == {"0.01\n"}
    assert stoker.json("logs", 1) == {"job": "lr=0.1,seed=7", "attempt": 1, "stdout": "0.1\n", "stderr": "warned\n"}
    assert "matches several jobs" in stoker("logs", "seed", status=2)
    assert "has no job `nope`" in stoker("why", "nope", status=2)
    assert "no attempt 2" in stoker("logs", 1, "--attempt", 2, status=2)
    assert [job["parameters"]["lr"] for job in stoker.json("status", "--jobs")] == ["0.1", "0.01"]


def test_running_batch_is_found_through_a_long_dir_and_opens_no_port(stoker):
    folder = "/".join(["a-rather-long-folder-name"] * 6)
    run = stoker.start(
        "run", "--dir", folder, "--cpus", 2, *stoker.commands(*[f"echo one; {until('go')}; echo two"] * 400)
    )
    run.says("start")
    assert "running on the CPU" in stoker("status", "--dir", folder)
    assert "needs 2 CPUs, and this machine has 0 free of 2" in stoker("why", 400, "--dir", folder)
    sockets = {os.readlink(entry.path) for entry in os.scandir(f"/proc/{run.process.pid}/fd")}
    with open("/proc/net/unix") as unix:
        local = {f"socket:[{line.split()[6]}]" for line in unix}
    assert {name for name in sockets if name.startswith("socket:")} <= local
    follower = stoker.start("logs", 1, "--follow", "--dir", folder)
    follower.says("one")
    stoker.write("go")
    assert follower.ends() == "one\ntwo\n"


def test_pipe_gets_plain_lines_even_from_a_job_that_prints_escapes(stoker):
    output = stoker("run", *stoker.commands(r"printf '\033]0;title\a\033[31mred' >&2; false"), status=1)
    assert r"\x1b]0;title\x07red" in output and "\x1b" not in output


def test_batch_carries_on_when_its_reader_goes_away(stoker):
    launch = stoker.launch(["run", *stoker.commands(until("go"), "true", "true", "true")])
    with subprocess.Popen(**launch, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        stoker.write("go")
    assert process.returncode == 0 and stoker.json("status")["jobs"]["done"] == 4


def test_batch_carries_on_while_its_reader_stalls_and_still_reports_failure(stoker):
    launch = stoker.launch(["run", "--json", *stoker.commands(*[f": {'x' * 100}"] * 200, "touch last; false")])
    with subprocess.Popen(**launch, stdout=subprocess.PIPE, stderr=subprocess.PIPE, pipesize=4096) as process:
        process.stdout.close()
        eventually((stoker.folder / "last").exists, "the last job")
        assert process.stderr.read().count(b" done ") == 200
    assert process.returncode == 1


def test_terminal_gets_a_bar_an_eta_and_a_line_for_each_card(stoker, gpus):
    gpus.install(card(model="[bold]Big"), card(mode="prohibited"))
    stoker.env |= {"TERM": "xterm", "COLUMNS": "120", "NO_COLOR": "1"}
    ours, theirs = pty.openpty()
    launch = stoker.launch(["run", "--gpus", 1, *stoker.commands("sleep 0.2", until("go"))])
    screen = ""
    with subprocess.Popen(**launch, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        while "succeeded" not in screen:
            screen += os.read(ours, 65536).decode(errors="replace")
            if re.search(r"1/2 .* ETA \d", screen):
                stoker.write("go")
    os.close(ours)
    assert process.returncode == 0 and "━" in screen
    assert re.search(r"card 0 +\[bold\]Big .* line-2", screen)
    assert re.search(r"card 1 .* its compute mode is prohibited", screen)


def test_the_commands_of_a_run_load_nothing_that_only_a_server_or_a_client_needs(stoker):
    stoker.env["PYTHONPROFILEIMPORTTIME"] = "1"
    heavy = {"aiohttp", "http.client", "stoker._cli.server", "stoker._client", "stoker._server.presence"}
    for words, more in (
        (("run", "--", "true"), {"cryptography", "stoker._store.served"}),
        (("status",), {"cryptography", "stoker._store.served", "asyncio"}),
        (("results", "--to", "out"), {"asyncio"}),
    ):
        loaded = set(stoker(*words).split())
        assert "stoker._store" in loaded and not loaded & (heavy | more)
