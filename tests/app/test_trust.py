"""Only what was signed runs, whatever else arrives with it."""

import base64
import json
import re
import shlex
import subprocess
import sys

import pytest

from stoker._launcher.manifest import Order
from stoker._model.errors import InputError
from stoker._release.launchable import placeholders_in_code
from stoker._system.files import LARGE_FILE_BYTES

TOML = """
files = ['large.bin']
[[variant]]
command = ['bash', '-c', 'python3 job.py {file} $(({n} + 1)) {word}']
[jobs]
each_file = 'data/*'
grid = { n = [1], word = ['a'] }
"""
FILES = {
    "job.py": "import colorsys, sys; from stoker import app; open('out', 'w').write(repr(app.start().load()))",
    "large.bin": b"#!/bin/sh\n".ljust(LARGE_FILE_BYTES),
    "data/x.001": "data",
}
VALUES = {"file": "data/x.001", "stem": "x", "n": "1", "word": "a"}


def with_file(name, stem):
    return Order("job", VALUES | {"file": name, "stem": stem}, name).word()


@pytest.fixture
def batch(submit):
    return submit(TOML.replace("files = ['large.bin']", ""), {k: v for k, v in FILES.items() if k != "large.bin"})


def test_unsigned_files_in_the_slot_and_the_project_folder_are_never_loaded(batch, host):
    host.take(batch)
    host.env["LD_LIBRARY_PATH"] += ":/opt/cuda:"
    modules = ("sitecustomize", "usercustomize", "json", "colorsys", "stoker/__init__", "stoker-0/job/colorsys")
    for folder in (host.slot, host.project):
        (folder / "libc.so.6").write_text("not a library")
        for name in (*(f"{module}.py" for module in modules), "stoker-0/checkpoint", "stoker-0/folder"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("raise SystemExit(99)")
    assert subprocess.run(["/usr/bin/env", "true"], cwd=host.slot, env=host.env, capture_output=True).returncode == 127
    assert host.start().outputs() == {"out": b"None"}


def test_only_the_launcher_is_signed_as_something_that_a_kernel_would_run(submit):
    signed = submit(TOML, FILES).signed
    assert [name for name, content in signed.items() if content.startswith((b"#!", b"\x7fELF"))] == ["stoker_launcher"]


def test_other_content_under_a_signed_name_is_refused(submit, hosts):
    batch = submit(TOML, FILES | {"large.bin": bytes(LARGE_FILE_BYTES)})
    small, large = list(batch.signed)[:0:-1]
    for name in (small, large):
        host = hosts().take(batch)
        host.put({name: batch.signed[name].replace(b"colorsys", b"unsigned").replace(b"\0", b"\1", 1)})
        assert f"the file {name} is not the one that was signed" in host.start().ends(206)


def test_link_out_of_the_project_folder_is_neither_read_nor_written(batch, hosts, tmp_path):
    (private := tmp_path / "private").write_text("mine")
    reader, writer = hosts().take(batch), hosts().take(batch)
    (reader.slot / "stoker_data").write_text(f"<soft_link>{private}</soft_link>\n")
    assert "stoker_data is not in the project's folder" in reader.start().ends(206)
    (writer.slot / "stoker_outputs").symlink_to(private)
    assert writer.start().outputs() and private.read_text() == "mine"


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("-c", "not one that a stoker server writes"),
        (base64.b64encode(json.dumps(["job", {"n": 1}, None]).encode()).decode(), "not one that a stoker server"),
        (Order("$(x)", VALUES, "data/x.001").word(), "not the name of a job"),
        (Order("job", VALUES | {"more": "1"}, "data/x.001").word(), "were signed"),
        (Order("job", VALUES | {"n": "a[$(x)]"}, "data/x.001").word(), "{n} would be read as code"),
        (Order("job", VALUES | {"n": "STOKER_VALUE_2"}, "data/x.001").word(), "{n} would be read as code"),
        (Order("job", VALUES | {"file": "/etc/passwd"}, "data/x.001").word(), "do not name its data file"),
        (Order("job", VALUES, None).word(), "not of the kind that was signed"),
        (with_file("colorsys.py", "colorsys"), "not of the kind that was signed"),
        (with_file("data/../x.001", "x"), "not of the kind that was signed"),
        (with_file("data/libm.so.6", "libm.so"), "has the name of code"),
    ],
    ids=lambda value: value if " " in value else "",
)
def test_job_of_another_shape_is_refused_before_anything_runs(batch, host, word, cause):
    host.take(batch).words[1] = word
    assert cause in host.start().ends(206)
    assert not list(host.slot.glob("stoker-*"))


def test_other_numbers_words_and_files_of_the_same_shape_run(batch, host):
    values = {"file": "data/new.77", "stem": "new", "n": "-5", "word": "$(any thing)"}
    host.take(batch).words[1] = Order("other", values, values["file"]).word()
    assert host.start().outputs()


