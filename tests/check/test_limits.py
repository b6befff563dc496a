"""A file past a limit is refused with that cause, by a process that has little memory and little CPU time."""

import os
import resource
import subprocess

import pytest

VARIANT = '[[variant]]\ncommand = ["echo"]\n'
FILES = {
    "grid.toml": (f"{VARIANT}[jobs.grid]\na = '1..1000000'\nb = '1..1000000'", "that makes 1,000,000,000,000 jobs"),
    "ranges.toml": (f"{VARIANT}[jobs.grid]\n" + "".join(f"a{n} = '1..5000000'\n" for n in range(900)), "countless"),
    "wide.toml": (f"{VARIANT}[jobs.grid]\n" + "".join(f"a{n} = 1\n" for n in range(5000)), "up to 1,000"),
    "variants.toml": (VARIANT * 5000, "more than 1,000 of them"),
    "keys.toml": ("".join(f"key{n} = 1\n" for n in range(20_000)), "more problems from here on"),
    "deep.toml": ("a = " + "[" * 100_000, "nested more than 32 deep"),
    "dotted.toml": ("a." * 100_000 + "a = 1", "nested more than 32 deep"),
    "quotes.toml": ('a = "' + '\\"' * 200_000, "not valid TOML"),
    "deep.xml": ("<app_config>" + "<app>" * 100_000, "more than 256 of its tags are open"),
    "columns.csv": (",".join(f"c{n}" for n in range(20_000)) + "\n1", "more than 16,384 columns"),
    "rows.csv": ("a,b\n" + "1\n" * 500_000, "more problems from here on"),
    "lines.txt": ("a\n" * 6_100_000, "more than 6,000,000 lines"),
    "long.txt": ("echo \\\n" * 300_000 + "x", "128 KiB or longer"),
}
HUGE = {"huge.toml": "16 MiB", "huge.csv": "512 MiB", "app_config.xml": "1 MiB", "client_state.xml": "128 MiB"}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def capped(stoker, *words, status):
    launch = stoker.launch(words) | {"preexec_fn": cap}
    result = subprocess.run(**launch, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=150)
    assert (result.returncode, "Traceback" in result.stderr) == (status, False), result.stderr
    return result.stdout + result.stderr


def test_check(stoker):
    causes = {stoker.write(name, text): cause for name, (text, cause) in FILES.items()}
    for name, limit in HUGE.items():
        os.truncate(stoker.folder / stoker.write(name, "#\n" * 40_000), 10 << 30)
        causes[name] = f"larger than {limit}"
    os.mkfifo(stoker.folder / "pipe")
    causes |= dict.fromkeys(("pipe", "/dev/zero"), "a pipe or a device")
    lines = capped(stoker, "check", *causes, status=1).splitlines()
    for name, cause in causes.items():
        assert any(line.startswith(f"{name}:") and cause in line for line in lines), name


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--from /dev/zero", "not a text file"),
        ("pipe.toml", "nothing writes to it"),
        ("--each a=1..1000000 --each b=1..1000000 -- echo {a} {b}", "1,000,000,000,000 jobs"),
    ],
)
def test_run(stoker, words, cause):
    os.mkfifo(stoker.folder / "pipe.toml")
    assert cause in capped(stoker, "run", *words.split(), status=2)