def test_data_file_does_not_replace_a_signed_file_of_its_name(submit, host):
    toml = "files = ['a.txt']\n[[variant]]\ncommand = ['cp', '{file}', 'out']\n[jobs]\neach_file = '*.txt'"
    host.take(submit(toml, {"a.txt": "signed"})).put({"stoker_data": b"unsigned"})
    assert host.start().outputs() == {"out": b"signed"}


@pytest.mark.parametrize(
    "command",
    [
        "{x}",
        "./bin/{x} 1",
        "env A=1 nice {x}",
        "python3 {x}",
        "python3 -W ignore models/{x}.py",
        "python3 -m {x}",
        "perl -c {x}",
        "python3 -E {x}",
        """sh -c 'python3 -c "$(cat {x})"'""",
        "python3 -{x} job.py",
        "perl -e{x}",
        "awk -v a=1 '$1 > {x}'",
        "sed s/a/{x}/",
        "env LD_PRELOAD={x} ./simulate",
        "sh {x}",
        "sh -c {x}",
        "sh -c 'true; {x} 1'",
        "sh -c 'echo $({x})'",
        "sh -c '. {x}'",
        "sh -c 'eval {x}'",
        "sh -c 'cd {x} && ./simulate'",
        "sh -c 'python3 < {x}'",
        """sh -c 'python3 -c "print({x}, {n})"; sh {x}'""",
    ],
)
def test_placeholder_that_would_choose_code_is_found(command):
    assert set(placeholders_in_code(shlex.split(command), ["n", "x"], {"job.py"}).choosers) == {"x"}


@pytest.mark.parametrize(
    "command",
    [
        "./simulate {x} --out {x}.py",
        "env PYTHONHASHSEED={x} python3 -u job.py --lr {x}",
        "python3 -m package {x}",
        "python3 -c 'import sys; print(sys.argv)' {x}",
        "awk -v a={x} '$1 > a' {x}",
        "sh -c 'sort {x} | python3 job.py {x} > {x}.txt; echo $(({x} + 1))'",
        "sh -c 'echo $1' sh {x}",
        "sh -c 'sleep {x}; printf %s {x} > out'",
    ],
)
def test_placeholder_that_is_an_argument_passes(command):
    assert placeholders_in_code(shlex.split(command), ["x"], {"job.py"}) == ([], [])


@pytest.mark.parametrize("command", ["python3 -W ignore -c 'print({x})' {n}", """sh -c 'cat {n} | perl -e "f({x})"'"""])
def test_placeholder_in_the_commands_own_code_is_told_apart(command):
    assert placeholders_in_code(shlex.split(command), ["n", "x"], ()) == ([], ["x"])


def test_in_the_commands_own_code_only_numbers_and_signed_values_run(submit, hosts):
    code = "open('out', 'w').write(str({x} * 2))"
    batch = submit(f'[[variant]]\ncommand = ["python3", "-c", "{code}"]\n[jobs]\ngrid.x = [21, "(1 + 1)"]')
    assert [hosts().take(batch, n).start().outputs() for n in (0, 1)] == [{"out": b"42"}, {"out": b"4"}]
    (host := hosts().take(batch)).words[1] = Order("job", {"x": "(1 + 2)"}, None).word()
    assert "'(1 + 2)' was not signed" in host.start().ends(206)


@pytest.mark.parametrize(
    ("toml", "mend"),
    [
        ("command = ['python3', '-m', '{x}']\n[jobs]\ngrid = { x = 1 }", "pass the value as an argument"),
        ("command = ['wc', '{file}']\n[jobs]\neach_file = '*.py'", "list it in files if it is code"),
    ],
)
def test_batch_that_cannot_go_to_volunteers_is_refused_with_the_mend(submit, toml, mend):
    with pytest.raises(InputError, match=re.escape(mend)):
        submit(f"[[variant]]\n{toml}", {"job.py": ""})


@pytest.mark.parametrize("command", [[sys.executable, "job.py"], ["venv/bin/python", "job.py"], ["python3", "HERE"]])
def test_program_of_this_machine_runs_where_it_lies(submit, host, tmp_path, command):
    toml = f"[[variant]]\ncommand = {command}".replace("HERE", str(tmp_path / "batch/job.py"))
    batch = submit(toml, {"venv/bin/python": '#!/bin/sh\nexec python3 "$@"', "job.py": "open('out', 'w')"})
    if command[0] != sys.executable:  # which may be in a folder of the system
        assert ["is not sent, so the job fails on a host that lacks it" in each for each in batch.warnings] == [True]
    assert host.take(batch).start().outputs() == {"out": b""}


def test_data_path_of_this_machine_gets_a_warning(submit, tmp_path):
    batch = submit(f"[[variant]]\ncommand = ['/bin/sh', '-c', 'ls --hide={tmp_path} /tmp > /dev/null']")
    assert [f"may lack {tmp_path}." in warning for warning in batch.warnings] == [True]
